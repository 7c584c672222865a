"""Keep patient data on this server: other sites cannot request it, and pages cannot send it out.

The messages of these checks are read by the operator, so they name command-line flags.
"""

import ipaddress
import os
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from wsgiref.types import WSGIEnvironment

import flask
import psutil
from dash import Dash
from flask.testing import FlaskClient

from nicheboard.dashboard.settings import LOOPBACK_NAMES, ServerSettings

# Large enough for a gene list, which is uploaded as base64 in a callback.
_MAX_REQUEST_BYTES = 2**24
_CACHEABLE_PATH_PREFIXES = ("/assets/", "/bootstrap/", "/_dash-component-suites/")
_SOCKET_TABLES = Path("/proc/net/tcp"), Path("/proc/net/tcp6")
_IN_PROCESS_KEY = "nicheboard.in_process"
_OTHER_ACCOUNT_MESSAGE = (
    "Without sign-in, Nicheboard answers only the operating system account that started it. "
    "Connect from that account or through its SSH tunnel, or start Nicheboard with --sign-in."
)


class _InProcessClient(FlaskClient):
    """A test client that flags its requests in the WSGI environ. No HTTP header can set the key."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.environ_base[_IN_PROCESS_KEY] = "1"


def install_security_checks(app: Dash, settings: ServerSettings) -> None:
    """Reject requests from other origins, and add security headers to every response.

    Register all callbacks first: the Content Security Policy lists the hashes of their scripts.
    """
    content_security_policy = (
        f"default-src 'self'; script-src 'self' {' '.join(app.csp_hashes())} 'unsafe-eval'; "
        "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'none'; "
        "base-uri 'none'; form-action 'self'"
    )
    server: flask.Flask = app.server
    server.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES
    server.test_client_class = _InProcessClient
    allowed_hosts = _list_allowed_hosts(settings)

    @server.before_request
    def reject_foreign_request() -> None:
        _validate_host_and_origin(flask.request, settings, allowed_hosts)
        if not settings.requires_sign_in:
            _validate_local_client(flask.request)

    @server.after_request
    def add_security_headers(response: flask.Response) -> flask.Response:
        response.headers.setdefault("Content-Security-Policy", content_security_policy)
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Referrer-Policy"] = "same-origin"
        if not flask.request.path.startswith(_CACHEABLE_PATH_PREFIXES):
            response.headers["Cache-Control"] = "no-store"
        return response


def _validate_host_and_origin(
    request: flask.Request, settings: ServerSettings, allowed_hosts: set[str]
) -> None:
    """Abort a request from another site, by DNS rebinding (`Host`) or cross-origin (`Origin`)."""
    host = urlsplit(f"//{request.host}").hostname
    if host not in allowed_hosts:
        flask.abort(403, "Nicheboard does not serve this host name. Its operator can set --url.")
    allowed_origins = {None, settings.origin}
    if host != settings.public_host:
        allowed_origins.add(f"{request.scheme}://{request.host}")
    if request.headers.get("Origin") not in allowed_origins:
        flask.abort(403, "Nicheboard answers only its own pages. Behind a proxy, set --url.")


def _validate_local_client(request: flask.Request) -> None:
    """Abort a request from another machine or, on Linux, from another OS account."""
    # Another WSGI server, or a proxy, may listen on more addresses than the settings say.
    client_addresses = [request.remote_addr or "", *request.access_route]
    if not all(map(_is_loopback, client_addresses)):
        flask.abort(403, "Without sign-in, Nicheboard answers only its own machine.")
    # /health discloses nothing, and monitoring agents run under their own accounts.
    needs_account_check = sys.platform == "linux" and request.path != "/health"
    if needs_account_check and not _is_same_os_account(request.environ):
        flask.abort(403, _OTHER_ACCOUNT_MESSAGE)


def _list_allowed_hosts(settings: ServerSettings) -> set[str]:
    """Return the host names and IP addresses, in lower case, that a `Host` header may contain."""
    hosts = {*LOOPBACK_NAMES}
    if settings.requires_sign_in:
        hosts |= {settings.host, settings.public_host or "localhost", socket.gethostname()}
        hosts |= {
            entry.address
            for entries in psutil.net_if_addrs().values()
            for entry in entries
            if entry.family in (socket.AF_INET, socket.AF_INET6)
        }
    return {host.lower() for host in hosts}


def _is_loopback(address: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    return False


def _is_same_os_account(environ: WSGIEnvironment) -> bool:
    """Return whether this process's OS account owns the client's socket; False if unknown."""
    if "REMOTE_PORT" not in environ:
        return _IN_PROCESS_KEY in environ
    with suppress(OSError, ValueError):
        ports = int(environ["REMOTE_PORT"]), int(environ["SERVER_PORT"])
        return _find_socket_owners(environ["REMOTE_ADDR"], *ports) == {os.geteuid()}
    return False


def _find_socket_owners(address: str, port: int, server_port: int) -> set[int | None]:
    """Return the uids of the TCP sockets that connect from `address` and `port` to `server_port`.

    WSGI does not give the server's address, so several can match. A closed socket gives None.
    """
    client = ipaddress.ip_address(address.removeprefix("::ffff:"))
    # An IPv6 socket can connect to an IPv4 server, and is then listed under the mapped address.
    addresses = [client]
    if client.version == 4:
        addresses.append(ipaddress.ip_address(f"::ffff:{client}"))
    endpoints = {f"{_format_kernel_address(ip.packed)}:{port:04X}" for ip in addresses}
    owners = set[int | None]()
    for table in filter(Path.exists, _SOCKET_TABLES):
        for line in table.read_text("ascii").splitlines()[1:]:
            _, local, remote, _, _, _, _, uid, _, inode, *_ = line.split()
            if local in endpoints and remote.endswith(f":{server_port:04X}"):
                # Linux can list a closed socket, which has no inode, as root's.
                owners.add(int(uid) if int(inode) else None)
    return owners


def _format_kernel_address(packed: bytes) -> str:
    """Format an IP address as /proc/net/tcp does: 32-bit words in the host's byte order."""
    return "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", packed))
