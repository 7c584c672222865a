"""The team database of the first release keeps its accounts, links and audit log."""

import json
import re

import pytest
from callback_client import get_study_key, sign_in
from stored_studies import RELEASED_DIRECTORY, copy_stored_studies

from nicheboard.analysis import Study
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.services.study_service import open_team
from nicheboard.dashboard.settings import ServerSettings

LINK_SECRETS = json.loads((RELEASED_DIRECTORY / "link-secrets.json").read_bytes())


@pytest.fixture
def studies_directory(tmp_path):
    return copy_stored_studies(tmp_path)


@pytest.fixture
def client(studies_directory):
    return create_app(ServerSettings(folder=studies_directory, sign_in=True)).server.test_client()


@pytest.mark.parametrize(("account", "status"), [("owner", 200), ("editor", 403), ("viewer", 403)])
def test_stored_accounts_keep_their_passwords_and_roles(client, account, status):
    sign_in(client, account)
    assert client.get("/study/cellohood/table/cells.csv").status_code == 200
    assert client.get("/study/cellohood/archive.zip").status_code == status


def test_stored_link_with_patients_opens_its_view(client):
    assert "slide=SIM-003A" in client.get(f"/link/{LINK_SECRETS['patients']}").location
    assert client.get("/study/cellohood/table/cells.csv").status_code == 200


def test_stored_revoked_link_stays_revoked(client):
    assert client.get(f"/link/{LINK_SECRETS['revoked']}").status_code == 410


def test_stored_log_keeps_its_entries(studies_directory):
    study_key = get_study_key(Study(studies_directory / "cellohood"))
    log = open_team(studies_directory).audit_log.read_table(study_key)
    assert log["detail"].str.startswith("revoked link").tolist() == [True]


def test_stored_link_without_patients_narrows_to_its_starting_view(client):
    document = client.get(f"/link/{LINK_SECRETS['summaries']}", follow_redirects=True).text
    assert re.findall(r'data-panel="([\w-]+)"', document) == ["kaplan-meier", "cox", "subgroups"]
    assert "with age &gt; 55" in document
    assert client.get("/study/cellohood/table/cox.csv").status_code == 302
