"""Without sign-in, a server on Linux answers only the OS account that started it."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager

import pytest
from callback_client import PASSWORD
from waitress.server import create_server
from werkzeug.test import Client

from nicheboard.dashboard.server import security
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.services.study_service import open_team
from nicheboard.dashboard.settings import ServerSettings

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
needs_root = pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0, reason="needs root, to act as another account"
)
OTHER_UID = 54_321
CLIENT_SCRIPT = """
import http.client, os, sys, encodings.idna
uid, host, port, path = sys.argv[1:]
os.setuid(int(uid))
connection = http.client.HTTPConnection(host, int(port))
connection.request("GET", path, headers={"Host": "localhost"})
print(connection.getresponse().status)
"""
# The address that the server listens on, and the one that the client connects to.
ADDRESSES = [("127.0.0.1", "127.0.0.1"), ("::1", "::1"), ("127.0.0.1", "::ffff:127.0.0.1")]


@contextmanager
def run_server(directory, host="127.0.0.1", **options):
    """Serve `directory` in a thread on a free port of `host`, and yield the port."""
    application = create_app(ServerSettings(folder=directory, **options)).server
    try:
        server = create_server(application, host=host, port=0, threads=1)
    except OSError:
        pytest.skip(f"needs the address {host}")
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield int(server.effective_port)
    finally:
        server.trigger.pull_trigger(lambda: server.asyncore.close_all(server._map))
        thread.join()
        server.task_dispatcher.shutdown()


def get_status(uid, port, host="127.0.0.1", path="/"):
    """Request `path` from a new process that runs as `uid`, and return the response's status."""
    command = [sys.executable, "-c", CLIENT_SCRIPT, str(uid), host, str(port), path]
    return int(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@pytest.fixture
def app(tmp_path):
    return create_app(ServerSettings(folder=tmp_path)).server


@pytest.fixture
def connection():
    """A client socket of this account, and the WSGI variables of a request from it."""
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        client = stack.enter_context(socket.create_connection(listener.getsockname()))
        environ = {
            "REMOTE_ADDR": "127.0.0.1",
            "REMOTE_PORT": str(client.getsockname()[1]),
            "SERVER_PORT": str(listener.getsockname()[1]),
        }
        yield client, environ


@pytest.mark.parametrize(("server_host", "client_host"), ADDRESSES)
def test_server_answers_its_own_account(tmp_path, server_host, client_host):
    with run_server(tmp_path, server_host) as port:
        assert get_status(os.geteuid(), port, client_host) == 200


@needs_root
@pytest.mark.parametrize(("server_host", "client_host"), ADDRESSES)
def test_server_refuses_another_account(tmp_path, server_host, client_host):
    with run_server(tmp_path, server_host) as port:
        assert get_status(OTHER_UID, port, client_host) == 403


@needs_root
def test_health_check_answers_another_account(tmp_path):
    with run_server(tmp_path) as port:
        assert get_status(OTHER_UID, port, path="/health") == 200


@needs_root
def test_team_server_answers_a_proxy_under_another_account(tmp_path):
    open_team(tmp_path).accounts.add_account("ada", PASSWORD)
    with run_server(tmp_path, proxies=1) as port:
        assert get_status(OTHER_UID, port, path="/sign-in") == 200


def test_account_check_refuses_a_socket_of_another_uid(app, connection, monkeypatch):
    _, environ = connection
    assert Client(app).get("/", environ_overrides=environ).status_code == 200
    monkeypatch.setattr(os, "geteuid", lambda: OTHER_UID)
    assert Client(app).get("/", environ_overrides=environ).status_code == 403


def test_account_check_refuses_a_closed_socket(app, connection):
    client, environ = connection
    client.close()
    assert Client(app).get("/", environ_overrides=environ).status_code == 403


def test_account_check_refuses_a_socket_connected_to_another_port(app, connection):
    _, environ = connection
    environ["SERVER_PORT"] = "1"
    assert Client(app).get("/", environ_overrides=environ).status_code == 403


def test_account_check_refuses_a_request_without_a_client_port(app):
    response = Client(app).get("/", environ_overrides={"REMOTE_ADDR": "127.0.0.1"})
    assert response.status_code == 403
    assert "--sign-in" in response.text


def test_account_check_refuses_without_the_socket_tables(app, connection, monkeypatch, tmp_path):
    _, environ = connection
    monkeypatch.setattr(security, "_SOCKET_TABLES", [tmp_path / "missing"])
    assert Client(app).get("/", environ_overrides=environ).status_code == 403
