"""Principal latent dimension analysis (PLDA): a centred, unwhitened PCA, cut at four levels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from nicheboard.analysis.core.arrays import FloatArray, IntArray, iter_chunks
from nicheboard.analysis.preprocessing.pca import compute_principal_axes

_CHUNK_ROWS = {"cpu": 2**14, "cuda": 2**20}


@dataclass(frozen=True)
class Plda:
    """A fitted projection: the embedding's (width,) mean, and (width, width) axes as columns."""

    mean: FloatArray
    axes: FloatArray

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, FloatArray]) -> Self:
        """Restore the projection from the result of `to_arrays`."""
        return cls(mean=arrays["mean"], axes=arrays["axes"])

    def to_arrays(self) -> dict[str, FloatArray]:
        """Return the arrays by their keys in the study format."""
        return {"mean": self.mean, "axes": self.axes}

    def transform_inplace(self, embedding: FloatArray, device: torch.device) -> None:
        """Overwrite a (rows, width) `embedding` with its principal dimensions."""
        mean = torch.tensor(self.mean, device=device)
        axes = torch.tensor(self.axes, device=device)
        for chunk in torch.from_numpy(embedding).split(_CHUNK_ROWS[device.type]):
            chunk.copy_((chunk.to(device).float() - mean) @ axes)


def fit_plda(
    embedding: FloatArray, rows: IntArray, device: torch.device
) -> tuple[Plda, FloatArray]:
    """Fit to `rows` of `embedding`, in chunks. Also return each axis's proportion of variance."""

    def iter_device_chunks() -> Iterator[Tensor]:
        for chunk in iter_chunks(len(rows), _CHUNK_ROWS[device.type]):
            yield torch.from_numpy(embedding[rows[chunk]]).to(device).double()

    mean = torch.stack([chunk.sum(dim=0) for chunk in iter_device_chunks()]).sum(dim=0) / len(rows)
    scatter = mean.new_zeros(len(mean), len(mean))
    for chunk in iter_device_chunks():
        chunk.sub_(mean)
        scatter.addmm_(chunk.T, chunk)
    variances, axes = compute_principal_axes(scatter.cpu().numpy())
    plda = Plda(mean.float().cpu().numpy(), np.ascontiguousarray(axes, np.float32))
    return plda, variances / (variances.sum() or 1)


def compute_level_dimensions(explained_variance: FloatArray) -> dict[int, int]:
    """Return the number of leading dimensions that each level uses.

    Levels 50 and 75 are nearest to that percentage of the variance, but each has at least one
    dimension more than the level before. Level 1 is the first dimension, and level 100 is all.
    """
    cumulative = np.cumsum(explained_variance)
    width = len(cumulative)

    def count_dimensions(proportion: float) -> int:
        return int(np.abs(cumulative - proportion).argmin()) + 1

    coarse_count = max(count_dimensions(0.5), 2)
    standard_count = max(count_dimensions(0.75), coarse_count + 1)
    return {1: 1, 50: min(coarse_count, width), 75: min(standard_count, width), 100: width}
