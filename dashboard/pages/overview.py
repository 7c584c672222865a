"""The Overview pages: the cohort, its data quality and the main findings."""

from dash import dcc
from dash.development.base_component import Component

from nicheboard.analysis.config.selection import CODING_FIELDS, ENDPOINT_FIELDS, GROUPING_FIELDS
from nicheboard.analysis.export.report.sections import OVERVIEW_PANELS
from nicheboard.analysis.jobs.drafts import generate_draft_token
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.components.alerts import build_icon
from nicheboard.dashboard.components.controls import Control
from nicheboard.dashboard.components.filter_controls import (
    build_batch_control,
    build_endpoint_controls,
    build_filter_controls,
)
from nicheboard.dashboard.components.page_spec import NavbarSection, PageSpec
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.urls import DraftUrl

_SECTION = NavbarSection(
    10, "Overview", "Who is in the cohort, is the data sound, and what stands out?"
)


def _build_summary_controls(request: StudyRequest) -> list[Control]:
    context = request.context
    if not context.study.clinical:
        return []
    return [*build_endpoint_controls(context), *build_filter_controls(context)]


def _list_summary_fields(context: AnalysisContext) -> list[str]:
    fields = [*GROUPING_FIELDS, "where", "batch"]
    if context.study.clinical:  # only then are there findings, which read these fields
        fields += [*ENDPOINT_FIELDS, "covariates", "strata", *CODING_FIELDS, "traits"]
    return fields


def _build_clinical_upload_link(request: StudyRequest) -> Component | None:
    if not request.has_permission(Permission.EDIT):
        return None
    has_table = bool(request.context.study.clinical)
    label = "Update the clinical table" if has_table else "Add a clinical table"
    href = DraftUrl(generate_draft_token(), request.url.study_id).href
    return dcc.Link([build_icon("upload"), label], href=href, className="button")


PAGES = (
    PageSpec(
        _SECTION,
        path="overview",
        tab="Summary",
        panels=OVERVIEW_PANELS,
        build_controls=_build_summary_controls,
        build_action=_build_clinical_upload_link,
        list_carried_fields=_list_summary_fields,
    ),
    PageSpec(
        _SECTION,
        path="quality",
        tab="Quality",
        panels=("slide-sizes", "marker-quality", "batches"),
        build_controls=lambda request: [build_batch_control(request.context)],
        build_action=_build_clinical_upload_link,
    ),
    PageSpec(
        _SECTION,
        path="run",
        tab="This run",
        panels=("run", "cells"),
        build_action=_build_clinical_upload_link,
    ),
)
