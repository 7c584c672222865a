"""A baseline without a network: each cell takes the cell type composition of its bag."""

import torch

from nicheboard.analysis.core.arrays import FloatArray, IntArray, compute_group_means, to_dense
from nicheboard.analysis.storage.checkpoints import NamedArrays

from ..embedding_method import Embedder, EmbeddingMethod
from ..model_input import ModelInput


class CompositionMethod(EmbeddingMethod):
    """Describes a bag by the proportion of each cell type."""

    def build_embedder(
        self, model_input: ModelInput, model: NamedArrays, device: torch.device
    ) -> Embedder:
        return lambda tissue: compute_bag_composition(
            to_dense(model_input.source[tissue.cells]), tissue.bag_of_cell
        )


def compute_bag_composition(one_hot_types: FloatArray, bag_of_cell: IntArray) -> FloatArray:
    """Return, for each cell, the proportion of every cell type in its bag."""
    return compute_group_means(one_hot_types, bag_of_cell)[bag_of_cell]


METHOD = CompositionMethod()
