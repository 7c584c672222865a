"""Render a report as one self-contained HTML file."""

import base64
import hashlib
import io
import json
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Final

import jinja2
import pandas as pd
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from nicheboard.analysis.config.run_options import ReportContents
from nicheboard.analysis.core.atomic_files import write_atomically, write_private_file
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.figures.style import MIN_FIGURE_WIDTH, build_plot_config
from nicheboard.analysis.panels.catalogue import PANELS
from nicheboard.analysis.panels.panel import STATUS_DESCRIPTIONS, Panel
from nicheboard.analysis.privacy.redacted_study import RedactedStudy
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.run_labels import format_clustering_label, format_run_label
from nicheboard.analysis.storage.study import Study

from ..tables import write_csv
from .citations import Citations
from .reproduction import Reproduction
from .run_methods import format_run_methods
from .sections import ReportSection, build_sections, format_errors
from .statistical_methods import format_statistical_methods

# The HTTP header for a report that is served. The report's own <meta> policy covers everything
# else, but a <meta> policy cannot forbid framing.
CSP_HEADER: Final = "frame-ancestors 'none'"

_TEMPLATE_DIRECTORY = Path(__file__).parent
# Limits on rows times columns, for a panel's HTML table and for its embedded CSV.
_MAX_HTML_VALUES = 3_000
_MAX_CSV_VALUES = 300_000
_STATISTICS_PACKAGES = ("nicheboard", "lifelines", "statsmodels", "scipy", "plotly")


def report(
    study: Study | str | os.PathLike[str], file: str | os.PathLike[str], **options: object
) -> None:
    """Save a report of `study` as the HTML `file`, without patient-level data by default.

    The keywords are `title`, `panels`, `views`, `patients` (True includes patient-level data) and
    `ids_checked`, and the fields of `Selection`.
    """
    contents, path = ReportContents.pop_from_options(options), Path(file)
    if path.suffix.lower() != ".html" or path.is_dir():
        raise InputError(f"{path}: a report is saved as a file that ends in .html.")
    html = render_report(AnalysisContext.from_fields(study, options), contents)
    write_file = write_private_file if contents.patients else write_atomically
    with write_file(path) as temporary_path:
        temporary_path.write_text(html, "utf-8", newline="")


def render_report(context: AnalysisContext, contents: ReportContents) -> str:
    """Return the report's HTML, in which all text is escaped and all requests are forbidden."""
    sections = build_sections(context, contents)
    study = sections[0].context.study
    title, study_name = contents.title.strip(), study.name
    if isinstance(study, RedactedStudy):
        title = study.id_redactor.redact_text(title)
        study_name = study.id_redactor.redact_text(study_name)

    # Works are numbered as they are cited, so format the paragraphs in their printed order.
    citations = Citations()
    runs = [_prepare_run(contexts, citations) for contexts in _group_contexts_by_run(sections)]
    statistical_methods = format_statistical_methods(sections, citations)

    scripts = [get_plotlyjs(), (_TEMPLATE_DIRECTORY / "report.js").read_text("utf-8")]
    return _load_template().render(
        title=title or study_name,
        study_name=study_name,
        is_simulated=study.cohort.simulated,
        is_redacted=study.is_redacted,
        created_at=datetime.now(UTC),
        sections=[_prepare_section(section) for section in sections],
        runs=runs,
        statistical_methods=statistical_methods,
        references=citations.references,
        package_versions={package: version(package) for package in _STATISTICS_PACKAGES},
        status_descriptions=STATUS_DESCRIPTIONS,
        scripts=scripts,
        script_hashes=" ".join(map(_format_csp_hash, scripts)),
    )


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html")


def _group_contexts_by_run(sections: Sequence[ReportSection]) -> list[list[AnalysisContext]]:
    contexts_by_run: dict[str, list[AnalysisContext]] = {}
    for section in sections:
        contexts_by_run.setdefault(section.context.run.manifest.id, []).append(section.context)
    return list(contexts_by_run.values())


def _prepare_run(contexts: Sequence[AnalysisContext], citations: Citations) -> dict[str, Any]:
    """Return the template variables of the run that all `contexts` share."""
    context = contexts[0]
    return {
        "label": format_run_label(context.study, context.run.manifest.id),
        "methods": format_run_methods(contexts, citations),
        "manifest": context.run.manifest,
        "reproduction": Reproduction(context),
    }


def _prepare_section(section: ReportSection) -> dict[str, Any]:
    """Return the template variables of a section."""
    context = section.context
    return {
        "title": section.title or "Results",
        "note": section.note,
        "clustering": format_clustering_label(context),
        "panels": [_prepare_panel(context, name, panel) for name, panel in section.panels.items()],
        "errors": format_errors(section.errors, is_public=context.study.is_redacted),
    }


def _prepare_panel(context: AnalysisContext, name: str, panel: Panel) -> dict[str, Any]:
    """Return the template variables of a panel. report.js reads `script_data`."""
    table = panel.table
    html_table = table.head(_MAX_HTML_VALUES // len(table.columns))
    csv_table = table.head(_MAX_CSV_VALUES // len(table.columns))
    csv_file = io.BytesIO()
    write_csv(csv_table, csv_file)
    script_data: dict[str, Any] = {"csv": csv_file.getvalue().decode(), "file": f"{name}.csv"}
    if panel.figure:
        script_data |= _serialise_figure(panel.figure)
    return {
        "name": name,
        "panel": panel,
        "notes": [note for note in (PANELS[name].help, *panel.left_out, *panel.caveats) if note],
        "script_data": script_data,
        "rows": _format_rows(html_table),
        "row_count": len(table),
        "csv_row_count": len(csv_table),
        "command": Reproduction(context).format_table_command(name),
    }


def _serialise_figure(figure: Figure) -> dict[str, Any]:
    meta = figure.layout.meta or {}
    return {
        "figure": json.loads(figure.to_json()),
        "config": build_plot_config(meta),
        "width": max(MIN_FIGURE_WIDTH, meta.get("min_width", 0)),
    }


def _format_rows(table: pd.DataFrame) -> list[list[str]]:
    def format_value(value: object) -> str:
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    values = table.astype(object).where(table.notna(), "")
    return [list(map(format_value, row)) for row in values.itertuples(index=False)]


def _format_csp_hash(script: str) -> str:
    """Return the Content-Security-Policy source that allows exactly this inline `script`."""
    digest = hashlib.sha256(script.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"
