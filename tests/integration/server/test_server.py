"""A server without sign-in: downloads, error responses and same-origin protection."""

import io
import re

import pandas as pd
import pytest
from callback_client import build_panel_body, post_callback

from nicheboard.analysis import table
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.settings import ServerSettings


@pytest.fixture(scope="module")
def app(study, studies_directory):
    return create_app(ServerSettings(folder=studies_directory))


@pytest.fixture
def client(app):
    return app.server.test_client()


def test_comparison_study_is_an_id_and_never_a_path(client, study):
    path = "/study/simulated/table/cross-counts.csv"
    assert client.get(path, query_string={"versus_study": "simulated"}).status_code == 200
    response = client.get(path, query_string={"versus_study": str(study.directory)})
    assert response.status_code == 403
    assert "There is no study" in response.text


def test_internal_error_is_logged_but_not_shown(app, client, monkeypatch, caplog):
    def raise_internal_error(*_):
        raise KeyError("SIM-007")

    monkeypatch.setattr(StudyRequest, "build_panel", raise_internal_error)
    body = build_panel_body(app, "cox", "/study/simulated/survival", "?k=11")
    response = post_callback(client, body)
    assert "your study is unharmed" in response.text
    assert "SIM-007" not in response.text
    assert "SIM-007" in caplog.text


def test_table_download_matches_the_python_api(client, study):
    response = client.get("/study/simulated/table/cox.csv?k=5&by=stage&covariates=age")
    expected = table(study, "cox", by="stage", covariates=["age"])
    pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(response.data)), expected)


@pytest.mark.parametrize(
    ("path", "status"), [("nobody/table/cox.csv", 403), ("simulated/table/cox.csv?k=<b>", 400)]
)
def test_table_download_reports_errors_in_plain_text(client, path, status):
    response = client.get(f"/study/{path}")
    assert (response.status_code, response.mimetype) == (status, "text/plain")


@pytest.mark.parametrize("headers", [{"Host": "other.example"}, {"Origin": "http://other.example"}])
def test_server_refuses_requests_from_other_sites(client, headers):
    path = "/study/simulated/table/slides.csv"
    assert client.get(path).status_code == 200
    assert client.get(path, headers=headers).status_code == 403


def test_index_page_loads_nothing_from_another_host(client):
    response = client.get("/")
    sources = re.findall(r'(?:src|href)="([^"]+)"', response.text)
    assert response.headers["Content-Security-Policy"].startswith("default-src 'self'")
    assert "/assets/style.css" in response.text
    assert len(sources) > 5
    for source in sources:
        assert re.match(r"/[^/]", source)
        assert client.get(source).status_code == 200
