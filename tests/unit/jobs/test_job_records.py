"""A job's spec, state and time estimate, and the selection of its device."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from study_files import create_job

from nicheboard.analysis.core.progress import RunStage
from nicheboard.analysis.jobs.devices import ComputeDevice, Machine
from nicheboard.analysis.jobs.estimates import estimate_remaining_seconds, format_duration
from nicheboard.analysis.jobs.job import JOBS_DIRECTORY_NAME, Job
from nicheboard.analysis.jobs.spec import JobInputFiles, JobSpec
from nicheboard.analysis.jobs.state import JobEvent, JobState

CPU = ComputeDevice(name="CPU", key="cpu")
GPU = ComputeDevice(name="GPU", key="gpu", gpu="0")


@pytest.mark.parametrize(
    ("gpus", "device_name", "expected"),
    [
        ([GPU], "auto", (GPU,)),
        ([GPU], "cpu", (CPU,)),
        ([GPU], "cuda", (GPU,)),
        ([], "auto", (CPU,)),
        ([], "cpu", (CPU,)),
        ([], "cuda", ()),
    ],
)
def test_select_devices_prefers_a_gpu_for_auto(gpus, device_name, expected):
    assert Machine(cpu=CPU, gpus=gpus).select_devices(device_name) == expected


def test_job_spec_paths_follow_a_root_that_is_mounted_elsewhere(tmp_path):
    root, external_path = tmp_path / "root", tmp_path / "data.csv"
    files = JobInputFiles(cells=[root / "cells.csv", external_path])
    job = create_job(root, JobState(), output_directory=root / "study", files=files)
    new_root = root.rename(tmp_path / "mount")
    spec = Job(new_root / JOBS_DIRECTORY_NAME / job.id).spec
    assert spec.output_directory == new_root / "study"
    assert spec.files.cells == (new_root / "cells.csv", external_path)


def test_job_spec_reads_the_released_keys(tmp_path):
    stored = {"title": "A job", "out": "study", "plan": {"raw": True}, "expected": {"Saving": 1}}
    spec = JobSpec.model_validate_json(json.dumps(stored), context=tmp_path)
    assert spec.output_directory == tmp_path / "study"
    assert spec.plan.has_raw_intensities


def test_job_state_round_trips_the_released_keys_and_stage_values():
    stored = {"stage": "Scanning k", "seconds": {"Fitting the smoothing": 2.0}}
    stored |= {"starts": 1, "share": 0.5, "run": "id"}
    state = JobState.model_validate_json(json.dumps(stored))
    assert state.stage is RunStage.SWEEPING_K
    assert json.loads(state.model_dump_json(exclude_defaults=True)) == stored


@given(st.lists(st.integers(1, 10), min_size=1, max_size=400))
def test_apply_event_bounds_the_loss_curve_and_keeps_its_last_step(step_counts):
    state = JobState(stage=RunStage.TRAINING)
    for step_count in step_counts:
        state = state.apply_event(JobEvent(losses=[0.5] * step_count), 0)
        state = state.apply_event(JobEvent(stage=RunStage.TRAINING), 0)
    steps = [step for step, _ in state.losses]
    assert steps == sorted(set(steps))
    assert len(steps) <= 257  # 256 bins, and the last step in its own
    assert steps[-1] == sum(step_counts)


@pytest.mark.parametrize(
    ("status", "progress", "expected"),
    [("running", 0.25, 21), ("running", 0.01, None), ("running", 1, None), ("queued", 0.25, None)],
)
def test_estimate_remaining_seconds_extrapolates_the_current_stage(status, progress, expected):
    stage_seconds = {RunStage.READING: 100, RunStage.TRAINING: 7}
    state = JobState(
        status=status, stage=RunStage.TRAINING, progress=progress, stage_seconds=stage_seconds
    )
    assert estimate_remaining_seconds(state) == expected


def test_estimate_remaining_seconds_covers_the_start_of_a_long_stage():
    state = JobState(
        status="running",
        stage=RunStage.TRAINING,
        progress=0.001,
        stage_seconds={RunStage.TRAINING: 10},
    )
    assert estimate_remaining_seconds(state) == pytest.approx(9_990)


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [(1, "5 seconds"), (42, "40 seconds"), (170, "3 minutes"), (9_000, "2.5 hours")],
)
def test_format_duration_rounds_the_estimate(seconds, expected):
    assert format_duration(seconds) == expected
