"""Every choice that acts on a page is shown there, and can be removed."""

import traceback
from contextlib import suppress

import pytest
from page_client import PageClient

from nicheboard.analysis import InputError
from nicheboard.analysis.config.selection import Selection
from nicheboard.analysis.panels.catalogue import build_named_panel
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.transitions import apply_selection_changes
from nicheboard.dashboard.pages import PAGES_BY_PATH
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.settings import ServerSettings

# The fields that narrow the cohort or change a model, as opposed to those that select a display.
SCOPE_FIELDS = {
    *("subset", "where", "form", "profile", "cuts", "numbers", "categories"),
    *("event", "time", "event_value", "deaths", "death_window", "covariates", "strata"),
    *("against", "cell_type", "types", "batch", "traits", "outline", "only"),
}
# These pages pass them to `abundances`, but read only proportions, which they do not affect.
FIELDS_WITHOUT_EFFECT = dict.fromkeys(("neighbourhood", "spread"), ("form", "profile"))


@pytest.fixture(scope="module")
def open_page(study, celllens_study, studies_directory):
    app = create_app(ServerSettings(folder=studies_directory))
    return lambda path: PageClient(app, f"/study/{path}")


def get_tags(page):
    """Return the link of each tag by its text."""
    tags = (props["children"] for props in page.find_props("head", "Li"))
    return {text: link["props"]["href"] for text, link in tags}


def test_overview_has_a_control_of_the_slide_filter(open_page):
    page = open_page("simulated/overview?subset=sex = Male")
    assert page.values["subset"] == ["sex = Male"]
    page.set_control("subset", [])
    assert page.selection.subset == ()


def test_tag_removes_only_its_own_choice(open_page):
    page = open_page("simulated/overview?covariates=age&covariates=sex&where=stage = I")
    assert list(get_tags(page)) == ["Adjust for age", "Adjust for sex"]
    page.open_link(get_tags(page)["Adjust for age"])
    assert (page.selection.covariates, page.selection.where) == (("sex",), ("stage = I",))


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("neighbourhoods?", []),
        ("latent?colour=slide group", ["Only slides with sex = Male"]),
        ("tissue?only=slide group = SG 1", ["Only slides with sex = Male"]),
        ("tissue?", []),
        ("survival?", []),
    ],
)
def test_slide_filter_has_a_tag_where_it_acts_without_a_control(open_page, path, expected):
    assert list(get_tags(open_page(f"simulated/{path}&subset=sex = Male"))) == expected


def test_choice_that_hides_the_controls_has_a_tag(open_page):
    page = open_page("simulated/survival?event=no such column")
    page.open_link(get_tags(page)["Endpoint: no such column"])
    assert "by" in page.values


@pytest.mark.parametrize("path", [path for path, page in PAGES_BY_PATH.items() if page.panels])
def test_page_shows_every_scope_field_that_its_panels_read(
    open_page, celllens_study, monkeypatch, path
):
    controls = open_page(f"lens/{path}").values
    context = AnalysisContext.from_fields(celllens_study, {})
    read_fields = set()

    def record_access(selection, name):
        # `apply_selection_changes` reads every field, but only to copy it.
        callers = (frame.f_code for frame, _ in traceback.walk_stack(None))
        if selection is context.selection and apply_selection_changes.__code__ not in callers:
            read_fields.add(name)
        return object.__getattribute__(selection, name)

    with monkeypatch.context() as patch:
        patch.setattr(Selection, "__getattribute__", record_access)
        for name in PAGES_BY_PATH[path].panels:
            with suppress(InputError):
                _ = build_named_panel(context, name).figure
    assert read_fields
    effective_fields = (read_fields & SCOPE_FIELDS).difference(FIELDS_WITHOUT_EFFECT.get(path, ()))
    assert effective_fields <= {*controls, *PAGES_BY_PATH[path].list_carried_fields(context)}
