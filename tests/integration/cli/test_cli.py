"""The commands that read cohorts and write tables, from their arguments to their output."""

import io
import json
import subprocess
import sys

import anndata
import pandas as pd
import pytest
from quick_runs import run_command

from nicheboard.analysis import Progress, attach, simulate, table


def parse_csv(text):
    return pd.read_csv(io.StringIO(text))


def test_run_command_gives_the_same_labels_in_two_fresh_processes(call_cli, tmp_path):
    sizes = "--cells", 400, "--slides", 4, "--markers", 5
    assert "simulated" in call_cli("simulate", *sizes, "--out", tmp_path)[2]
    inputs = tmp_path / "cells.parquet", "--clinical", tmp_path / "clinical.csv"
    settings = "--settings", '{"training": {"steps": 5}, "scan": {"max_k": 8}}'
    tables = []
    for name in ("first", "second"):
        process = run_command("run", *inputs, "--out", tmp_path / name, "--seed", 7, *settings)
        assert (process.returncode, process.stdout) == (0, "")
        assert "Read 400 simulated cells on 4 slides" in process.stderr
        tables.append(call_cli("table", tmp_path / name, "cells")[1])
    assert tables[0] == tables[1]
    assert len(parse_csv(tables[0])) == 400


@pytest.mark.parametrize(
    ("edit_cells", "edit_clinical", "message"),
    [
        (lambda csv: csv.replace(",x,", ",east,"), str, "x position"),
        (lambda csv: csv.rsplit(",", 1)[0] + ",high\n", str, 'the text "high"'),
        (lambda csv: "", str, "cells.csv: the file is empty"),
        (str, lambda csv: "", "clinical.csv: the file is empty"),
        (str, lambda csv: csv.replace("SIM-", "Other-"), "shares no patient"),
    ],
)
def test_run_command_rejects_bad_input_with_one_message_and_no_study(
    call_cli, small_simulation, tmp_path, edit_cells, edit_clinical, message
):
    cells, clinical = tmp_path / "cells.csv", tmp_path / "clinical.csv"
    cells.write_text(edit_cells(small_simulation.cells.to_csv(index=False)))
    clinical.write_text(edit_clinical(small_simulation.clinical.to_csv(index=False)))
    options = "--clinical", clinical, "--out", tmp_path / "study"
    status, stdout, stderr = call_cli("run", cells, *options)
    assert (status, stdout) == (2, "")
    assert stderr.count("Error") == 1
    assert message in stderr.splitlines()[-1]
    assert set(tmp_path.iterdir()) == {cells, clinical}


