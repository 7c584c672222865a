"""Receive uploads in chunks, so that neither browser nor server holds a whole file in memory."""

import flask

from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.jobs.draft_options import UploadSlot
from nicheboard.analysis.jobs.drafts import UploadChunk
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.components.alerts import format_error
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import UPLOAD_CHUNK_BYTES, UPLOAD_ROUTE


def register_routes(server: flask.Flask, service: StudyService) -> None:
    """Add `UPLOAD_ROUTE`, to which assets/upload.js sends each chunk."""

    @server.put(UPLOAD_ROUTE)
    @AccessPolicy.MEMBERS
    def receive_chunk(token: str, slot: UploadSlot) -> flask.Response:
        request = flask.request
        request.max_content_length = UPLOAD_CHUNK_BYTES + 1  # the limit is exclusive
        try:
            draft = service.open_draft(service.get_principal(), token)
            draft.write_chunk(slot, UploadChunk.parse(request.args.to_dict()), request.stream)
        except InputError as error:
            return flask.Response(format_error(error), status=400, mimetype="text/plain")
        except OSError as error:
            message = (
                f"The server cannot store this file ({error.strerror}). Check its name and size."
            )
            return flask.Response(message, status=400, mimetype="text/plain")
        return flask.Response(status=204)
