"""A finished run, in memory and in `runs/<id>/`."""

import secrets
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from nicheboard.analysis.clustering.stability import find_candidate_ks
from nicheboard.analysis.config.defaults import UNITS
from nicheboard.analysis.config.frozen_model import FrozenModel, define_key
from nicheboard.analysis.config.option_types import TransformKind, Unit
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.core.arrays import FloatArray, IntArray, Matrix
from nicheboard.analysis.data.provenance import CellFiles

from .array_files import map_matrix, read_tensors, write_matrix, write_tensors
from .memory_maps import map_array
from .origin import RunOrigin
from .populations import CellLensDiagnostics, PopulationArrays, read_populations, write_populations
from .summaries import ClusteringSummary, read_summaries, write_summaries

_RECORDED_PACKAGES = ("nicheboard", "torch", "numpy", "scipy", "scikit-learn", "pandas", "igraph")


def generate_run_id() -> str:
    """Return a new run id. Ids sort by time and are never reused, so old links stay unambiguous."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3] + secrets.token_hex(1)


def get_package_versions() -> dict[str, str]:
    """Return the versions of the packages that can affect a result."""
    return {package: version(package) for package in _RECORDED_PACKAGES}


class TrainingLosses(FrozenModel):
    """A network's training loss at each step, and its loss on held-out data.

    `held_out_hard_sort` uses a hard sort, through which Cellohood's scores cannot bypass the bag
    embedding.
    """

    training: list[float]
    held_out: float
    held_out_hard_sort: float | None = None


class LevelSummary(FrozenModel):
    """One level of one unit: its number of leading dimensions, and the stability of each k."""

    dimensions: int
    stability: dict[int, float]
    suggested_k: int

    @property
    def candidate_ks(self) -> list[int]:
        """The local maxima of stability, and the suggested k."""
        return sorted({*find_candidate_ks(self.stability), self.suggested_k})


class RunManifest(FrozenModel):
    """The settings, inputs and small results of a run.

    Attributes:
        inputs: the SHA-256 of each input file, by name.
        explained: for each unit, the variance explained by each latent dimension.
        origin: the source of a frozen run that was applied to this cohort.
        cell_files: how the cell table was read.
        celllens: the diagnostics of a CellLENS run.
    """

    id: str
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    versions: dict[str, str] = Field(default_factory=get_package_versions)
    settings: RunSettings
    inputs: dict[str, str]
    device: str
    device_name: str = ""
    transform: TransformKind
    markers: tuple[str, ...]
    bag_threshold: float
    losses: TrainingLosses | None
    explained: dict[Unit, list[float]]
    levels: dict[Unit, dict[int, LevelSummary]]
    notices: tuple[str, ...]
    origin: RunOrigin | None = None
    cell_files: Annotated[CellFiles, define_key("given")] = CellFiles()
    celllens: Annotated[CellLensDiagnostics | None, define_key("lens")] = None

    @property
    def uses_cell_types(self) -> bool:
        """Whether the run's model has cell types instead of markers as its input."""
        return not (self.markers and self.settings.method_spec.accepts_markers)


@dataclass(frozen=True, eq=False)
class Run:
    """The results of a run. Rows of cells are in the cohort's order.

    Attributes:
        bag_of_cell: (cells,) the index of each cell's bag.
        expression: (cells, markers) the manifest's markers after the transform.
        embeddings: for each unit, the float16 principal latent dimensions. A level is a number of
            leading columns.
        samples: for each unit, the rows on which a k outside the k sweep is fitted.
        centroids: (k, dimensions) arrays by `format_clustering_key`, the largest cluster first.
        model: every fitted constant and weight, by name.
        replicate_embeddings: for each unit, (1 + replicates, rows, width): a sample of the tissue
            as embedded by the averaged model, and by each replicate. Empty with one replicate.
        summaries: those of the candidate clusterings, by `format_clustering_key`.
        novelty: (cells,) for a frozen run, each cell's distance from the training tissue. A value
            over 1 is unfamiliar.
    """

    manifest: RunManifest
    bag_of_cell: IntArray
    expression: Matrix
    embeddings: dict[Unit, FloatArray]
    samples: dict[Unit, IntArray]
    centroids: dict[str, FloatArray]
    model: dict[str, FloatArray]
    replicate_embeddings: dict[str, FloatArray] = field(default_factory=dict)
    summaries: dict[str, ClusteringSummary] = field(default_factory=dict)
    novelty: FloatArray | None = None
    populations: PopulationArrays | None = None

    def with_cell_files(self, cell_files: CellFiles) -> Run:
        """Return the run with `cell_files` recorded in its manifest."""
        return replace(self, manifest=self.manifest.model_copy(update={"cell_files": cell_files}))

    def get_embedding(
        self, unit: Unit, cells: IntArray | slice, dimensions: int | slice
    ) -> FloatArray:
        """Return `dimensions` of the embeddings of `cells`, or of their bags if `unit` is bag."""
        rows = self.bag_of_cell[cells] if unit == "bag" else cells
        return self.embeddings[unit][rows, dimensions]


def format_clustering_key(unit: Unit, level: int, k: int) -> str:
    """Return the key of one clustering in a run's `centroids`, such as "cell.75.8"."""
    return f"{unit}.{level}.{k}"


def write_run(directory: Path, run: Run) -> None:
    """Write `run` into the new `directory`."""
    directory.mkdir(parents=True)
    (directory / "manifest.json").write_text(run.manifest.model_dump_json(indent=1), "utf-8")
    np.save(directory / "bag_of_cell.npy", run.bag_of_cell)
    write_matrix(directory, "expression", run.expression)
    for unit in UNITS:
        np.save(directory / f"{unit}_embedding.npy", run.embeddings[unit])
        np.save(directory / f"{unit}_sample.npy", run.samples[unit])
    write_tensors(directory / "centroids.safetensors", run.centroids)
    write_tensors(directory / "model.safetensors", run.model)
    write_tensors(directory / "trainings.safetensors", run.replicate_embeddings)
    write_summaries(directory, run.summaries)
    if run.novelty is not None:
        np.save(directory / "novelty.npy", run.novelty)
    if run.populations:
        write_populations(directory, run.populations)


def read_manifest(directory: Path) -> RunManifest:
    """Read a stored run's manifest."""
    return RunManifest.model_validate_json((directory / "manifest.json").read_bytes())


def read_run(directory: Path) -> Run:
    """Open a stored run. Its large arrays are memory-mapped."""
    manifest = read_manifest(directory)
    return Run(
        manifest=manifest,
        bag_of_cell=map_array(directory / "bag_of_cell.npy"),
        expression=map_matrix(directory, "expression", len(manifest.markers)),
        embeddings={unit: map_array(directory / f"{unit}_embedding.npy") for unit in UNITS},
        samples={unit: map_array(directory / f"{unit}_sample.npy") for unit in UNITS},
        centroids=read_tensors(directory / "centroids.safetensors"),
        model=read_tensors(directory / "model.safetensors"),
        replicate_embeddings=read_tensors(directory / "trainings.safetensors"),
        summaries=read_summaries(directory),
        novelty=map_array(directory / "novelty.npy") if manifest.origin else None,
        populations=read_populations(directory) if manifest.celllens else None,
    )
