"""A control changes its own field, and the page reports any choice that is dropped or invalid."""

import pytest
from page_client import PageClient

from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.settings import ServerSettings
from nicheboard.dashboard.urls import PageUrl, parse_href


@pytest.fixture(scope="module")
def open_page(study, celllens_study, studies_directory):
    app = create_app(ServerSettings(folder=studies_directory))
    return lambda path: PageClient(app, f"/study/{path}")


def get_dropped_choices(page):
    return [props["children"] for props in page.find_props("dropped", "Li")]


@pytest.mark.parametrize(
    ("study_id", "by", "field", "value"),
    [
        ("simulated", "cn 3", "k", "6"),
        ("simulated", "Class: x", "k", "6"),
        ("lens", "P3", "resolution", "0.5"),
    ],
)
def test_new_clustering_drops_and_reports_a_cluster(open_page, study_id, by, field, value):
    page = open_page(f"{study_id}/survival?k=5&by={by}")
    page.set_control(field, value)
    assert page.selection.by is None
    assert get_dropped_choices(page) == [f"Split patients by {by}"]


def test_new_slide_groups_drop_all_conditions_of_a_custom_group(open_page):
    page = open_page("simulated/compare?groups=3&set_a=slide groups=SG 1&set_a=sex=Female")
    page.set_control("groups", "4")
    assert page.selection.set_a == ()
    assert get_dropped_choices(page) == ["Those with slide groups=SG 1", "Those with sex=Female"]


def test_undo_link_restores_the_selection(open_page):
    page = open_page("simulated/survival?k=5&by=CN 3&split=best")
    expected = page.selection
    page.set_control("k", "6")
    page.open_link(page.find_props("dropped", "Link")[0]["href"])
    assert (page.selection, get_dropped_choices(page)) == (expected, [])


def test_link_to_another_page_reports_what_it_drops(open_page):
    page = open_page("simulated/compare?k=5&within=2")
    page.open_link("/study/simulated/survival?k=6")
    assert get_dropped_choices(page) == ["Within CN 2"]


def test_link_to_another_study_reports_nothing(open_page):
    page = open_page("simulated/compare?k=5&within=2")
    page.open_link("/study/lens/compare")
    assert get_dropped_choices(page) == []


@pytest.mark.parametrize("path", ["compare?by=age", "survival?by=age&split=tertiles"])
def test_focus_group_follows_a_filter_that_moves_the_cut(open_page, path):
    page = open_page(f"simulated/{path}&focus=low")
    low_group = page.values["focus"]
    page.open_link(f"/study/simulated/{path}&focus={low_group}")
    page.set_control("where", ["age > 60"])
    assert page.values["focus"].startswith("low (≤ ")
    assert page.values["focus"] != low_group


@pytest.mark.parametrize(
    ("field", "value"),
    [("versus_unit", "bag"), ("versus_subset", ["sex = Male"]), ("versus_study", "lens")],
)
def test_cross_counts_control_keeps_the_other_level(open_page, field, value):
    page = open_page("simulated/cross-counts")
    expected = page.values["versus_level"]
    page.set_control(field, value)
    assert (page.values[field], page.values["versus_level"]) == (value, expected)


def test_compare_runs_control_keeps_the_level_of_cross_counts(open_page):
    page = open_page("lens/compare-runs?versus_level=50")
    page.set_control("versus_k", "3")
    assert (page.selection.versus_k, page.selection.versus_level) == (3, 50)


@pytest.mark.parametrize("horizon", [0, -5])
def test_invalid_horizon_is_refused_with_its_reason(open_page, horizon):
    page = open_page("simulated/survival-checks?horizon=24")
    page.set_control("horizon", horizon)
    assert page.selection.horizon == 24
    assert "greater than 0" in page.find_props("refused-value", "P")[0]["children"]


def test_invalid_horizon_does_not_block_other_controls(open_page):
    page = open_page("simulated/survival-checks")
    page.set_control("horizon", 0)
    page.set_control("by", "stage")
    assert (page.selection.by, page.values["horizon"]) == ("stage", None)


def test_validation_message_disappears_when_the_value_is_cleared(open_page):
    page = open_page("simulated/survival-checks")
    page.set_control("horizon", 0)
    page.set_control("horizon", None)
    assert page.outputs["refused-value"]["children"] is None


def test_page_url_keeps_its_saved_view_id():
    url = PageUrl("trial", "survival", view_id="0a1b2c3d")
    assert parse_href(url.href) == url


def test_change_of_the_selection_drops_the_saved_view_id(open_page):
    page = open_page("simulated/survival?view=0a1b2c3d")
    assert "view=0a1b2c3d" in page.page_state["search"]
    page.set_control("by", "stage")
    assert "view=" not in page.page_state["search"]
