"""The Start button submits a job within its request; the background callback only follows it."""

import time
from concurrent.futures import ThreadPoolExecutor

import multiprocess
import pytest
from callback_client import add_member, build_callback_body, create_client, post_callback
from jobs import wait_until

from nicheboard.analysis.jobs.queue import JobQueue
from nicheboard.dashboard.auth.middleware import CALLBACK_ROUTE
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.settings import ServerSettings


@pytest.fixture
def queue(small_study, monkeypatch):
    monkeypatch.setattr(JobQueue, "_dispatch_job", lambda *_: None)  # jobs stay queued
    return JobQueue(small_study.directory.parent)


@pytest.fixture
def app(queue, small_study):
    return create_app(ServerSettings(folder=small_study.directory.parent))


@pytest.fixture
def spawn_start_method():
    """Start child processes by spawning, as Windows does."""
    previous_method = multiprocess.get_start_method()
    multiprocess.set_start_method("spawn", force=True)
    yield
    multiprocess.set_start_method(previous_method, force=True)
    for process in multiprocess.active_children():
        process.kill()


def click_start(app, study, seed=1, client=None):
    values = [
        ("train", 1),
        ({"setting": "seed", "widget": "number"}, seed),
        ("train-from", {"study": study.name, "run": study.run_ids[0]}),
    ]
    return post_callback(
        client or app.server.test_client(),
        build_callback_body(app, "retrain_form.preview_or_submit", values),
    )


def send_poll(app, request, progress=None, final_report=None):
    """Call `poll_jobs`, and return the components that it updates besides its outputs."""
    stores = [("jobs-follow", request), ("jobs-progress", progress), ("jobs-report", final_report)]
    body = build_callback_body(app, "job_progress.poll_jobs", [("jobs-tick", 1), *stores])
    return post_callback(app.server.test_client(), body).json.get("sideUpdate", {})


def build_follow_request(age_seconds):
    return {"study": None, "token": "token", "at": time.time() - age_seconds}


def test_start_button_submits_before_it_responds(app, queue, small_study):
    click_start(app, small_study, seed=7)
    assert [job.spec.plan.settings.seed for job in queue.list_jobs()] == [7]


def test_start_button_clicked_twice_concurrently_submits_one_job(app, queue, small_study):
    with ThreadPoolExecutor(2) as pool:
        responses = list(pool.map(lambda _: click_start(app, small_study), range(2)))
    assert len(queue.list_jobs()) == 1
    assert all("jobs-changed" in response.json["sideUpdate"] for response in responses)


def test_start_button_with_other_settings_submits_another_job(app, queue, small_study):
    for seed in (1, 2):
        click_start(app, small_study, seed)
    assert len(queue.list_jobs()) == 2


def test_start_button_after_cancel_submits_the_same_job_again(app, queue, small_study):
    click_start(app, small_study)
    next(iter(queue.list_jobs())).request_cancellation()
    click_start(app, small_study)
    assert [state.status for state in queue.list_jobs().values()] == ["cancelled", "queued"]


def test_start_button_shows_why_the_queue_refuses(app, small_study, monkeypatch):
    monkeypatch.setattr("nicheboard.analysis.jobs.queue.MAX_ACTIVE_JOBS", 0)
    assert "which is the limit" in click_start(app, small_study).text


def test_spawned_follower_reports_a_members_job(queue, small_study, spawn_start_method):
    add_member(small_study, "ada", "editor")
    app = create_app(ServerSettings(folder=small_study.directory.parent, sign_in=True))
    client = create_client(app, "ada")
    click_start(app, small_study, client=client)
    (job,) = queue.list_jobs()
    body = build_callback_body(
        app, "job_progress.follow_jobs", [("jobs-follow", build_follow_request(0))]
    )
    response = post_callback(client, body)
    handles = {name: response.json[name] for name in ("cacheKey", "job")}

    def poll_progress():
        response = client.post(CALLBACK_ROUTE, json=body, query_string=handles)
        assert response.status_code == 200, "the follower ended without a report"
        return response.json.get("progress")

    assert list(wait_until(poll_progress)["jobs-progress.data"]["jobs"]) == [job.id]


def test_poll_jobs_updates_the_page_and_keeps_a_follower_that_is_starting(app, small_study):
    click_start(app, small_study)
    updates = send_poll(app, build_follow_request(age_seconds=20))
    assert list(updates) == ["jobs-progress"]
    assert len(updates["jobs-progress"]["data"]["jobs"]) == 1


@pytest.mark.parametrize(
    ("request_age", "progress", "final_report"),
    [
        (600, None, None),
        (20, {"token": "token", "at": 0}, None),
        (0, None, {"expired_token": "token"}),
    ],
    ids=["never reported", "stopped reporting", "returned"],
)
def test_poll_jobs_replaces_a_follower_that_stopped(
    app, small_study, request_age, progress, final_report
):
    click_start(app, small_study)
    assert "jobs-follow" in send_poll(
        app, build_follow_request(request_age), progress, final_report
    )
