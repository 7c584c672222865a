"""Jobs and runs in real processes: queueing, cancellation, failures and resumption."""

import errno
import json
import subprocess
import sys
from unittest.mock import Mock

import pytest
import torch
from jobs import find_worker_process, submit_retraining, wait_for_status, wait_until
from paths import TESTS_DIRECTORY
from study_files import read_file_contents

from nicheboard.analysis import InputError, Progress, retrain, table
from nicheboard.analysis.core.progress import RunStage
from nicheboard.analysis.jobs.job import KILLED_MESSAGE
from nicheboard.analysis.jobs.queue import JobQueue
from nicheboard.analysis.jobs.spec import JobInputFiles, JobSpec
from nicheboard.analysis.models.methods import cellohood
from nicheboard.analysis.pipeline import fit_run
from nicheboard.analysis.storage import run

KILLED_RUNS_SCRIPT = TESTS_DIRECTORY / "support" / "killed_runs.py"


def test_queue_keeps_its_order_through_cancellation_kills_and_resumption(small_study):
    # One scenario, because each worker process takes seconds to import torch.
    queue = JobQueue(small_study.directory.parent)
    endless_job = submit_retraining(small_study, endless=True)
    killed_job, cancelled_job, last_job = (
        submit_retraining(small_study, method="mean", seed=seed) for seed in (1, 2, 3)
    )
    wait_until(lambda: wait_for_status(endless_job, "running", RunStage.TRAINING).losses)
    cancelled_job.request_cancellation()
    wait_for_status(cancelled_job, "cancelled")
    assert [job.read_state().status for job in (killed_job, last_job)] == ["queued", "queued"]

    # A worker process must not outlive its supervisor.
    find_worker_process(endless_job).parent().kill()
    assert wait_for_status(endless_job, "failed").reason == KILLED_MESSAGE
    wait_until(lambda: not find_worker_process(endless_job))

    wait_until(lambda: find_worker_process(killed_job)).kill()
    assert wait_for_status(killed_job, "failed").reason == KILLED_MESSAGE
    wait_for_status(last_job, "running")
    queue.resume_job(killed_job)
    run_ids = [wait_for_status(job, "done").run_id for job in (last_job, killed_job)]
    assert small_study.run_ids[1:] == run_ids
    assert [small_study.read_manifest(run_id).settings.seed for run_id in run_ids] == [3, 1]
    assert torch.cuda.is_available() or killed_job.read_state().device.startswith("CPU")
    assert not killed_job.checkpoint_directory.exists()

    endless_job.delete_files()
    assert list(queue.list_jobs()) == [killed_job, cancelled_job, last_job]


def test_retrain_resumes_from_its_checkpoint_after_a_kill_at_each_stage(small_study, tmp_path):
    original_contents = read_file_contents(small_study.directory)
    command = [sys.executable, KILLED_RUNS_SCRIPT, small_study.directory, tmp_path / "stages"]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    stages_by_attempt = [json.loads(line) for line in output.splitlines()]
    assert len(stages_by_attempt) == 9
    assert stages_by_attempt[4] == [
        RunStage.TRANSFORMING_MARKERS,
        RunStage.FITTING_SMOOTHING,
        RunStage.EMBEDDING,
        RunStage.COMPARING_REPLICATES,
        RunStage.SWEEPING_K,
    ]
    assert stages_by_attempt[6] == [
        RunStage.TRANSFORMING_MARKERS,
        RunStage.GROUPING_SLIDES,
        RunStage.SAVING,
    ]
    assert original_contents.items() <= read_file_contents(small_study.directory).items()

    resumed_id = small_study.run_ids[1]
    uninterrupted_id = retrain(small_study, seed=3, progress=Progress())
    expected_cells = table(small_study, "cells", run=uninterrupted_id)
    assert table(small_study, "cells", run=resumed_id).equals(expected_cells)
    expected_notices = small_study.read_manifest(uninterrupted_id).notices
    assert small_study.read_manifest(resumed_id).notices == expected_notices


def test_job_fails_with_the_message_of_an_input_error(tmp_path):
    files = JobInputFiles(cells=[tmp_path / "missing.csv"])
    spec = JobSpec(title="A job", output_directory=tmp_path / "study", files=files)
    state = wait_for_status(JobQueue(tmp_path).submit_job(spec), "failed")
    assert "missing.csv: there is no such file" in state.reason


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_submit_job_rejects_cuda_without_a_gpu(small_study):
    with pytest.raises(InputError, match="no CUDA device"):
        submit_retraining(small_study, device="cuda")
    assert not JobQueue(small_study.directory.parent).list_jobs()


@pytest.mark.parametrize(
    ("module", "function_name", "side_effect", "message"),
    [
        (cellohood, "fit_replicates", lambda *_: torch.empty(2**55), "machine ran out of memory"),
        (cellohood, "fit_replicates", lambda *_: bytes(2**55), "machine ran out of memory"),
        (fit_run, "run_latent_stage", torch.OutOfMemoryError("CUDA out of memory"), "GPU ran out"),
        (run, "write_summaries", OSError(errno.ENOSPC, ""), "disk is full"),
    ],
    ids=["torch memory", "python memory", "gpu memory", "disk"],
)
def test_retrain_names_the_exhausted_resource_and_leaves_the_study_unchanged(
    small_study, monkeypatch, module, function_name, side_effect, message
):
    original_contents = read_file_contents(small_study.directory)
    monkeypatch.setattr(module, function_name, Mock(side_effect=side_effect))
    with pytest.raises(InputError, match=message):
        retrain(small_study, progress=Progress())
    assert read_file_contents(small_study.directory) == original_contents
