"""The input of a graph branch: the full graph, or sampled two-hop neighbourhoods of some cells."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from nicheboard.analysis.core.arrays import FloatArray, IntArray

from .network import BranchInput

# The number of tensors that `sample_neighbours` returns and `build_sampled_input` takes.
TENSORS_PER_SAMPLE = 3


@dataclass(frozen=True)
class NeighbourSampler:
    """A branch's (cells, features) input and its symmetric, normalised (cells, cells) graph."""

    features: FloatArray
    adjacency: csr_array

    def build_full_input(self, device: torch.device) -> BranchInput:
        """Return the input for all cells, with exact aggregation over the graph."""
        row_starts, columns, weights = (
            torch.as_tensor(array, device=device)
            for array in (self.adjacency.indptr, self.adjacency.indices, self.adjacency.data)
        )
        with warnings.catch_warnings(action="ignore"):  # "sparse CSR support is in beta"
            adjacency = torch.sparse_csr_tensor(row_starts, columns, weights, self.adjacency.shape)
        aggregate = partial(_SymmetricProduct.apply, adjacency)
        return BranchInput(torch.as_tensor(self.features, device=device), aggregate, aggregate)

    def sample_neighbours(
        self, cells: IntArray, fan_out: int, rng: np.random.Generator
    ) -> list[Tensor]:
        """Sample `fan_out` neighbours of each of `cells`, and as many of each of those.

        Returns the second hop's features, the second hop's weights and the first hop's weights.
        The weighted sums are unbiased estimates of the sums over the full graph.
        """
        weights_by_hop = []
        for _ in range(2):
            row_starts = self.adjacency.indptr[cells][..., None]
            degrees = self.adjacency.indptr[cells + 1][..., None] - row_starts
            # Systematic sampling has a lower variance than independent draws.
            quantiles = (np.arange(fan_out) + rng.random((*cells.shape, 1))) / fan_out
            edges = row_starts + (quantiles * degrees).astype(np.int64)
            cells = self.adjacency.indices[edges]
            weights = self.adjacency.data[edges] * degrees / fan_out
            weights_by_hop.append(weights.astype(np.float32))
        return list(map(torch.from_numpy, (self.features[cells], *reversed(weights_by_hop))))


def build_sampled_input(
    features: Tensor, outer_weights: Tensor, inner_weights: Tensor
) -> BranchInput:
    """Return the input for one batch of the tensors of `NeighbourSampler.sample_neighbours`."""
    return BranchInput(
        features, partial(_sum_neighbours, outer_weights), partial(_sum_neighbours, inner_weights)
    )


def _sum_neighbours(weights: Tensor, values: Tensor) -> Tensor:
    return (weights[..., None] * values).sum(dim=-2)


class _SymmetricProduct(torch.autograd.Function):
    """A product with a symmetric sparse matrix. The default gradient transposes it at each step."""

    @staticmethod
    def forward(context: Any, adjacency: Tensor, values: Tensor) -> Tensor:
        context.adjacency = adjacency
        return adjacency @ values

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, context.adjacency @ gradient.contiguous()
