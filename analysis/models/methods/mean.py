"""A baseline without a network: each cell takes summary statistics of its bag."""

import numpy as np
import torch

from nicheboard.analysis.core.arrays import FloatArray, IntArray, compute_group_means
from nicheboard.analysis.storage.checkpoints import NamedArrays

from ..embedding_method import Embedder, EmbeddingMethod
from ..model_input import ModelInput


class MeanMethod(EmbeddingMethod):
    """Describes a bag by the mean, minimum and maximum of each feature."""

    def build_embedder(
        self, model_input: ModelInput, model: NamedArrays, device: torch.device
    ) -> Embedder:
        return lambda tissue: compute_bag_statistics(
            model_input.compute_features(tissue.cells), tissue.bag_of_cell
        )


def compute_bag_statistics(features: FloatArray, bag_of_cell: IntArray) -> FloatArray:
    """Return, for each cell, the mean, minimum and maximum of every feature in its bag."""
    sizes = np.bincount(bag_of_cell)
    by_bag, starts = features[np.argsort(bag_of_cell, kind="stable")], np.cumsum(sizes) - sizes
    extremes = [extreme.reduceat(by_bag, starts) for extreme in (np.minimum, np.maximum)]
    return np.hstack([compute_group_means(features, bag_of_cell), *extremes])[bag_of_cell]


METHOD = MeanMethod()
