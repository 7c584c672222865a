"""The Tissue pages: one slide, a gallery of slides, and agreement with annotations."""

from contextlib import suppress

from nicheboard.analysis.config.selection import GROUPING_FIELDS
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.panels.tissue.gallery import split_gallery_sheets
from nicheboard.analysis.results.colourings import list_categorical_annotations
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.stats.slide_groups import format_slide_group_name
from nicheboard.dashboard.components.carried_choices import find_colouring_fields
from nicheboard.dashboard.components.colour_controls import (
    build_colour_control,
    build_highlight_control,
    build_outline_controls,
    get_colour_options,
)
from nicheboard.dashboard.components.controls import UNSET, Control, to_options
from nicheboard.dashboard.components.filter_controls import build_filter_controls
from nicheboard.dashboard.components.page_spec import NavbarSection, PageSpec
from nicheboard.dashboard.components.selection_controls import build_slide_control
from nicheboard.dashboard.services.study_request import StudyRequest

_SECTION = NavbarSection(30, "Tissue", "Where is it on the slide?")
_LAYER_OPTIONS = {UNSET: "Both", "cells": "Cells", "image": "Image"}


def _build_slide_controls(request: StudyRequest) -> list[Control]:
    context, selection = request.context, request.context.selection
    second_view_options = {UNSET: "None"} | get_colour_options(context, single_slide=True)
    controls = [
        build_slide_control(context),
        build_colour_control(context, single_slide=True),
        Control.from_field("beside", second_view_options, selection.beside or UNSET, "search"),
        build_highlight_control(context),
        *build_outline_controls(context),
    ]
    slide_name = context.study.cohort.slides["slide"].iloc[context.slide_index]
    if slide_name in context.study.imaging.pictures:
        layers = selection.layers or UNSET
        controls.append(Control.from_field("layers", _LAYER_OPTIONS, layers, "buttons"))
    return controls


def _build_gallery_controls(request: StudyRequest) -> list[Control]:
    context = request.context
    controls = []
    with suppress(InputError):  # the panel reports why there are no slide groups
        controls.append(_build_group_control(context))
        controls += _build_sheet_controls(context)
    return [
        *controls,
        build_colour_control(context, single_slide=False),
        build_highlight_control(context),
        *build_filter_controls(context),
    ]


def _build_group_control(context: AnalysisContext) -> Control:
    options = {UNSET: "Some of each"}
    for index in range(context.group_count):
        options[str(index + 1)] = format_slide_group_name(index)
    return Control.from_field("group", options, str(context.selection.group or UNSET))


def _build_sheet_controls(context: AnalysisContext) -> list[Control]:
    """Return the control that pages through the gallery, if it has several sheets."""
    sheet_count = len(split_gallery_sheets(context))
    if sheet_count <= 1:
        return []
    options = {str(number): f"{number} of {sheet_count}" for number in range(1, sheet_count + 1)}
    sheet_number = min(context.selection.sheet or 1, sheet_count)
    return [Control.from_field("sheet", options, str(sheet_number))]


def _build_annotation_controls(request: StudyRequest) -> list[Control]:
    annotation_names = list_categorical_annotations(request.context)
    if not annotation_names:
        return []
    annotation = request.context.selection.annotation or annotation_names[0]
    return [Control("annotation", "Annotation", to_options(annotation_names), annotation)]


PAGES = (
    PageSpec(
        _SECTION,
        path="tissue",
        tab="One slide",
        panels=("tissue",),
        build_controls=_build_slide_controls,
        list_carried_fields=find_colouring_fields,
    ),
    PageSpec(
        _SECTION,
        path="gallery",
        tab="Gallery",
        panels=("gallery",),
        build_controls=_build_gallery_controls,
        list_carried_fields=lambda context: (*GROUPING_FIELDS, *find_colouring_fields(context)),
    ),
    PageSpec(
        _SECTION,
        path="annotations",
        tab="Your annotations",
        panels=("annotations",),
        build_controls=_build_annotation_controls,
    ),
)
