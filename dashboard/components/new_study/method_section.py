"""The Method section of the New study page: the method, image channels and batch correction."""

from nicheboard.analysis.config.method_specs import METHOD_SPECS
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.intake.batch_review import BatchReview
from nicheboard.analysis.intake.draft_review import CellReview
from nicheboard.analysis.jobs.drafts import Draft
from nicheboard.analysis.readers.images.slide_images import read_image_channels

from ..controls import to_options
from .controls import build_control, build_single_select
from .review_section import ReviewSection

_METHOD_LABELS = {
    "cellohood": "Neighbourhoods (Cellohood)",
    "celllens": "Cell populations too (CellLENS)",
}


def build_method_section(draft: Draft, cells: CellReview, batches: BatchReview) -> ReviewSection:
    """Return the section, which is empty if there is nothing to select."""
    section = ReviewSection("Method", "method", batches.error)
    options = draft.options
    method = METHOD_SPECS[options.method]
    has_markers = cells.preview and cells.preview.marker_sample
    # A selected method or batch stays visible without markers, so that it can be deselected.
    has_selection = not method.accepts_cell_types or options.batch
    if options.applied_run or not (has_markers or has_selection):
        return section
    controls = [build_control("method", _METHOD_LABELS, options.method, "buttons")]
    if method.uses_images and (image_directory := draft.get_source("images")):
        try:
            channel_names, selected_channels = read_image_channels(
                image_directory, options.nuclear, options.membrane
            )
        except InputError as error:
            section.error = error
        else:
            for field, name in zip(("nuclear", "membrane"), selected_channels, strict=False):
                controls.append(build_control(field, to_options(channel_names), name))
    if batches.column_names or options.batch:
        controls.append(
            build_single_select("batch", batches.column_names, options.batch, "Nothing")
        )
    section.add_controls(controls)
    if batches.labels is not None:
        note = (
            f"The markers will be corrected for {batches.labels.nunique():,} batches. This also "
            "removes real differences in expression that coincide with the batches."
        )
        section.add_notes([note])
    return section
