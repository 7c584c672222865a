"""Jobs that Celery workers take from a Redis broker."""

import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from jobs import find_worker_process, submit_retraining, wait_for_status, wait_until
from quick_runs import COMMAND, find_free_port

from nicheboard.analysis import InputError
from nicheboard.analysis.core.progress import RunStage
from nicheboard.analysis.jobs.broker import validate_broker
from nicheboard.analysis.jobs.queue import JobQueue


@contextmanager
def start_process(command, ready_text, stream_name):
    """Yield the process of `command` once it has written `ready_text`, and kill it afterwards."""
    with subprocess.Popen(command, text=True, **{stream_name: subprocess.PIPE}) as process:
        try:
            assert any(ready_text in line for line in getattr(process, stream_name))
            yield process
        finally:
            process.kill()


@pytest.fixture
def broker(tmp_path):
    port = find_free_port()
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", tmp_path]
    with start_process(["redis-server", *options], "Ready to accept", "stdout"):
        yield f"redis://127.0.0.1:{port}/0"


def test_worker_resumes_the_job_of_a_concurrent_worker_that_died(broker, small_study, tmp_path):
    queue = JobQueue(tmp_path, broker)
    command = [*COMMAND, "worker", tmp_path, "--broker", broker]
    # Submitted before any worker exists.
    endless_job = submit_retraining(small_study, broker, endless=True, device="cpu")
    with ExitStack() as stack:
        worker_pids = {
            stack.enter_context(start_process(command, "takes the jobs", "stderr")).pid
            for _ in range(2)
        }
        assert len(queue.list_devices("cpu")) == 2
        job = submit_retraining(small_study, broker, seed=4, device="cpu")
        wait_for_status(job, "running", RunStage.TRAINING)
        process = find_worker_process(job)
        process.suspend()
        assert endless_job.read_state().status == "running"
        assert {find_worker_process(endless_job).ppid(), process.ppid()} == worker_pids

        process.parent().kill()
        process.kill()
        assert wait_for_status(job, "queued").reason == "Its worker stopped."
        wait_until(lambda: len(queue.list_devices("cpu")) == 1)
        endless_job.request_cancellation()
        wait_for_status(endless_job, "cancelled")
        state = wait_for_status(job, "done")
        wait_until(lambda: not find_worker_process(job))
    assert state.attempt_count == 2
    assert RunStage.FINDING_BAGS not in state.stage_seconds  # loaded from its checkpoint
    assert small_study.run_ids[1:] == [state.run_id]


def test_submit_job_rejects_cuda_without_a_gpu_worker(small_study):
    with pytest.raises(InputError, match="No worker with a CUDA device"):
        submit_retraining(small_study, f"redis://127.0.0.1:{find_free_port()}", device="cuda")


def test_validate_broker_names_an_unreachable_host():
    with pytest.raises(InputError, match=r"127\.0\.0\.1 cannot be reached"):
        validate_broker(f"redis://:planted@127.0.0.1:{find_free_port()}/0")


def test_submit_job_fails_on_an_unreachable_broker_without_storing_its_password(small_study):
    job = submit_retraining(small_study, f"redis://:planted@127.0.0.1:{find_free_port()}/0")
    assert "cannot be reached" in wait_for_status(job, "failed").reason
    assert not any(b"planted" in path.read_bytes() for path in job.directory.iterdir())
