"""The protocol of embedding methods, and their look-up by name.

To add a method, write `methods/<name>.py`, whose `METHOD` implements `EmbeddingMethod`, and add
its name to `METHOD_SPECS` in `config/method_specs.py`. `methods/mean.py` is the shortest example.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Protocol

import torch

from nicheboard.analysis.config.method_specs import Method
from nicheboard.analysis.core.arrays import FloatArray, IntArray
from nicheboard.analysis.spatial.tissue_graph import TissueGraph
from nicheboard.analysis.storage.checkpoints import CheckpointStore, NamedArrays
from nicheboard.analysis.storage.populations import CellLensDiagnostics, PopulationArrays
from nicheboard.analysis.storage.run import TrainingLosses

from .celllens.patches import ChannelMasks
from .model_input import ModelInput

# Maps a tissue graph to the (cells, width) float32 embedding of its cells.
type Embedder = Callable[[TissueGraph], FloatArray]


@dataclass(frozen=True)
class FitContext:
    """The data and resources with which a method is fitted.

    Attributes:
        model_input: the cohort, the run's settings, and the features of any cells.
        training_cells: the indices of the cells on the run's training slides.
        fit_sample: contiguous tiles of those cells, about `settings.max_fit_cells` at most.
        channel_masks: the slides' binarised images, if the method uses images and has some.
        checkpoints: reports progress, and stores results for a resumed job.
    """

    model_input: ModelInput
    training_cells: IntArray
    fit_sample: TissueGraph
    channel_masks: ChannelMasks | None
    device: torch.device
    checkpoints: CheckpointStore


@dataclass(frozen=True)
class FitResult:
    """The outcome of fitting a method. Every field is optional.

    Attributes:
        model: the arrays that `build_embedder` needs. They are stored under these keys.
        replicate_models: the same arrays from each replicate, if `model` combines several.
        losses: the training curve and held-out loss of a network.
        populations, population_diagnostics: the results of a method that finds cell populations.
        embedder_input: replaces `FitContext.model_input` as the input of `build_embedder`.
    """

    model: NamedArrays = field(default_factory=dict)
    replicate_models: Sequence[NamedArrays] = ()
    losses: TrainingLosses | None = None
    populations: PopulationArrays | None = None
    population_diagnostics: CellLensDiagnostics | None = None
    embedder_input: ModelInput | None = None


class EmbeddingMethod(Protocol):
    """Embeds each cell in its spatial context. All later stages of a run are shared."""

    def fit(self, context: FitContext) -> FitResult:
        """Learn the method's parameters. A method without any inherits this default."""
        return FitResult()

    def build_embedder(
        self, model_input: ModelInput, model: NamedArrays, device: torch.device
    ) -> Embedder:
        """Return the embedding function, which is called from several threads at once.

        It must depend only on the arguments, as `apply` calls this without `fit`, with another
        cohort's `model_input` and the stored `model`.
        """


def load_method(name: Method) -> EmbeddingMethod:
    """Import the module of the method `name`, so that a run pays for no other method's imports."""
    method: EmbeddingMethod = import_module(f"{__package__}.methods.{name}").METHOD
    return method
