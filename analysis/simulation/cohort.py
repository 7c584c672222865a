"""A simulated cohort: slides, their marker intensities, and the patients' outcomes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from nicheboard.analysis.core.arrays import BoolArray, FloatArray, build_categorical
from nicheboard.analysis.core.atomic_files import write_atomically
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.preprocessing.standardisation import standardise_columns

from .tissue import CELL_TYPES, FOLLICLE, NEIGHBOURHOODS, simulate_slide

# Per standard deviation of the square root of a patient's proportion of follicle cells.
FOLLICLE_HAZARD_RATIO = 0.4

_POSITIVE_TYPES_BY_MARKER = {
    "PanCK": ("Tumour", "Cycling tumour"),
    "CD20": ("B cell",),
    "CD3": ("CD8 T", "CD4 T"),
    "SMA": ("Fibroblast",),
    "Ki67": ("Cycling tumour",),
    "CD68": ("Macrophage",),
    "CD8": ("CD8 T",),
    "CD31": ("Endothelial",),
    "CD4": ("CD4 T",),
    "CD45": ("Macrophage", "CD8 T", "CD4 T", "B cell"),
    "E-cadherin": ("Tumour", "Cycling tumour"),
    "Vimentin": ("Fibroblast", "Endothelial", "Macrophage"),
    "HLA-DR": ("Macrophage", "B cell"),
    "CD21": ("B cell",),
    "Collagen I": ("Fibroblast",),
    "Granzyme B": ("CD8 T",),
}
_SLIDES_PER_PATIENT = 2
_MAX_TABLE_VALUES = 2_000_000_000
# Means and standard deviations of the log intensities.
_LOG_BACKGROUND, _LOG_SIGNAL = 0.0, 3.0
_CELL_NOISE_DEVIATION, _SLIDE_GAIN_DEVIATION = 0.5, 0.15
_MEAN_SURVIVAL_MONTHS = 55
_FOLLOW_UP_RANGE_MONTHS = (24, 110)


@dataclass(frozen=True)
class SimulatedCohort:
    """A cell table and a clinical table.

    The column `planted_neighbourhood` of `cells` is the ground truth, and is no input of any model.
    """

    cells: pd.DataFrame
    clinical: pd.DataFrame

    def write_files(self, directory: Path) -> tuple[Path, Path]:
        """Write cells.parquet and clinical.csv, and return their paths. Nothing is overwritten."""
        cells_path, clinical_path = directory / "cells.parquet", directory / "clinical.csv"
        for path in (cells_path, clinical_path):
            if path.exists():
                raise InputError(
                    f"{path} already exists. Remove it, or specify another output directory.",
                    options=["out"],
                )
        with (
            write_atomically(cells_path) as temporary_cells_path,
            write_atomically(clinical_path) as temporary_clinical_path,
        ):
            self.cells.to_parquet(temporary_cells_path, index=False)
            self.clinical.to_csv(temporary_clinical_path, index=False)
        return cells_path, clinical_path


def simulate(
    cells: int, slides: int, markers: int, seed: int = 0, progress: Progress | None = None
) -> SimulatedCohort:
    """Simulate a tumour cohort in which patients with more lymphoid follicles survive longer.

    Args:
        cells: the total number of cells.
        slides: the number of slides. Each patient has two.
        markers: the number of markers.
        seed: the same arguments and seed give the same tables.
        progress: receives the number of cells done. By default nothing is reported.
    """
    _validate_arguments(cells, slides, markers, seed)
    progress = progress or Progress()
    rng = np.random.default_rng(seed)
    patient_of_slide = np.arange(slides) // _SLIDES_PER_PATIENT
    patient_count = int(patient_of_slide[-1]) + 1
    patient_ids = [f"SIM-{index + 1:03}" for index in range(patient_count)]
    is_inflamed = rng.permutation(patient_count) % 2 == 0
    immune_activity = np.where(
        is_inflamed, rng.uniform(0.6, 1, patient_count), rng.uniform(0, 0.3, patient_count)
    )
    tumour_proportions = rng.uniform(0.12, 0.45, patient_count)
    slide_weights = rng.lognormal(0, 0.2, slides)
    slide_sizes = 1 + rng.multinomial(cells - slides, slide_weights / slide_weights.sum())
    marker_names, log_means = _simulate_marker_panel(markers, rng)

    intensities = np.empty((cells, markers), np.float32)
    simulated_slides = []
    done_count = 0
    for size, patient in zip(slide_sizes.tolist(), patient_of_slide, strict=True):
        tumour_proportion = tumour_proportions[patient] * rng.uniform(0.75, 1.25)
        slide = simulate_slide(size, tumour_proportion, immune_activity[patient], rng)
        simulated_slides.append(slide)
        noise = _CELL_NOISE_DEVIATION * rng.standard_normal((size, markers), np.float32)
        log_gains = rng.normal(0, _SLIDE_GAIN_DEVIATION, markers)
        log_intensities = log_means[slide.cell_types] + log_gains + noise
        intensities[done_count : done_count + size] = np.exp(log_intensities)
        done_count += size
        progress.update("Simulating", done_count, cells)
    positions, neighbourhoods, cell_types = map(np.concatenate, zip(*simulated_slides, strict=True))

    slide_of_cell = np.repeat(np.arange(slides), slide_sizes)
    patient_of_cell = patient_of_slide[slide_of_cell]
    slide_ids = [
        patient_ids[patient] + "AB"[index % 2] for index, patient in enumerate(patient_of_slide)
    ]
    cell_table = pd.DataFrame(intensities, columns=marker_names, copy=False)
    leading_columns: dict[str, FloatArray | pd.Categorical] = {
        "slide": build_categorical(slide_of_cell, slide_ids),
        "patient": build_categorical(patient_of_cell, patient_ids),
        "x": positions[:, 0],
        "y": positions[:, 1],
        "cell_type": build_categorical(cell_types, CELL_TYPES),
        "planted_neighbourhood": build_categorical(neighbourhoods, NEIGHBOURHOODS),
    }
    for index, (name, column) in enumerate(leading_columns.items()):
        cell_table.insert(index, name, pd.Series(column))
    cell_table.attrs["simulated"] = True

    follicle_counts = np.bincount(patient_of_cell, neighbourhoods == FOLLICLE)
    follicle_proportions = follicle_counts / np.bincount(patient_of_cell)
    clinical = _simulate_clinical_table(patient_ids, is_inflamed, follicle_proportions, rng)
    return SimulatedCohort(cell_table, clinical)


def _validate_arguments(cell_count: int, slide_count: int, marker_count: int, seed: int) -> None:
    if not (1 <= slide_count <= cell_count and marker_count >= 0 and seed >= 0):
        raise InputError(
            "A simulation needs at least one slide and a cell for each. "
            "Markers and the seed cannot be negative."
        )
    if cell_count * (marker_count + 10) > _MAX_TABLE_VALUES:
        raise InputError(
            f"Cells times (markers + 10) can be at most {_MAX_TABLE_VALUES:,}. "
            "Simulate fewer cells or markers."
        )


def _simulate_marker_panel(
    marker_count: int, rng: np.random.Generator
) -> tuple[list[str], FloatArray]:
    """Return the marker names and the (cell types, markers) mean log intensities.

    The first markers are real lineage markers. Any further ones get random profiles.
    """
    lineage_names = list(_POSITIVE_TYPES_BY_MARKER)[:marker_count]
    extra_names = [f"Marker {index + 1}" for index in range(len(lineage_names), marker_count)]
    levels = rng.random((len(CELL_TYPES), marker_count)) ** 4
    for column, name in enumerate(lineage_names):
        levels[:, column] = np.isin(CELL_TYPES, _POSITIVE_TYPES_BY_MARKER[name])
    return lineage_names + extra_names, _LOG_BACKGROUND + _LOG_SIGNAL * levels


def _simulate_clinical_table(
    patient_ids: list[str],
    is_inflamed: BoolArray,
    follicle_proportions: FloatArray,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Draw exponential survival times that depend on follicles, age and stage, and censor them."""
    patient_count = len(patient_ids)
    ages = rng.normal(64, 10, patient_count).round()
    stages = rng.integers(1, 4, patient_count)
    follicle_scores = standardise_columns(np.sqrt(follicle_proportions))
    log_hazards = np.log(FOLLICLE_HAZARD_RATIO) * follicle_scores
    log_hazards += 0.02 * (ages - 64) + 0.3 * (stages - 2)
    death_times = rng.exponential(_MEAN_SURVIVAL_MONTHS / np.exp(log_hazards))
    censoring_times = rng.uniform(*_FOLLOW_UP_RANGE_MONTHS, patient_count)
    is_responder = rng.random(patient_count) < np.where(is_inflamed, 0.85, 0.15)
    return pd.DataFrame(
        {
            "patient": patient_ids,
            "response": np.where(is_responder, "Responder", "Non-responder"),
            "stage": np.array(["I", "II", "III"])[stages - 1],
            "sex": rng.choice(["Female", "Male"], patient_count),
            "age": ages.astype(int),
            "os_months": np.minimum(death_times, censoring_times).round(1),
            "os_event": (death_times <= censoring_times).astype(int),
        }
    )
