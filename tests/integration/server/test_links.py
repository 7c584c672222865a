"""Read-only links and saved views on a team server, through the Flask client."""

import re
import shutil

import pytest
from callback_client import (
    add_member,
    build_callback_body,
    build_page_body,
    click_link_buttons,
    create_link,
    post_callback,
    sign_in,
)
from disclosure import identify_patients_from_counts, identify_patients_from_curves, parse_panels
from planted_ids import ID_PATTERN, NAME, SLIDE

from nicheboard.analysis import Progress, Study, attach, save_view
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.services.study_service import open_team
from nicheboard.dashboard.settings import ServerSettings

STUDY_URL = "/study/trial"
START_URL = f"{STUDY_URL}/overview?k=4"


class TeamServer:
    """A team server with a copy of one study, and a client of its owner."""

    def __init__(self, study, directory):
        self.study = Study(shutil.copytree(study.directory, directory / "studies" / "trial"))
        add_member(self.study, "owner", "owner")
        self.app = create_app(ServerSettings(folder=self.study.directory.parent, sign_in=True))
        self.owner = self.app.server.test_client()
        self.guest = self.app.server.test_client()
        sign_in(self.owner, "owner")

    def click_buttons(self, selected, **options):
        panels = ["cohort", "traits", "composition"]
        return click_link_buttons(self.app, self.owner, START_URL, panels, selected, **options)

    def create_link_secret(self, selected, **options):
        _, response = self.click_buttons(selected, **options)
        return re.search(r"(?:/|\\u002f)link(?:/|\\u002f)([\w-]+)", response.text)[1]

    def open_link(self, secret):
        return self.guest.get(f"/link/{secret}", follow_redirects=True)


@pytest.fixture
def server(planted_study, tmp_path):
    return TeamServer(planted_study, tmp_path)


def test_default_link_discloses_no_patient(disclosure_study, tmp_path):
    server = TeamServer(disclosure_study, tmp_path)
    secret = server.create_link_secret(["page", *(view.id for view in server.study.views)])
    document = server.open_link(secret).text
    assert len(parse_panels(document, "kaplan-meier")) == 3
    assert not identify_patients_from_curves(document, server.study)
    assert not identify_patients_from_counts(document, server.study)


def test_link_shows_only_the_selected_views_without_ids(server):
    document = server.open_link(
        server.create_link_secret(["page", server.study.get_view("Older").id])
    ).text
    panels = re.findall(r'data-panel="([\w-]+)"', document)
    assert panels == ["cohort", "traits", "composition", "kaplan-meier", "cox"]
    assert NAME in document
    assert "See [id " in document
    assert not ID_PATTERN.findall(document.partition("</main>")[0])


def test_link_shows_what_was_previewed(server):
    preview, _ = server.click_buttons(["page"])
    previewed = server.owner.get(preview["link-preview"]["href"])
    assert "Content-Disposition" not in previewed.headers
    secret = server.create_link_secret(["page"], digest=preview["link-digest"]["data"])
    assert server.open_link(secret).text == previewed.text


def test_link_is_refused_for_views_other_than_those_previewed(server):
    preview, _ = server.click_buttons(["page"])
    selected = ["page", server.study.get_view("Older").id]
    _, response = server.click_buttons(selected, digest=preview["link-digest"]["data"])
    assert "Press Preview again" in response.text


def test_link_does_not_change_with_the_study(server):
    before = server.open_link(secret := server.create_link_secret(["page"])).text
    save_view(server.study, "Later", ["kaplan-meier"], by="sex")
    changed = server.study.clinical.patients.reset_index().assign(age=50)
    attach(server.study, changed, progress=Progress())
    server.study.delete_run(server.study.run_ids[-1])
    assert server.open_link(secret).text == before


def test_link_with_possible_ids_needs_the_owners_confirmation(server):
    view_id = save_view(server.study, "Odd", ["cohort"], "Like patients 40-42.").id
    preview, response = server.click_buttons([view_id])
    assert "40, 42 in" in str(preview["link-possible-ids"])
    assert "may be ids" in response.text
    secret = server.create_link_secret([view_id], ids_checked=True)
    assert "Like patients 40-42." in server.open_link(secret).text


def test_snapshot_opens_only_with_its_own_unrevoked_secret(server):
    path = server.open_link(server.create_link_secret(["page"])).request.path
    other_guest = server.app.server.test_client()
    other_guest.get(f"/link/{server.create_link_secret(['page'])}")
    assert other_guest.get(path).location == "/sign-in"
    team = open_team(server.study.directory)
    link = team.links.list_study_links(create_link(server.study)[0].study)[-1]
    team.links.revoke_link(link.study, link.id)
    assert server.guest.get(path).location == "/sign-in"
    assert team.links.read_document(link) is None


def test_link_with_patients_gives_read_only_access_to_the_study(server):
    server.open_link(server.create_link_secret([], digest="", patients=True))
    assert SLIDE in server.guest.get(f"{STUDY_URL}/table/slides.csv").text
    assert server.guest.get(f"{STUDY_URL}/archive.zip").status_code == 403
    page = post_callback(server.guest, build_page_body(server.app, f"{STUDY_URL}/names")).text
    assert "Names and classes" in page
    assert '"entry"' not in page


def test_link_command_shows_the_named_views(server, call_cli):
    status, output, _ = call_cli("link", server.study.directory, "--views", "Older")
    document = server.open_link(output.strip().rpartition("/")[2]).text
    assert (status, re.findall(r'data-panel="([\w-]+)"', document)) == (0, ["kaplan-meier", "cox"])


def test_report_form_offers_no_download_until_possible_ids_are_confirmed(server):
    values = [("report-title", "Patient 12"), ("report-panels", ["cohort"]), ("report-views", [])]
    values += [
        ("report-patient-panels", []),
        ("page-state", {"pathname": f"{STUDY_URL}/report", "search": ""}),
    ]
    for confirmation, is_offered in (([], False), ([("report-ids-checked", True)], True)):
        body = build_callback_body(server.app, "reports.prepare_report", [*confirmation, *values])
        text = post_callback(server.owner, body).text
        assert ("12 in" in text, "report.html" in text) == (True, is_offered)


def test_page_shows_and_reports_the_note_of_the_view_that_was_opened(server):
    save_view(server.study, "First", ["kaplan-meier", "cox"], "The first note", k=3)
    second = save_view(server.study, "Second", ["kaplan-meier", "cox"], "The second note", k=3)
    path, _, search = server.owner.get(f"{STUDY_URL}/views/{second.id}").location.partition("?")
    page = post_callback(server.owner, build_page_body(server.app, path, f"?{search}")).json
    report_link = re.findall(r"'href': '([^']*report\.html[^']*views=[^']*)'", str(page))[0]
    for text in (str(page), server.owner.get(report_link).text):
        assert ("The first note" in text, "The second note" in text) == (False, True)


def test_delete_button_during_a_redraw_deletes_only_its_own_view(server):
    first, second, *_ = server.study.views
    buttons = [
        ({"view": view.id, "view-part": "delete"}, click_count)
        for view, click_count in ((first, None), (second, 1))
    ]
    body = build_callback_body(
        server.app, "saved_views.delete_view", [*buttons, ("views-of", START_URL)]
    )
    body["changedPropIds"].append(body["changedPropIds"][0].replace(first.id, second.id))
    post_callback(server.owner, body)
    remaining_ids = [view.id for view in Study(server.study.directory).views]
    assert (first.id in remaining_ids, second.id in remaining_ids) == (True, False)
