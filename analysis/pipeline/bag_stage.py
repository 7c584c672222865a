"""The stage that partitions a cohort into bags, and rejects positions that give no usable ones."""

from collections.abc import Sequence

import numpy as np

from nicheboard.analysis.config.limits import MAX_BAG_CELLS, MAX_MEAN_BAG_CELLS, MIN_CELLS
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.core.arrays import IntArray
from nicheboard.analysis.core.errors import InputError, format_count, format_list
from nicheboard.analysis.core.progress import Progress, RunStage
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.spatial.bags import Bags, detect_grid_spacing, find_bags
from nicheboard.analysis.storage.checkpoints import CheckpointStore, NamedArrays


def adjust_settings_for_grid(cohort: Cohort, settings: RunSettings) -> RunSettings:
    """Switch to the preset's settings for spots, if it has any and the cohort lies on a grid."""
    if not settings.grid_steps:
        return settings
    largest_slide = cohort.get_slide_slice(int(cohort.slides["cells"].argmax()))
    if not (spacing := detect_grid_spacing(cohort.positions[largest_slide])):
        return settings
    batch_rows = settings.training.grid_batch_rows or settings.training.batch_rows
    training = settings.training.model_copy(update={"batch_rows": batch_rows})
    thresholds = (settings.grid_steps * spacing,)
    return settings.model_copy(update={"bag_thresholds": thresholds, "training": training})


def run_bag_stage(
    cohort: Cohort,
    settings: RunSettings,
    checkpoints: CheckpointStore,
    threshold: float | None = None,
) -> Bags:
    """Find the cohort's bags as `settings` specify, or at the Ward `threshold` of a frozen run."""
    thresholds = (threshold,) if threshold else settings.bag_thresholds
    checkpoint = checkpoints.load_or_compute(
        "bags", lambda: _compute_bag_arrays(cohort, settings, thresholds, checkpoints.progress)
    )
    return Bags(checkpoint["of_cell"], float(checkpoint["threshold"]))


def _compute_bag_arrays(
    cohort: Cohort, settings: RunSettings, thresholds: Sequence[float], progress: Progress
) -> NamedArrays:
    if len(cohort) < MIN_CELLS:
        raise InputError(
            f"A run needs at least {MIN_CELLS} cells, and there are {len(cohort)}. "
            "Check that this is the whole table."
        )
    progress.update(RunStage.FINDING_BAGS, 0, 1)
    bags = find_bags(cohort.positions, cohort.slide_of_cell, settings.mean_bag_size, thresholds)
    progress.update(RunStage.FINDING_BAGS, 1, 1)
    bag_sizes = np.bincount(bags.bag_of_cell)
    if problem := _find_bag_problem(cohort, bags, bag_sizes):
        remedy = "Check the columns that are used for the x and y positions and for the slide."
        if settings.bag_thresholds:
            remedy += " The paper preset expects positions in pixels."
        raise InputError(f"{problem} {remedy}", options=["x", "y", "slide"])
    progress.report_notice(
        f"{format_count(len(bag_sizes), 'bag')} of {bag_sizes.mean():.1f} cells on average, at a "
        f"Ward threshold of {bags.threshold:.4g}."
    )
    return {"of_cell": bags.bag_of_cell, "threshold": np.array(bags.threshold)}


def _find_bag_problem(cohort: Cohort, bags: Bags, bag_sizes: IntArray) -> str | None:
    """Return why a run cannot use `bags`, or None if it can."""
    slide_names = cohort.slides["slide"]
    if bag_sizes.max() > MAX_BAG_CELLS or len(bag_sizes) < 2:
        first_cell = (bags.bag_of_cell == bag_sizes.argmax()).argmax()
        slide_name = slide_names.iloc[cohort.slide_of_cell[first_cell]]
        return (
            f'{bag_sizes.max():,} cells of the slide "{slide_name}" fall into one bag. '
            f"A run needs several bags, of at most {MAX_BAG_CELLS:,} cells."
        )
    # Smoothing costs the square of the bag size per cell, and would blur such a slide completely.
    cell_counts = cohort.slides["cells"].to_numpy()
    first_bags = bags.bag_of_cell[np.cumsum(cell_counts) - cell_counts]
    mean_sizes = cell_counts / np.diff(first_bags, append=len(bag_sizes))
    is_too_dense = (cell_counts > MAX_BAG_CELLS) & (mean_sizes > MAX_MEAN_BAG_CELLS)
    if is_too_dense.any():
        return (
            f"Bags hold over {MAX_MEAN_BAG_CELLS} cells on average on the slides "
            f"{format_list(slide_names[is_too_dense])}. All slides need the same unit."
        )
    if bag_sizes.max() == 1:
        return "No cell has a neighbour, so there are no bags."
    return None
