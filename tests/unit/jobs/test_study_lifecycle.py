"""Renaming and deleting a study, with the jobs, drafts and other studies that refer to it."""

import io
import shutil
import sys

import pytest
from quick_runs import run_quickly
from stored_studies import copy_stored_studies
from study_files import FIRST_RUN, create_job, list_mapped_files, simulate_full_disk, truncate_file

from nicheboard.analysis import (
    InputError,
    Progress,
    Study,
    apply,
    delete_study,
    rename_study,
    retrain,
    save_view,
    table,
)
from nicheboard.analysis.config.run_options import FindingOptions, TransferOptions
from nicheboard.analysis.core.progress import RunStage
from nicheboard.analysis.jobs.draft_options import AppliedRun
from nicheboard.analysis.jobs.drafts import (
    DRAFTS_DIRECTORY_NAME,
    Draft,
    UploadChunk,
    generate_draft_token,
)
from nicheboard.analysis.jobs.job import Job, list_jobs
from nicheboard.analysis.jobs.scratch import ScratchCache
from nicheboard.analysis.jobs.spec import JobInputFiles, TransferSpec
from nicheboard.analysis.jobs.state import JobState

OPERATIONS = [
    lambda study: delete_study(study, confirm=study.name),
    lambda study: rename_study(study, "renamed"),
]
FAILED_STATE = JobState(status="failed")


@pytest.fixture
def root(tmp_path):
    directory = copy_stored_studies(tmp_path)
    shutil.rmtree(directory / ".team")
    return directory


@pytest.fixture
def study(root):
    return Study(root / "cellohood")


def create_upload(root, **options):
    draft = Draft.from_token(root / DRAFTS_DIRECTORY_NAME, generate_draft_token())
    draft.write_chunk(
        "clinical", UploadChunk(name="a.csv", offset=0, size=1, left=1), io.BytesIO(b"x")
    )
    draft.update_options(lambda stored: stored.model_copy(update=options))
    return draft


def create_applying_job(study, state):
    frozen = TransferSpec(
        study=study.directory, transfer=TransferOptions(), finding=FindingOptions()
    )
    root = study.directory.parent
    return create_job(
        root, state, output_directory=root / "new", files=JobInputFiles(cells=()), frozen=frozen
    )


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_delete_study_leaves_only_the_other_studies(root, study):
    delete_study(study, confirm="cellohood")
    assert list_names(root) == ["applied", "celllens"]
    assert len(table(root / "applied", "validation")) > 0


def test_delete_study_requires_its_name(study):
    with pytest.raises(InputError, match="Nothing was deleted"):
        delete_study(study, confirm="celllens")
    assert study.run_ids


def test_delete_study_removes_its_jobs_and_uploads_only(root, study):
    job_upload, clinical_upload = create_upload(root), create_upload(root, study_id="cellohood")
    other_upload = create_upload(root, study_id="celllens")
    files = JobInputFiles(cells=(), draft=job_upload.directory)
    create_job(root, FAILED_STATE, output_directory=study.directory, uid=study.uid, files=files)
    other_job = create_job(
        root, FAILED_STATE, output_directory=study.directory, uid="of someone else's failed attempt"
    )
    delete_study(study, confirm="cellohood")
    assert list(list_jobs(root)) == [other_job]
    assert not clinical_upload.directory.exists()
    assert list_names(root / DRAFTS_DIRECTORY_NAME) == [other_upload.directory.name]


def test_delete_study_clears_the_panel_cache(root, study):
    cache = ScratchCache(root)
    cache.get_or_compute("panel", lambda: "patient data")
    delete_study(study, confirm="cellohood")
    assert cache.get_or_compute("panel", lambda: "recomputed") == "recomputed"


@pytest.mark.skipif(sys.platform != "linux", reason="needs a list of the process's mappings")
def test_delete_study_unmaps_its_files(root, study):
    for name in ("scan", "latent-map", "marker-quality", "volcano"):
        table(study, name, run=FIRST_RUN)
    assert list_mapped_files(root)
    delete_study(study, confirm="cellohood")
    assert list_mapped_files(root) == []


def test_delete_study_works_on_a_full_disk(root, study):
    with simulate_full_disk():
        delete_study(study, confirm="cellohood")
    assert list_names(root) == ["applied", "celllens"]


def test_delete_study_accepts_a_damaged_study(root):
    truncate_file(root / "cellohood" / "study.json")
    (root / "cellohood" / "cohort" / "names.json").unlink()
    delete_study(root / "cellohood", confirm="cellohood")
    assert list_names(root) == ["applied", "celllens"]


def test_delete_study_rejects_another_programs_directory(tmp_path):
    (tmp_path / "study.json").write_text("{}")
    with pytest.raises(InputError, match="not a study"):
        delete_study(tmp_path, confirm=tmp_path.name)
    assert list_names(tmp_path) == ["study.json"]


