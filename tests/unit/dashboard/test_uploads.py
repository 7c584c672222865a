"""The chunked upload route, draft expiry, and the validation of names and server paths."""

import os
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from quick_runs import write_file

from nicheboard.analysis import InputError
from nicheboard.analysis.config.limits import MAX_UPLOAD_BYTES
from nicheboard.analysis.intake.data_directory import list_entries, resolve_entry
from nicheboard.analysis.jobs.drafts import (
    DRAFT_RETENTION_HOURS,
    DRAFTS_DIRECTORY_NAME,
    Draft,
    delete_expired_drafts,
    generate_draft_token,
    resolve_new_study_directory,
)
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.settings import ServerSettings
from nicheboard.dashboard.urls import UPLOAD_CHUNK_BYTES, build_upload_href


@pytest.fixture(scope="module")
def served_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="module")
def upload_chunk(served_directory):
    client = create_app(ServerSettings(folder=served_directory)).server.test_client()

    def put_chunk(token, data=b"abc", headers=None, **parameters):
        query = {"name": "a.csv", "offset": 0, "size": len(data), "left": len(data)} | parameters
        href = build_upload_href(token, "cells")
        return client.put(href, query_string=query, data=data, headers=headers)

    return put_chunk


def list_uploads(directory, token):
    return Draft.from_token(directory / DRAFTS_DIRECTORY_NAME, token).list_entries("cells")


@given(st.lists(st.binary(min_size=1), min_size=1, max_size=5))
def test_upload_creates_file_only_after_last_chunk(served_directory, upload_chunk, chunks):
    token = generate_draft_token()
    content = b"".join(chunks)
    offset = 0
    for chunk in chunks:
        assert not list_uploads(served_directory, token)
        assert upload_chunk(token, chunk, offset=offset, size=len(content)).status_code == 204
        offset += len(chunk)
    assert [file.read_bytes() for file in list_uploads(served_directory, token)] == [content]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"name": "../../a.csv"}, "leads out of its directory"),
        ({"name": "a.py"}, "files of this kind are not read"),
        ({"size": MAX_UPLOAD_BYTES + 1}, "an upload can be up to 200 GB"),
        ({"left": MAX_UPLOAD_BYTES + 1}, "an upload can be up to 200 GB"),
        ({"offset": 3, "size": 6}, "interrupted"),
        ({"size": 2}, "interrupted"),
    ],
)
def test_upload_rejects_invalid_chunk(served_directory, upload_chunk, parameters, message):
    initial_paths = set(served_directory.rglob("*.*"))
    response = upload_chunk(generate_draft_token(), **parameters)
    assert (response.status_code, response.mimetype) == (400, "text/plain")
    assert message in response.text
    assert not any(path.is_file() for path in set(served_directory.rglob("*.*")) - initial_paths)


def test_upload_rejects_oversized_chunk(served_directory, upload_chunk):
    token = generate_draft_token()
    assert upload_chunk(token, bytes(UPLOAD_CHUNK_BYTES + 2)).status_code == 413
    assert not list_uploads(served_directory, token)


def test_upload_rejects_cross_origin_request(served_directory, upload_chunk):
    token = generate_draft_token()
    assert upload_chunk(token, headers={"Origin": "http://other.example"}).status_code == 403
    assert not list_uploads(served_directory, token)


def test_upload_rejects_malformed_token(upload_chunk):
    assert upload_chunk("draft").status_code == 400


def test_upload_directory_is_private(served_directory, upload_chunk):
    upload_chunk(generate_draft_token())
    assert (served_directory / DRAFTS_DIRECTORY_NAME).stat().st_mode & 0o077 == 0


def test_delete_expired_drafts_keeps_recent_uploads(served_directory, upload_chunk):
    expired_token, recent_token = generate_draft_token(), generate_draft_token()
    upload_chunk(expired_token)
    upload_chunk(recent_token)
    drafts_directory = served_directory / DRAFTS_DIRECTORY_NAME
    expired_time = time.time() - DRAFT_RETENTION_HOURS * 3_600 - 1
    os.utime(drafts_directory / expired_token, (expired_time, expired_time))
    delete_expired_drafts(drafts_directory)
    assert len(list_uploads(served_directory, expired_token)) == 0
    assert len(list_uploads(served_directory, recent_token)) == 1


@pytest.mark.parametrize("name", ["", "../up", ".uploads", "a/b", "taken"])
def test_resolve_new_study_directory_rejects_invalid_or_existing_name(tmp_path, name):
    (tmp_path / "taken").mkdir()
    with pytest.raises(InputError, match="name"):
        resolve_new_study_directory(tmp_path, name)


def test_resolve_entry_accepts_only_paths_in_data_directory(tmp_path):
    outside_path = write_file(tmp_path, "a", "secret.csv")
    data_directory = tmp_path / "data"
    table_path = write_file(data_directory, "a", "trial/cells.csv")
    (data_directory / "linked").mkdir()
    (data_directory / "linked" / "cells.csv").symlink_to(outside_path)
    assert resolve_entry(data_directory, "trial/cells.csv") == table_path
    assert "trial/" in list_entries(data_directory)
    for name in ("../secret.csv", str(outside_path), "linked/", "linked/cells.csv"):
        with pytest.raises(InputError, match="data directory"):
            resolve_entry(data_directory, name)
