"""Page discovery, and the labels by which pages name the options of an error."""

from nicheboard.analysis import InputError
from nicheboard.analysis.config.selection import Selection
from nicheboard.analysis.panels.catalogue import PANELS
from nicheboard.dashboard.components.alerts import format_error
from nicheboard.dashboard.components.control_labels import CONTROL_LABELS
from nicheboard.dashboard.pages import PAGES_BY_PATH
from nicheboard.dashboard.urls import DEFAULT_PAGE


def test_page_discovery_starts_with_the_default_page():
    assert next(iter(PAGES_BY_PATH)) == DEFAULT_PAGE


def test_navbar_sections_have_distinct_positions():
    sections = {page.section for page in PAGES_BY_PATH.values()}
    assert len({section.position for section in sections}) == len(sections)


def test_pages_show_each_panel_exactly_once():
    panel_names = [name for page in PAGES_BY_PATH.values() for name in page.panels]
    assert sorted(panel_names) == sorted(PANELS)


def test_control_labels_belong_to_selection_fields():
    assert CONTROL_LABELS.keys() <= Selection.model_fields.keys()


def test_format_error_names_options_by_their_control_labels():
    error = InputError("There is no such column.", options=["covariates", "no_control"])
    assert format_error(error) == 'There is no such column. (Option: "Adjust for")'


def test_format_error_refers_endpoint_columns_to_the_clinical_table_form():
    error = InputError("Specify the endpoint's columns.", options=["time", "event"])
    assert "Update the clinical table" in format_error(error)
    assert '"Endpoint"' not in format_error(error)
    form_labels = {"time": "Time", "event": "Event"}
    assert format_error(error, form_labels).endswith('(Options: "Time", "Event")')
    assert format_error(error, {}) == error.message
