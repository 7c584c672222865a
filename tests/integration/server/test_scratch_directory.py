"""Pages and jobs work when temporary files and caches are deleted, or cannot be written."""

import errno
import os
import shutil
import sqlite3
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock
from urllib.request import urlopen

import pytest
from browser_session import serve_directory
from callback_client import build_panel_body, post_callback
from diskcache import Cache
from jobs import find_worker_process, submit_retraining, wait_for_status, wait_until

from nicheboard.analysis.jobs.scratch import (
    SCRATCH_DIRECTORY_NAME,
    ScratchCache,
    clear_caches,
    redirect_temporary_files,
)
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.settings import ServerSettings

SECRET = "patient-4711"


@pytest.fixture
def system_directory(tmp_path_factory, monkeypatch):
    """The system's temporary directory, for this process and its children."""
    directory = tmp_path_factory.mktemp("system")
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


def is_panel_shown(app):
    body = build_panel_body(app, "composition", "/study/small/neighbourhoods", "?k=3")
    return "sentence" in post_callback(app.server.test_client(), body).text


def has_secret(directory):
    files = [path for path in directory.rglob("*") if path.is_file()]
    return any(SECRET.encode() in path.read_bytes() for path in files)


def test_panel_is_shown_after_all_temporary_files_are_deleted(small_study, system_directory):
    app = create_app(ServerSettings(folder=small_study.directory.parent))
    assert is_panel_shown(app)
    shutil.rmtree(system_directory)
    shutil.rmtree(small_study.directory.parent / SCRATCH_DIRECTORY_NAME)
    with ThreadPoolExecutor(1) as pool:  # each thread opens the cache's database again
        assert pool.submit(is_panel_shown, app).result()


@pytest.mark.parametrize("method", ["__init__", "get", "set"])
@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "full"), sqlite3.OperationalError("database or disk is full")]
)
def test_panel_is_shown_on_a_full_disk(small_study, monkeypatch, method, error):
    monkeypatch.setattr(Cache, method, Mock(side_effect=error))
    assert is_panel_shown(create_app(ServerSettings(folder=small_study.directory.parent)))


def test_server_needs_no_system_temporary_directory(small_study, system_directory):
    with serve_directory(small_study.directory.parent) as url:
        shutil.rmtree(system_directory)
        for path in (
            "/study/small/table/slides.xlsx",
            "/study/small/archive.zip",
            "/_dash-component-suites/plotly/package_data/plotly.min.js",
        ):
            with urlopen(url + path) as response:
                assert len(response.read()) > 1_000


def test_job_has_a_temporary_directory_of_its_own_until_it_ends(small_study):
    job = submit_retraining(small_study, endless=True)
    try:
        directory = Path(wait_until(lambda: find_worker_process(job)).environ()["TMPDIR"])
        assert directory in job.directory.iterdir()
    finally:
        job.request_cancellation()
    wait_for_status(job, "cancelled")
    assert not directory.exists()


def test_scratch_cache_computes_a_value_once(tmp_path):
    cache, compute = ScratchCache(tmp_path), Mock(return_value=1)
    assert [cache.get_or_compute("key", compute) for _ in range(2)] == [1, 1]
    assert compute.call_count == 1


def test_scratch_cache_stores_values_again_after_deletion(tmp_path):
    cache = ScratchCache(tmp_path)
    cache.get_or_compute("key", lambda: 1)
    shutil.rmtree(tmp_path / SCRATCH_DIRECTORY_NAME)
    assert [cache.get_or_compute("key", Mock(return_value=value)) for value in (2, 3)] == [2, 2]


@pytest.mark.parametrize("repeat_count", [1, 10_000], ids=["in the database", "in a file"])
def test_clear_caches_leaves_no_value_on_disk(tmp_path, repeat_count):
    cache = ScratchCache(tmp_path)
    cache.get_or_compute("key", lambda: SECRET * repeat_count)
    assert has_secret(tmp_path)
    clear_caches(tmp_path)
    assert not has_secret(tmp_path)
    assert cache.get("key") is None


def test_scratch_cache_drops_a_value_that_was_computed_across_a_clearing(tmp_path):
    def compute():
        clear_caches(tmp_path)
        return SECRET * 10_000

    cache = ScratchCache(tmp_path)
    assert cache.get_or_compute("key", compute).startswith(SECRET)
    assert not has_secret(tmp_path)


def test_scratch_cache_uses_the_system_directory_for_an_unwritable_root(tmp_path, system_directory):
    # A file in its place, because permissions would not stop a test that runs as root.
    (tmp_path / SCRATCH_DIRECTORY_NAME).touch()
    cache = ScratchCache(tmp_path)
    cache.get_or_compute("key", lambda: SECRET)
    assert has_secret(system_directory)


def test_redirect_temporary_files_deletes_only_stale_entries(tmp_path, system_directory):
    for name, age_days in (("stale", 2), ("recent", 0)):
        (path := tmp_path / SCRATCH_DIRECTORY_NAME / name).mkdir(parents=True)
        os.utime(path, (time.time() - age_days * 86_400,) * 2)
    redirect_temporary_files(tmp_path)
    assert [path.name for path in Path(tempfile.gettempdir()).iterdir()] == ["recent"]
