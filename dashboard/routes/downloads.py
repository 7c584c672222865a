"""Download a panel's table, a report or a study's archive."""

import codecs
import tempfile
from collections.abc import Callable
from typing import BinaryIO, cast

import flask

from nicheboard.analysis.config.run_options import ReportContents
from nicheboard.analysis.core.errors import InputError, PermissionDeniedError
from nicheboard.analysis.export.annotated_data import write_anndata
from nicheboard.analysis.export.report.document import CSP_HEADER, render_report
from nicheboard.analysis.export.tables import write_csv, write_excel
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.components.alerts import format_error
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.services.study_service import StudyService
from nicheboard.dashboard.urls import (
    ARCHIVE_ROUTE,
    REPORT_ROUTE,
    TABLE_ROUTE,
    PageUrl,
    from_query,
    to_query,
)

# Writes a download to the file. It may return a description of the contents for the audit log.
type _DownloadWriter = Callable[[StudyRequest, BinaryIO], str | None]

_MAX_IN_MEMORY_BYTES = 2**24
_MIME_TYPES = {
    "csv": "text/csv",
    "h5ad": "application/x-hdf5",
    "html": "text/html",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "zip": "application/zip",
}


def register_routes(server: flask.Flask, service: StudyService) -> None:
    """Add the routes `TABLE_ROUTE`, `REPORT_ROUTE` and `ARCHIVE_ROUTE`."""

    @server.get(TABLE_ROUTE)
    @AccessPolicy.GUESTS
    def download_table(study_id: str, name: str, extension: str) -> flask.Response:
        def write_table(request: StudyRequest, file: BinaryIO) -> None:
            if extension == "csv":
                file.write(codecs.BOM_UTF8)  # without it, Excel assumes a legacy code page
                write_csv(request.build_panel(name).table, file)
            elif extension == "h5ad":
                write_anndata(request.context, file)
            else:
                write_excel(request.build_panel(name), request.context, file)

        download_name = "cells" if extension == "h5ad" else name
        return _send_download(service, study_id, download_name, extension, write_table)

    @server.get(REPORT_ROUTE)
    @AccessPolicy.GUESTS
    def download_report(study_id: str) -> flask.Response:
        is_preview = "preview" in flask.request.args

        def write_report(request: StudyRequest, file: BinaryIO) -> str:
            contents = _parse_report_contents()
            if is_preview:  # the preview is where the author checks the text for ids
                contents = contents.model_copy(update={"ids_checked": True})
            file.write(render_report(request.context, contents).encode())
            return _describe_report(contents)

        response = _send_download(service, study_id, "report", "html", write_report)
        if is_preview:
            response.headers.remove("Content-Disposition")
            response.headers["Content-Security-Policy"] = CSP_HEADER
        return response

    @server.get(ARCHIVE_ROUTE)
    @AccessPolicy.MEMBERS
    def download_archive(study_id: str) -> flask.Response:
        def write_archive(request: StudyRequest, file: BinaryIO) -> None:
            service.export_archive(request.principal, study_id, file)

        return _send_download(service, study_id, "archive", "zip", write_archive)


def _send_download(
    service: StudyService, study_id: str, name: str, extension: str, write_file: _DownloadWriter
) -> flask.Response:
    """Write a file under the selection in the query string, log the export, and send the file."""
    # A large cohort's cells take gigabytes, so the file spills to disk. The response closes it.
    file = cast(BinaryIO, tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES))  # noqa: SIM115
    try:
        selection = from_query(flask.request.query_string.decode(errors="replace"))
        url = PageUrl(study_id, selection=selection)
        request = StudyRequest(service, service.get_principal(), url)
        description = write_file(request, file)
        detail_parts = [f"{name}.{extension}", description, to_query(selection)]
        request.log_action("exported", " ".join(part for part in detail_parts if part))
    except InputError as error:
        file.close()
        status = 403 if isinstance(error, PermissionDeniedError) else 400
        return flask.Response(format_error(error), status, mimetype="text/plain")
    except OSError as error:
        file.close()
        message = f"The file cannot be written ({error.strerror}). Free space beside the studies."
        return flask.Response(message, 507, mimetype="text/plain")
    file.seek(0)
    file_name = f"{request.get_file_stem(name)}.{extension}"
    mime_type = _MIME_TYPES[extension]
    return flask.send_file(file, mime_type, as_attachment=True, download_name=file_name)


def _parse_report_contents() -> ReportContents:
    parameters = flask.request.args
    scalars = {name: parameters.get(name) for name in ("title", "patients", "ids_checked")}
    lists = {name: parameters.getlist(name) for name in ("panels", "views")}
    return ReportContents.parse({**scalars, **lists})


def _describe_report(contents: ReportContents) -> str:
    sections = ", ".join([*contents.panels, *contents.views]) or "the usual"
    return f"{'with' if contents.patients else 'without'} patient-level data ({sections})"