def test_run_command_names_the_patients_without_a_row_and_continues(
    call_cli, small_simulation, tmp_path
):
    cells, clinical = small_simulation.write_files(tmp_path)
    small_simulation.clinical[2:].to_csv(clinical, index=False)
    options = "--clinical", clinical, "--method", "composition", "--out", tmp_path / "study"
    status, _, stderr = call_cli("run", cells, *options, "--settings", '{"scan": {"max_k": 6}}')
    assert status == 0
    assert "2 of 6 patients in the cell table have no row (SIM-001, SIM-002)" in stderr


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("cells", {"slide", "x", "y", "neighbourhood", "bag"}),
        ("slides", {"slide", "patient", "group"}),
        ("cox", {"term", "hazard_ratio", "ci_low", "ci_high", "p", "n", "events"}),
        ("scan", {"level", "k", "feature", "p", "p_search"}),
    ],
)
def test_table_command_matches_the_python_api(call_cli, study, tmp_path, name, columns):
    options = ["--level", 50, "--unit", "bag", "--k", 6, "--groups", 3, "--covariates", "age, sex"]
    expected = table(study, name, level=50, unit="bag", k=6, groups=3, covariates=["age", "sex"])
    status, stdout, _ = call_cli("table", study.directory, name, *options)
    printed = parse_csv(stdout)
    assert status == 0
    assert columns <= set(printed)
    pd.testing.assert_frame_equal(printed, parse_csv(expected.to_csv(index=False)))
    call_cli("table", study.directory, name, *options, "-o", tmp_path / "table.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "table.parquet"), expected)


def test_table_command_accepts_repeated_conditions_with_commas(call_cli, study):
    options = ["--where", "stage=I,III", "--where", "age>55", "--cuts", "age=60,70", "--by", "age"]
    expected = table(study, "cox", where=["stage=I,III", "age>55"], cuts="age=60,70", by="age")
    _, stdout, stderr = call_cli("table", study.directory, "cox", *options)
    pd.testing.assert_frame_equal(parse_csv(stdout), expected)
    assert "with stage = I,III and age > 55" in stderr


def test_table_command_lists_the_valid_values_of_an_option(call_cli, study):
    status, _, stderr = call_cli("table", study.directory, "cox", "--split", "quartiles")
    assert status == 2
    assert "'tertiles'" in stderr


def test_table_command_names_the_flag_of_an_invalid_option(call_cli, study):
    options = "--features", "markers", "--cell-type", "Neuron"
    status, _, stderr = call_cli("table", study.directory, "volcano", *options)
    assert status == 2
    assert "(Option: --cell-type)" in stderr


def test_cli_and_server_import_heavy_libraries_only_when_needed(study):
    script = (
        "import sys, nicheboard.dashboard.cli\n"
        "assert 'pandas' not in sys.modules\n"
        "import nicheboard.dashboard.server.runner\n"
        "from nicheboard.analysis import panel, run\n"
        "assert panel(sys.argv[1], 'cox', k=14).figure\n"
        "assert 'torch' not in sys.modules\n"
    )
    assert subprocess.run([sys.executable, "-P", "-c", script, study.directory]).returncode == 0


def test_rename_command_saves_a_class_that_excel_reads_as_text(call_cli, study_copy, tmp_path):
    directory, workbook_path = study_copy.directory, tmp_path / "names.xlsx"
    assert call_cli("rename", directory, 1, 2, "--class", "=Tumour", "--k", 4)[0] == 0
    assert call_cli("table", directory, "names", "--k", 4, "-o", workbook_path)[0] == 0
    classes = pd.read_excel(workbook_path)["class"].fillna("")
    assert classes.tolist() == ["=Tumour", "=Tumour", "", ""]


def test_rename_command_requires_a_name_or_a_class(call_cli, study_copy):
    assert "Give --name, --class or both" in call_cli("rename", study_copy.directory, 1)[2]


def test_inspect_command_identifies_its_files_in_any_order(call_cli, small_simulation, tmp_path):
    cells, clinical = small_simulation.write_files(tmp_path)
    status, stdout, _ = call_cli("inspect", clinical, cells, "--json")
    summary = json.loads(stdout)
    assert (status, summary["cells"], summary["slides"], summary["patients"]) == (0, 2_400, 12, 6)
    assert len(summary["markers"]) == 6
    event_count = small_simulation.clinical["os_event"].sum()
    endpoint = {"time": "os_months", "event": "os_event", "events": event_count}
    assert endpoint.items() <= summary["endpoints"][0].items()
    clinical_summary = json.loads(call_cli("inspect", clinical, "--json")[1])
    assert clinical_summary["endpoints"] == summary["endpoints"]
    assert set(tmp_path.iterdir()) == {cells, clinical}


def test_inspect_command_prints_a_summary_and_writes_nothing(call_cli, small_simulation, tmp_path):
    paths = small_simulation.write_files(tmp_path)
    stdout = call_cli("inspect", *paths)[1]
    for expected in ("simulated cells", 'Slide "SIM-', "Transform: arcsinh"):
        assert expected in stdout
    assert set(tmp_path.iterdir()) == set(paths)


def test_attach_command_sets_the_scale(call_cli, study_copy):
    options = "--position-unit", "px", "--pixel-size", 0.25
    assert call_cli("attach", study_copy.directory, *options)[0] == 0
    assert study_copy.imaging.get_micrometres_per_unit("SIM-001A") == 0.25


def test_attach_command_reads_a_newer_workbook(call_cli, study_copy, simulation, tmp_path):
    path = tmp_path / "newer.xlsx"
    simulation.clinical.assign(os_event=simulation.clinical["os_event"] + 1).to_excel(path)
    endpoint = "--time", "os_months", "--event", "os_event", "--event-value", 2
    status, _, stderr = call_cli("attach", study_copy.directory, "--clinical", path, *endpoint)
    assert status == 0
    assert '"os_event" = 2' in stderr


def test_export_command_writes_anndata(call_cli, study, tmp_path):
    assert call_cli("export", study.directory, "-o", tmp_path / "cells.h5ad", "--k", 5)[0] == 0
    assert anndata.read_h5ad(tmp_path / "cells.h5ad").obs["neighbourhood"].nunique() == 5


def test_export_command_rejects_another_extension(call_cli, study, tmp_path):
    assert "ends in .h5ad" in call_cli("export", study.directory, "-o", tmp_path / "cells.csv")[2]


def test_event_value_option_can_be_repeated(call_cli, study_copy, simulation):
    clinical = simulation.clinical
    statuses = clinical["os_event"] * (1 + clinical.index % 2)
    attach(study_copy, clinical.assign(cause=statuses), progress=Progress())
    options = "--time", "os_months", "--event", "cause", "--event-value", 1, "--event-value", 2
    _, stdout, _ = call_cli("table", study_copy.directory, "cox", "--by", "age", *options)
    assert parse_csv(stdout)["events"][0] == clinical["os_event"].sum()
    assert '"cause" = 1, 2' in call_cli("attach", study_copy.directory, *options)[2]


def test_applied_study_outlives_its_source_run(call_cli, small_study, tmp_path):
    directory, [first_run] = small_study.directory, small_study.run_ids
    # A second run makes it possible to delete the first.
    assert call_cli("retrain", directory, "--method", "mean", "--ignore", "CD3,CD20")[0] == 0
    assert len(small_study.read_manifest().markers) == 4

    cohort = simulate(cells=2_400, slides=12, markers=6, seed=6)
    cells, clinical = cohort.write_files(tmp_path / "other")
    options = "--clinical", clinical, "--out", tmp_path / "new", "--run", first_run
    finding = "--finding", "CN 2", "--k", 3
    status, _, stderr = call_cli("apply", directory, cells, *options, *finding)
    assert status == 0
    assert "unlike the training data" in stderr
    assert "and os_months: " in stderr

    assert call_cli("delete", directory, first_run)[0] == 0
    assert len(parse_csv(call_cli("table", tmp_path / "new", "cells")[1])) == 2_400


def test_worker_command_requires_a_broker(call_cli, tmp_path):
    assert "--broker" in call_cli("worker", tmp_path)[2]
