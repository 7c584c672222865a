"""Choose and build the sections of a report: the selected panels, and saved views."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Final

from nicheboard.analysis.config.run_options import ReportContents
from nicheboard.analysis.core.errors import (
    InputError,
    MissingDataError,
    NotApplicableError,
    PermissionDeniedError,
    SmallGroupError,
    format_list,
)
from nicheboard.analysis.panels.catalogue import PANELS, build_named_panel, get_panel_spec
from nicheboard.analysis.panels.panel import Panel
from nicheboard.analysis.panels.public.registry import build_public_panel, has_public_form
from nicheboard.analysis.privacy.disclosure import DisclosureRecord
from nicheboard.analysis.privacy.id_review import PossibleIdsError, find_possible_ids
from nicheboard.analysis.privacy.redacted_context import redact_context
from nicheboard.analysis.privacy.redacted_study import RedactedStudy
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.storage.views import SavedView

from ..saved_views import pin_runs

type _PanelBuilder = Callable[[AnalysisContext, str], Panel]

# The panels of the Overview page, at which a link to a study starts by default.
OVERVIEW_PANELS: Final = ("cohort", "findings", "checks", "traits")
_GENERIC_ERROR = "The data give no result for this selection."


@dataclass(frozen=True)
class SectionSpec:
    """The panels to build in one context. Only a saved view has a `title` and a `note`."""

    title: str
    note: str
    context: AnalysisContext
    panel_names: Sequence[str]


@dataclass(frozen=True)
class ReportSection:
    """A built section: its `panels` by name, and the `errors` of those that failed."""

    title: str
    note: str
    context: AnalysisContext
    panels: dict[str, Panel]
    errors: dict[str, InputError]


def list_default_panels() -> list[str]:
    """Return the names of the panels that a report includes when none are requested."""
    return [name for name, spec in PANELS.items() if spec.in_default_report]


def list_section_specs(context: AnalysisContext, contents: ReportContents) -> list[SectionSpec]:
    """List a report's sections. Their contexts are redacted unless `contents.patients` is set."""
    specs = []
    panel_names = list_default_panels() if contents.is_default else contents.panels
    if panel_names:
        specs.append(_build_main_spec(context, panel_names, contents.patients))
    for saved_view in _select_saved_views(context, contents):
        specs.append(_build_saved_view_spec(context, saved_view, contents.patients))
    return specs


def list_public_views(context: AnalysisContext) -> list[SavedView]:
    """Return the study's saved views that can be shown without patient-level data."""
    public_views = []
    for saved_view in context.study.views:
        with suppress(InputError):
            _build_saved_view_spec(context, saved_view, with_patients=False)
            public_views.append(saved_view)
    return public_views


def list_possible_ids(context: AnalysisContext, contents: ReportContents) -> list[str]:
    """Return excerpts of a public report's free text that may contain a patient or slide id."""
    return _find_possible_ids(list_section_specs(context, contents), contents.title)


def build_sections(context: AnalysisContext, contents: ReportContents) -> list[ReportSection]:
    """Build the panels of a report, in their public forms unless `contents.patients` is set."""
    specs = list_section_specs(context, contents)
    build_panel: _PanelBuilder = build_named_panel
    if not contents.patients:
        if not contents.ids_checked and (excerpts := _find_possible_ids(specs, contents.title)):
            raise PossibleIdsError(excerpts)
        # All sections share one record, because counts from different panels can be subtracted.
        disclosure = DisclosureRecord(context.study.cohort.patients)
        build_panel = partial(build_public_panel, disclosure=disclosure)

    sections = [_build_section(spec, build_panel, contents) for spec in specs]
    if any(section.panels for section in sections):
        return sections
    reasons = []
    for section in sections:
        reasons += format_errors(section.errors, is_public=False)
    explanation = " ".join(reasons) or "These panels do not apply to this selection. Choose others."
    raise MissingDataError(f"There is nothing to report. {explanation}")


def format_errors(errors: dict[str, InputError], is_public: bool) -> list[str]:
    """Return a sentence for each distinct error, with the titles of the panels that raised it.

    A message may hold counts or levels of a trait, so a public report shows only refusals.
    """
    titles_by_reason: dict[str, list[str]] = {}
    for name, error in errors.items():
        is_message_safe = not is_public or isinstance(error, PermissionDeniedError)
        reason = error.message if is_message_safe else _GENERIC_ERROR
        titles_by_reason.setdefault(reason, []).append(get_panel_spec(name).title)
    return [f"{format_list(titles)}: {reason}" for reason, titles in titles_by_reason.items()]


def _select_saved_views(context: AnalysisContext, contents: ReportContents) -> Sequence[SavedView]:
    if contents.is_default:
        return context.study.views if contents.patients else list_public_views(context)
    requested_views = map(context.study.get_view, contents.views)
    return list({saved_view.id: saved_view for saved_view in requested_views}.values())


def _build_main_spec(
    context: AnalysisContext, panel_names: Sequence[str], with_patients: bool
) -> SectionSpec:
    if not with_patients:
        if refused_names := [name for name in panel_names if not has_public_form(name)]:
            raise InputError(
                f'"{refused_names[0]}" shows single patients or slides. Remove it, or include '
                "patient-level data.",
                options=["patients"],
            )
        context = redact_context(context)
    pinned_context = replace(context, selection=pin_runs(context, panel_names))
    return SectionSpec("", "", pinned_context, panel_names)


def _build_saved_view_spec(
    context: AnalysisContext, saved_view: SavedView, with_patients: bool
) -> SectionSpec:
    view_context = replace(context, selection=saved_view.selection)
    if with_patients:
        return SectionSpec(saved_view.title, saved_view.note, view_context, saved_view.panels)
    with suppress(InputError):  # the selection cannot be redacted
        if any(map(has_public_form, saved_view.panels)):
            redactor = RedactedStudy.from_study(context.study).id_redactor
            return SectionSpec(
                redactor.redact_text(saved_view.title),
                redactor.redact_text(saved_view.note),
                redact_context(view_context),
                saved_view.panels,
            )
    raise InputError(
        f'The saved view "{saved_view.title}" shows or names single patients or slides. Remove it, '
        "or include patient-level data.",
        options=["patients"],
    )


def _find_possible_ids(specs: Sequence[SectionSpec], title: str) -> list[str]:
    study = RedactedStudy.from_study(specs[0].context.study)
    texts = [study.id_redactor.redact_text(title)]
    for spec in specs:
        texts += [spec.title, spec.note]
    return find_possible_ids(study, texts)


def _build_section(
    spec: SectionSpec, build_panel: _PanelBuilder, contents: ReportContents
) -> ReportSection:
    """Build the panels of `spec`, and collect the errors that the reader should see."""
    is_saved_view = bool(spec.title)
    is_default_section = contents.is_default and not is_saved_view
    panels: dict[str, Panel] = {}
    errors: dict[str, InputError] = {}
    for name in dict.fromkeys(spec.panel_names):
        try:
            panels[name] = build_panel(spec.context, name)
        except SmallGroupError as error:
            errors[name] = error
        except NotApplicableError:
            continue
        except MissingDataError as error:
            if not is_default_section:  # nobody asked for a default panel, so omit it silently
                errors[name] = error
        except InputError as error:
            # A saved view can outlive a clinical column, or the run that it compared with.
            if not is_saved_view:
                raise
            errors[name] = error
    return ReportSection(spec.title, spec.note, spec.context, panels, errors)
