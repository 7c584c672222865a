"""Every page of the public cohorts, through the Flask client, against the Python API."""

import pytest
from callback_client import build_page_body, build_panel_body, post_callback
from page_client import iter_components
from page_walk import MAX_RESPONSE_BYTES, build_expected_result, list_walked_pages

from nicheboard.analysis import InputError
from nicheboard.analysis.core.errors import NotApplicableError
from nicheboard.analysis.panels.catalogue import PANELS
from nicheboard.dashboard.components.alerts import format_error
from nicheboard.dashboard.pages import PAGES_BY_PATH
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.settings import ServerSettings


def fetch_outputs(client, body):
    response = post_callback(client, body)
    assert response.status_code == 200
    assert len(response.data) < MAX_RESPONSE_BYTES
    return response.json["response"]


def assert_card_matches(outputs, expected):
    (body,) = (output for key, output in outputs.items() if '"body"' in key)
    components = list(iter_components(body["children"]))
    texts = [node["props"]["children"] for node in components if node["type"] == "P"]
    if isinstance(expected, NotApplicableError):
        assert [node["props"]["className"] for node in components] == ["inapplicable"]
    elif isinstance(expected, InputError):
        assert texts == [format_error(expected)]
    else:
        assert texts[0] == expected.sentence
        graph_count = sum(node["type"] == "Graph" for node in components)
        assert graph_count == bool(expected.build_figure)


@pytest.mark.real_data
@pytest.mark.parametrize("fixture_name", ["keren", "lung", "spleen"])
def test_pages_match_python_api(request, fixture_name):
    study = request.getfixturevalue(fixture_name)
    app = create_app(ServerSettings(folder=study.directory.parent))
    client = app.server.test_client()
    for page in list_walked_pages(fixture_name):
        path = f"/study/{study.name}/{page.path}"
        outputs = fetch_outputs(client, build_page_body(app, path))
        assert outputs["page-state"]["data"]["pathname"] == path
        assert "Simulated data" not in str(outputs)
        for name in page.panels:
            expected = build_expected_result(study, fixture_name, name)
            assert_card_matches(fetch_outputs(client, build_panel_body(app, name, path)), expected)


def test_pages_list_every_panel_exactly_once():
    assert sorted(name for page in PAGES_BY_PATH.values() for name in page.panels) == sorted(PANELS)
