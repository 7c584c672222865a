"""The controls and the summary of the New study page, through its callbacks."""

import io

import pandas as pd
import pytest
from new_study_client import NewStudyPage

from nicheboard.analysis import Study
from nicheboard.analysis.jobs.queue import JobQueue

SLIDES = ["S1", "S2", "S3", "S4"]
PATIENTS = ["P1", "P1", "P2", "P2"]
SHEET = pd.DataFrame({"slide": SLIDES, "patient": PATIENTS, "stain": ["a", "b", "a", "b"]})


@pytest.fixture
def empty_page(tmp_path, monkeypatch):
    monkeypatch.setattr(JobQueue, "_dispatch_job", lambda *_: None)  # jobs stay queued
    return NewStudyPage(tmp_path)


@pytest.fixture
def page(empty_page, cells):
    """A page with four slides without a patient column. `scanner` is constant on each slide."""
    names = dict(zip(cells["slide"].unique(), SLIDES, strict=False))
    table = cells[cells["slide"].isin(names)].drop(columns="patient")
    table["slide"] = table["slide"].astype(str).map(names)
    table["scanner"] = table["slide"].isin(SLIDES[:2]).map({True: "old", False: "new"})
    table["zone"] = table["x"].gt(table["x"].median()).map({True: "inner", False: "outer"})
    empty_page.upload_table(table, "cells")
    return empty_page


def upload_workbook(page, **sheets):
    with pd.ExcelWriter(file := io.BytesIO()) as workbook:
        for name, table in sheets.items():
            table.to_excel(workbook, sheet_name=name, index=False)
    page.upload_file(file.getvalue(), "slides.xlsx", "slides")
    page.refresh_review()


def start_job(page, **unsent_values):
    page.click_button("submit-draft", **unsent_values)
    (job,) = page.queue.list_jobs()
    return job.spec


def test_form_requires_a_choice_between_two_slide_sheets(page):
    upload_workbook(page, Draft=SHEET.assign(patient=PATIENTS[::-1]), Final=SHEET)
    assert not page.is_ready
    assert '"Sheet that lists the slides"' in page.get_visible_text("review")
    assert "under Patients" in page.get_visible_text("submit-hint")
    page.click_button("submit-draft")
    assert not page.queue.list_jobs()
    page.set_choice("sheet_name", "Final")
    assert page.get_slide_rows() == SHEET[["slide", "patient"]].to_numpy().tolist()
    assert start_job(page).files.columns.sheet_name == "Final"


def test_sheet_control_resets_the_columns_of_the_previous_sheet(page):
    upload_workbook(page, Draft=SHEET.rename(columns={"patient": "donor no"}), Final=SHEET)
    page.set_choice("sheet_name", "Draft")
    page.set_choice("sheet_patient", "donor no")
    page.set_choice("sheet_name", "Final")
    assert (page.is_ready, page.values["sheet_patient"]) == (True, "patient")


def test_remove_button_resets_the_sheet_of_a_workbook(page):
    upload_workbook(page, Draft=SHEET, Final=SHEET)
    page.set_choice("sheet_name", "Final")
    page.remove_file("slides", "slides.xlsx")
    page.refresh_review()
    assert page.is_ready


def test_summary_warns_that_each_slide_is_a_patient(page):
    assert "Each slide is a patient" in page.get_visible_text("summary")
    assert page.get_slide_rows() == [[slide, slide] for slide in SLIDES]


def test_summary_lists_slides_missing_from_the_sheet_first(page):
    page.upload_table(SHEET[:3], "slides")
    text = page.get_visible_text("summary")
    assert "1 slide missing from the slide sheet S4. Each of them counts as a patient" in text
    assert page.get_slide_rows()[:2] == [["S4", "S4", "Not in the slide sheet"], ["S1", "P1", ""]]


def test_event_value_control_accepts_several_values(page):
    clinical = pd.DataFrame({"patient": SLIDES, "os_months": [5, 6, 7, 8], "status": [0, 1, 2, 2]})
    page.upload_table(clinical, "clinical")
    page.set_choice("time", "os_months")
    page.set_choice("event", "status")
    assert page.get_options("event_value") == ["0", "1", "2"]
    page.set_choice("event_value", ["1", "2"])
    assert "3 events in 4 patients" in page.get_visible_text("review")
    assert start_job(page).files.columns.event_value == ("1", "2")


def test_coding_question_names_only_controls_on_the_page(page):
    clinical = pd.DataFrame({"patient": SLIDES, "os_months": [5, 6, 7, 8], "status": [1, 2, 2, 1]})
    page.upload_table(clinical, "clinical")
    page.set_choice("event", "status")
    assert "codings" not in page.values
    assert '(Option: "Values that mark an event")' in page.get_visible_text("review")


def test_unresolved_endpoint_names_a_control_instead_of_python_keywords(page):
    clinical = pd.DataFrame({"patient": SLIDES, "os_months": [5, 6, 7, 8], "status": [1, 2, 2, 1]})
    page.upload_table(clinical, "clinical")
    assert '(Option: "Values that mark an event")' in page.get_visible_text("review")
    assert "See the option" not in str(page.outputs["review"])  # includes the collapsed notes


