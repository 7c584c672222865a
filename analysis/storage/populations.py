"""The cell populations that a CellLENS run stores in addition to its neighbourhoods."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, Self

import numpy as np
from numpy.typing import NDArray

from nicheboard.analysis.config.frozen_model import FrozenModel
from nicheboard.analysis.core.arrays import FloatArray, IntArray

from .array_files import read_tensors, write_tensors
from .memory_maps import map_array

# CellLENS first, and then the baselines that it is scored against.
SCORED_EMBEDDINGS: Final = (
    "CellLENS",
    "Markers",
    "Markers + composition",
    "CCA",
    "Untrained network",
)
SCORE_NAMES: Final = ("silhouette", "calinski_harabasz", "davies_bouldin", "modularity")
SCORED_CLUSTER_COUNTS: Final = tuple(range(5, 30, 2))
SCORED_RESOLUTIONS: Final = tuple(round(0.4 + 0.2 * step, 1) for step in range(11))

# These arrays have a row or a column for every cell, so each has its own memory-mapped file.
_MAPPED_KEYS = ("embedding", "labels")
_TENSORS_FILE_NAME = "populations.safetensors"


class CellLensDiagnostics(FrozenModel):
    """The inputs of CellLENS, and the performance of its first network on held-out cells.

    Attributes:
        initial_labels: the number of initial labels.
        from_types: whether the initial labels were the cell types instead of Leiden clusters.
        channels: the nuclear and membrane channels, if images were used.
        composition_error: the proportion of a cell's neighbourhood composition that is wrong.
        image_error, constant_error: that error from the image alone, and from no input at all.
    """

    initial_labels: int
    from_types: bool
    channels: tuple[str, ...]
    label_accuracy: float
    composition_error: float
    image_error: float | None = None
    constant_error: float


@dataclass(frozen=True, eq=False)
class PopulationArrays:
    """The arrays of a run's populations. Rows of cells are in the cohort's order.

    Attributes:
        embedding: (cells, 32) float16, not smoothed.
        labels: (resolutions, cells), the largest population first.
        sample_indices: (sample,) the cells that were clustered.
        initial_labels: (sample,) their initial labels.
        neighbour_indices: (sample, 20) the cells nearest to each on its slide.
        baseline_labels: (sample, 4) the clusters of the other `SCORED_EMBEDDINGS`, at resolution 1.
        umap_indices: the cells that have UMAP coordinates.
        umap_coordinates: (2, those cells, 2) the UMAPs of the CellLENS embedding and the markers.
        scores: (embeddings, scores, points, samples), NaN where a point was not reached.
    """

    embedding: FloatArray
    labels: IntArray
    sample_indices: IntArray
    initial_labels: IntArray
    neighbour_indices: IntArray
    baseline_labels: IntArray
    umap_indices: IntArray
    umap_coordinates: FloatArray
    scores: FloatArray

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Restore the populations from the result of `to_arrays`."""
        return cls(
            embedding=arrays["embedding"],
            labels=arrays["labels"],
            sample_indices=arrays["sample"],
            initial_labels=arrays["initial"],
            neighbour_indices=arrays["surroundings"],
            baseline_labels=arrays["baselines"],
            umap_indices=arrays["mapped"],
            umap_coordinates=arrays["maps"],
            scores=arrays["scores"],
        )

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the arrays by their keys in the study format."""
        return {
            "embedding": self.embedding,
            "labels": self.labels,
            "sample": self.sample_indices,
            "initial": self.initial_labels,
            "surroundings": self.neighbour_indices,
            "baselines": self.baseline_labels,
            "mapped": self.umap_indices,
            "maps": self.umap_coordinates,
            "scores": self.scores,
        }


def write_populations(directory: Path, populations: PopulationArrays) -> None:
    """Write `populations` into a run's `directory`."""
    arrays = populations.to_arrays()
    for name in _MAPPED_KEYS:
        np.save(directory / f"population_{name}.npy", np.ascontiguousarray(arrays.pop(name)))
    write_tensors(directory / _TENSORS_FILE_NAME, arrays)


def read_populations(directory: Path) -> PopulationArrays:
    """Open the populations in a run's `directory`. The large arrays are memory-mapped."""
    mapped_arrays = {name: map_array(directory / f"population_{name}.npy") for name in _MAPPED_KEYS}
    return PopulationArrays.from_arrays(
        mapped_arrays | read_tensors(directory / _TENSORS_FILE_NAME)
    )
