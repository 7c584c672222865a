"""Retry a request during which a memory-mapped file of its study was overwritten."""

from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

import flask
from werkzeug.wrappers import Response

from nicheboard.analysis.storage.memory_maps import install_sigbus_handler
from nicheboard.analysis.storage.revisions import has_torn_read, pin_revisions
from nicheboard.dashboard.urls import redirect_request


def install_torn_read_retry(server: flask.Flask) -> None:
    """Make the client repeat a request that read from a file while it was being overwritten.

    The response to such a request may have been computed from zeros, so it is discarded. The
    repeated request reopens the files.
    """
    install_sigbus_handler()
    application = server.wsgi_app

    def handle_request(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        with pin_revisions():
            return application(environ, start_response)

    server.wsgi_app = handle_request  # type: ignore[method-assign]

    @server.after_request
    def retry_torn_read(response: Response) -> Response:
        if not has_torn_read():
            return response
        response.close()
        return redirect_request(flask.request.path)