def test_codings_control_accepts_several_values(small_study, small_simulation):
    page = NewStudyPage(small_study.directory.parent, small_study.name)
    page.upload_table(small_simulation.clinical.assign(os_event=[0, 1, 2, 2, 0, 1]), "clinical")
    page.set_choice("codings", ["os_event=1", "os_event=2"])
    page.click_button("submit-draft")
    (outcome,) = Study(small_study.directory).clinical.outcomes.values()
    assert "4 events in 6 patients" in outcome.event_count_text


@pytest.mark.parametrize(
    ("column", "labels"),
    [("stain", ["a", "b", "a", "b"]), ("scanner", ["old", "old", "new", "new"])],
    ids=["slide sheet", "cells"],
)
def test_batch_control_sets_the_batch_of_the_job(page, column, labels):
    page.upload_table(SHEET, "slides")
    assert column in page.get_options("batch")
    page.set_choice("batch", column)
    assert [row[2] for row in page.get_slide_rows()] == labels
    assert start_job(page).plan.settings.batch == column


@pytest.mark.parametrize(
    ("column", "error"),
    [("stain", "is missing for the slides S4"), ("zone", "one value on each slide")],
)
def test_batch_control_blocks_the_job_for_an_invalid_column(page, column, error):
    page.upload_table(SHEET[:3], "slides")
    page.set_choice("batch", column)
    assert not page.is_ready
    assert error in page.get_visible_text("review")
    assert error in page.click_button("submit-draft").text
    assert not page.queue.list_jobs()


def test_batch_control_reports_the_column_of_a_removed_sheet(page):
    page.upload_table(SHEET, "slides")
    page.set_choice("batch", "stain")
    page.remove_file("slides", "slides.csv")
    page.refresh_review()
    assert (page.is_ready, page.values["batch"]) == (False, "stain")


def test_start_applies_a_choice_whose_request_has_not_arrived(page):
    assert start_job(page, batch="scanner").plan.settings.batch == "scanner"


def test_form_saves_a_value_that_is_reverted_before_the_redraw(page):
    for method in ("celllens", "cellohood"):
        page.set_choice("method", method, is_redrawn=False)
    assert page.draft.options.method == "cellohood"


def test_remove_deletes_one_file_of_an_uploaded_directory(empty_page):
    for name in ("run/a.csv", "run/b.csv", "other/c.csv"):
        empty_page.upload_file(b"data", name)
    for name in ("run/a.csv", "other/c.csv"):
        empty_page.remove_file("cells", name)
    assert list(empty_page.list_buttons("cells")) == ["Remove run/b.csv"]
    assert [path.name for path in empty_page.draft.list_sources("cells")] == ["run"]


def test_remove_deletes_an_entire_zarr_store(empty_page):
    for name in ("cells.zarr/zarr.json", "cells.zarr/obs/0", "a.csv"):
        empty_page.upload_file(b"data", name)
    empty_page.remove_file("cells", "cells.zarr")
    assert empty_page.read_files() == {"a.csv": b"data"}


def test_remove_keeps_a_file_of_the_data_directory(empty_page, tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("a.csv", "b.csv"):
        (tmp_path / "data" / name).write_bytes(b"data")
        empty_page.select_path("cells", name)
    empty_page.remove_file("cells", "a.csv")
    assert list(empty_page.read_files()) == ["b.csv"]
    assert (tmp_path / "data" / "a.csv").exists()


def test_remove_succeeds_despite_an_invalid_control_value(page):
    page.values["pixel_size"] = None
    (button_id,) = page.list_buttons("cells").values()
    page.click_button(button_id, callback="new_study.update_draft", pixel_size=-1)
    assert page.read_files() == {}


def test_remove_keeps_the_choices_while_a_file_remains(page):
    page.set_choice("ignore", ["CD20"])
    page.upload_file(b"data", "wrong.csv")
    page.remove_file("cells", "wrong.csv")
    assert page.draft.options.columns.ignore == ("CD20",)


def test_review_names_columns_that_disagree_within_a_patient(page):
    rows = pd.DataFrame({"patient": SLIDES * 2, "sex": list("fmfm") * 2, "drug": list("aaaabbbb")})
    page.upload_table(rows, "clinical")
    assert "left out, as a patient's rows disagree drug." in page.get_visible_text("review")


def test_review_omits_person_names_from_an_id_error(page):
    names = ["Maria Lopez", "John Smith", "Chen Wei", "Amara Obi"]
    page.upload_table(pd.DataFrame({"patient": names, "age": [50, 60, 70, 80]}), "clinical")
    assert "shares no patient with the cells" in page.get_visible_text("review")
    assert not any(name in str(page.outputs) for name in names)


@pytest.mark.parametrize(
    ("slot", "name"),
    [
        ("cells", "run.tar.gz"),
        *(("clinical", f"a.{extension}") for extension in ("sav", "dta", "sas7bdat")),
    ],
)
def test_upload_accepts_archives_and_statistical_files(empty_page, slot, name):
    assert empty_page.upload_file(b"data", name, slot).status_code == 204