def test_delete_study_removes_a_symbolic_link_and_its_target(root, tmp_path):
    (root / "linked").symlink_to((root / "cellohood").rename(tmp_path / "elsewhere"))
    delete_study(root / "linked", confirm="linked")
    assert (list_names(tmp_path), list_names(root)) == (["studies"], ["applied", "celllens"])


@pytest.mark.parametrize("operation", OPERATIONS)
def test_save_clinical_does_not_recreate_a_deleted_or_renamed_study(study, operation):
    clinical = study.clinical
    operation(study)
    with pytest.raises(InputError, match="deleted or renamed"):
        study.save_clinical(clinical)
    assert not study.directory.exists()


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("use", ["trains", "applies", "trains in a server of one study"])
def test_active_job_blocks_deletion_and_renaming(root, study, operation, use):
    queued_state = JobState(brokered=True)
    if use == "applies":
        create_applying_job(study, queued_state)
    else:
        create_job(
            root if use == "trains" else study.directory,
            queued_state,
            output_directory=study.directory,
        )
    with pytest.raises(InputError, match="queued or running job"):
        operation(study)
    assert study.run_ids


@pytest.mark.parametrize(
    "train",
    [
        lambda study, cells, **options: run_quickly(
            cells, study.directory, method="mean", **options
        ),
        lambda study, cells, **options: retrain(study, method="mean", **options),
        lambda study, cells, **options: apply(
            study, cells, study.directory.parent / "new", **options
        ),
    ],
)
def test_run_outside_the_queue_blocks_deletion_and_renaming(small_study, small_simulation, train):
    errors = []

    class OperationAttempts(Progress):
        def update(self, stage, done, total):
            for operation in OPERATIONS if stage is RunStage.SAVING else ():
                with pytest.raises(InputError, match="A run is using") as raised:
                    operation(small_study)
                errors.append(raised.value)

    train(small_study, small_simulation.cells, progress=OperationAttempts())
    assert len(errors) == len(OPERATIONS)


def test_rename_study_keeps_its_results(root, study):
    expected = table(study, "names", run=FIRST_RUN, k=5)
    renamed = rename_study(study, "trial 2")
    assert (renamed.uid, list_names(root)) == (study.uid, ["applied", "celllens", "trial 2"])
    assert table(renamed, "names", run=FIRST_RUN, k=5).equals(expected)


@pytest.mark.parametrize("name", ["", "celllens", "../outside", ".hidden", "a/b", "new"])
def test_rename_study_rejects_an_invalid_or_taken_name(root, study, name):
    create_job(
        root, JobState(brokered=True), output_directory=root / "new", files=JobInputFiles(cells=())
    )
    with pytest.raises(InputError, match="name"):
        rename_study(study, name)
    assert study.run_ids


@pytest.mark.parametrize("by_path", [False, True])
def test_rename_study_updates_another_studys_saved_view(root, study, by_path):
    copy = shutil.copytree(study.directory, root / "copy")
    versus_study = study.directory if by_path else "cellohood"
    save_view(copy, "Both", ["cross-counts"], versus_study=versus_study)
    rename_study(study, "renamed")
    selection = Study(copy).get_view("Both").selection
    assert len(table(copy, "cross-counts", **selection.model_dump(exclude_none=True))) > 0


def test_rename_study_updates_the_origin_of_an_applied_run(root, study):
    expected = Study(root / "applied").read_manifest().model_dump()
    expected["origin"]["study"] = "renamed"
    rename_study(study, "renamed")
    assert Study(root / "applied").read_run().manifest.model_dump() == expected


def test_rename_study_ignores_an_origin_in_an_unrelated_study_of_that_name(root, study):
    delete_study(study, confirm="cellohood")
    rename_study(rename_study(root / "celllens", "cellohood"), "renamed")
    assert Study(root / "applied").read_manifest().origin.study == "cellohood"


def test_rename_study_updates_failed_jobs(root, study):
    training_job = create_job(root, FAILED_STATE, output_directory=study.directory, uid=study.uid)
    applying_job = create_applying_job(study, FAILED_STATE)
    renamed = rename_study(study, "renamed")
    assert Job(training_job.directory).spec.output_directory == renamed.directory
    assert Job(applying_job.directory).spec.frozen.study == renamed.directory


def test_rename_study_updates_uploads(root, study):
    applied_run = AppliedRun(study_id="cellohood", run=None, finding=FindingOptions())
    draft = create_upload(root, study_id="cellohood", applied_run=applied_run)
    rename_study(study, "renamed")
    assert draft.options.study_id == draft.options.applied_run.study_id == "renamed"
