"""The panel that lists the quality checks."""

from collections.abc import Iterator
from typing import Final

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import ALPHA, MIN_SLIDE_CELLS
from nicheboard.analysis.core.errors import InputError, format_count, format_list
from nicheboard.analysis.results.cell_sources import (
    compute_source_dominance,
    find_batch_column,
    suggest_batch_correction,
)
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.data_quality import (
    MIN_SIGNAL_PROPORTION,
    compute_marker_quality,
    estimate_batch_effect,
)
from nicheboard.analysis.results.neighbourhoods import format_neighbourhood_id
from nicheboard.analysis.results.wording import describe_small_slides

from ..panel import Panel, PanelItem, PanelLink
from ..spec import PanelDisclosure, PanelSpec

_MAX_LISTED_NAMES = 5


def build_panel(context: AnalysisContext) -> Panel:
    """Check for small slides, dead markers, slide and batch effects, and missing clinical rows."""
    items = [
        _check_slide_sizes(context),
        *_check_markers(context),
        _check_source_dominance(context),
        _check_batch_effect(context),
        *_check_clinical_rows(context),
    ]
    check_count_text = format_count(sum(item.status != "absent" for item in items), "check")
    if warning_count := sum(item.status == "doubtful" for item in items):
        verb = "needs" if warning_count == 1 else "need"
        sentence = f"{warning_count} of {check_count_text} {verb} a look."
    else:
        sentence = f"None of {check_count_text} found a problem."
    rows = [(item.title, item.status, item.text) for item in items]
    table = pd.DataFrame(rows, columns=["check", "result", "detail"])
    return Panel(
        sentence,
        table.replace("absent", "not checked"),
        left_out=describe_small_slides(context),
        items=items,
    )


def _build_item(
    title: str, panel_name: str, *, has_failed: bool, failure_text: str, success_text: str
) -> PanelItem:
    """Return the item of a check, with a link to the panel that has its details."""
    link = PanelLink("Details", panel_name)
    if has_failed:
        return PanelItem(title, failure_text, "doubtful", link)
    return PanelItem(title, success_text, "sound", link)


def _check_slide_sizes(context: AnalysisContext) -> PanelItem:
    sizes = context.study.cohort.slides["cells"]
    small_count = int(np.sum(sizes < MIN_SLIDE_CELLS))
    return _build_item(
        "Thin slides",
        "slide-sizes",
        has_failed=small_count > 0,
        failure_text=f"Left out of the tests with under {MIN_SLIDE_CELLS} cells: {small_count:,} "
        f"of {len(sizes):,}.",
        success_text=f"The smallest has {sizes.min():,} cells.",
    )


def _check_markers(context: AnalysisContext) -> Iterator[PanelItem]:
    if not context.run.manifest.markers:
        return
    table = compute_marker_quality(context)

    def format_flagged_markers(column: str) -> str:
        return format_list(table["marker"][table[column] > 0], _MAX_LISTED_NAMES)

    problems = []
    if dead_markers := format_flagged_markers("dead"):
        problems.append(f"Signal in under {MIN_SIGNAL_PROPORTION:.1%} of cells: {dead_markers}.")
    if failed_markers := format_flagged_markers("failed_slides"):
        problems.append(f"No signal on some slides: {failed_markers}.")
    yield _build_item(
        "Dead markers",
        "marker-quality",
        has_failed=bool(problems),
        failure_text=" ".join(problems),
        success_text=f"All {len(table):,} have signal.",
    )
    if len(context.study.cohort.slides) > 1:
        affected_markers = format_flagged_markers("slide_bound")
        yield _build_item(
            "Slide effects on markers",
            "marker-quality",
            has_failed=bool(affected_markers),
            failure_text=f"The slide accounts for over half of the variance of {affected_markers}.",
            success_text=f"The slide accounts for at most {table['slide_effect'].max():.0%} of a "
            "marker's variance.",
        )


def _check_source_dominance(context: AnalysisContext) -> PanelItem:
    title = "Slide effects on neighbourhoods"
    try:
        source_kinds = compute_source_dominance(context)["mostly_one"].dropna()
    except InputError as error:
        return PanelItem(title, error.message, "absent")
    if len(context.slides.indices) < 2:
        return PanelItem(title, "There is only one slide.", "absent")
    neighbourhood_ids = format_list(
        map(format_neighbourhood_id, source_kinds.index), _MAX_LISTED_NAMES
    )
    suggestion = suggest_batch_correction(context, find_batch_column(context) or "slide")
    return _build_item(
        title,
        "carriers",
        has_failed=not source_kinds.empty,
        failure_text=f"Mostly from one {' or '.join(source_kinds.unique())}, so they may not "
        f"recur: {neighbourhood_ids}.{suggestion}",
        success_text="None comes mostly from one slide or patient.",
    )


def _check_batch_effect(context: AnalysisContext) -> PanelItem:
    title = "Batch effects"
    try:
        effect = estimate_batch_effect(context)
    except InputError as error:
        return PanelItem(title, error.message, "absent")
    return _build_item(
        title,
        "batches",
        has_failed=effect.p < ALPHA,
        failure_text=f"{effect}{suggest_batch_correction(context, str(effect.batches.name))}",
        success_text=str(effect),
    )


def _check_clinical_rows(context: AnalysisContext) -> Iterator[PanelItem]:
    if not context.study.clinical:
        return
    patients = context.study.cohort.patients
    missing_count = len(set(patients) - set(context.clinical.patients.index))
    yield _build_item(
        "Clinical rows",
        "run",
        has_failed=missing_count > 0,
        failure_text=f"No row for {missing_count:,} of {format_count(len(patients), 'patient')}.",
        success_text="Every patient has one.",
    )


CHECKS_SPEC: Final = PanelSpec(
    "checks",
    build=build_panel,
    title="Is the data sound?",
    help="These checks look for technical artefacts that can be mistaken for biology: slides with "
    "too few cells, failed stains, and patterns that follow the slide or batch. A warning calls "
    "for inspection, and does not prove an artefact.",
    disclosure=PanelDisclosure.TISSUE_ONLY,
    in_default_report=True,
)
