"""The settings of single stages of a run, which `RunSettings` combines."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from .defaults import STORED_SAMPLE_SIZE
from .frozen_model import FrozenModel, define_key
from .limits import MAX_K, MAX_REPLICATES


class FeatureSettings(FrozenModel):
    """How marker values become the model's input.

    Attributes:
        cofactor: the divisor of the arcsinh transform. None estimates one for each marker.
        count_total: the total to which each cell's counts are scaled. None uses the median total.
        variable_genes: the number of most variable genes that are retained.
        components: the number of principal components to which a large panel is reduced.
        max_unreduced: the maximum number of markers that are used without that reduction.
        clip: the limit on absolute z-scores, or None.
        sample: the maximum number of cells on which the transform is fitted, or None for all.
    """

    cofactor: PositiveFloat | None = None
    count_total: PositiveFloat | None = None
    variable_genes: PositiveInt = 5_000
    components: PositiveInt = 24
    max_unreduced: PositiveInt = 128
    clip: PositiveFloat | None = 5.0
    sample: PositiveInt | None = 200_000


class TrainingSettings(FrozenModel):
    """How one network is trained.

    Attributes:
        steps, epochs: training ends at whichever limit is reached first. If a user overrides only
            one of them, the other is lifted.
        replicate_count: the number of replicates trained from one initialisation, whose encoders
            are averaged.
        context_weight: the weight of the loss term that predicts the adjacent bags.
        batch_rows: the number of rows in a batch.
        grid_batch_rows: replaces `batch_rows` when `RunSettings.grid_steps` applies.
        row_width: the number of cell slots in a row that is packed with bags. None gives each bag
            its own padded row.
        decay: whether the learning rate warms up and then decays linearly, or is constant.
        anchored: whether the encoder starts as a fixed rotation, and learns only through the bag
            embedding.
        encoder_learning_rate_scale: the encoder's learning rate as a multiple of `learning_rate`.
        encoder_decay_to_init: the strength of the encoder's decay towards its initial weights.
    """

    steps: PositiveInt | None = 75
    epochs: PositiveInt = 50
    replicate_count: Annotated[int, define_key("repeats"), Field(ge=1, le=MAX_REPLICATES)] = 4
    context_weight: Annotated[NonNegativeFloat, define_key("surroundings_weight")] = 3
    batch_rows: PositiveInt = 32
    grid_batch_rows: PositiveInt | None = None
    row_width: PositiveInt | None = 32
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: PositiveFloat = 0.018
    decay: bool = True
    pre_norm: bool = True
    anchored: bool = True
    encoder_learning_rate_scale: Annotated[PositiveFloat, define_key("encoder_pace")] = 0.25
    encoder_decay_to_init: Annotated[NonNegativeFloat, define_key("encoder_pull")] = 8
    sort_temperature: PositiveFloat = 0.03
    mixed_precision: bool = True
    held_out_proportion: Annotated[PositiveFloat, define_key("held_out_share")] = 0.1

    def compute_step_count(self, row_count: int) -> int:
        """Return the number of training steps on a data set of `row_count` rows."""
        steps_per_epoch = -(-row_count // self.batch_rows)
        epoch_limit = self.epochs * steps_per_epoch
        return min(epoch_limit, self.steps or epoch_limit)

    def with_steps(self, steps: int) -> Self:
        """Return the settings that train for exactly `steps` steps on any number of rows."""
        # An epoch has at least one step.
        return self.model_copy(update={"steps": steps, "epochs": max(self.epochs, steps)})


class KSweepSettings(FrozenModel):
    """The k-means fits for each k from `min_k` to `max_k`.

    Attributes:
        sample: the maximum number of points that are clustered, or None for all.
        iterations: the maximum number of iterations of one fit.
        search: whether each k is also initialised from the best fits of k - 1 and k + 1.
    """

    min_k: PositiveInt = 2
    max_k: int = Field(default=40, ge=2, le=MAX_K)
    sample: PositiveInt | None = STORED_SAMPLE_SIZE
    iterations: PositiveInt = 20
    search: bool = True


def build_celllens_training(**fields: Any) -> TrainingSettings:
    """Return the settings of one CellLENS network, without the features specific to Cellohood."""
    return TrainingSettings(
        replicate_count=1,
        context_weight=0,
        row_width=None,
        optimiser="adam",
        mixed_precision=False,
        held_out_proportion=0.2,
        **fields,
    )


class CellLensSettings(FrozenModel):
    """The settings of CellLENS.

    Attributes:
        published: whether to use the published networks, with L1 loss and a z-scored embedding.
        exact: whether the nearest-neighbour search is exact.
        sample: the number of cells that Leiden clusters. The others take their neighbours' label.
        fan_out: the number of neighbours sampled in a training step. None uses the whole graph.
        replicate_count: the number of networks whose embeddings are combined.
        training, encoder: how the graph network and the image encoder are trained.
        patch: the width of an image patch, in pixels.
        patch_cells: the maximum width of the tissue in a patch, in cells.
        score_samples, score_cells: the number and size of the samples for the published scores.
    """

    published: bool = False
    exact: bool = False
    sample: PositiveInt | None = STORED_SAMPLE_SIZE
    fan_out: PositiveInt | None = 5
    replicate_count: Annotated[PositiveInt, define_key("repeats")] = 3
    training: TrainingSettings = build_celllens_training(
        steps=600, epochs=600, batch_rows=256, learning_rate=0.02
    )
    encoder: TrainingSettings = build_celllens_training(
        steps=400, epochs=100, batch_rows=128, learning_rate=0.005
    )
    patch: int = Field(default=32, ge=16)
    patch_cells: PositiveFloat = 5
    score_samples: PositiveInt = 3
    score_cells: PositiveInt = 2_000
