"""Attach an uploaded file of gene sets or ligand-receptor pairs to a study."""

import base64
import tempfile
import time
from pathlib import Path
from typing import Any

from dash import Dash, Input, Output, State, no_update
from dash.exceptions import PreventUpdate

from nicheboard.analysis.core.progress import NoticeRecorder, Progress
from nicheboard.analysis.intake.attachments import attach
from nicheboard.analysis.readers.archives import parse_relative_path
from nicheboard.dashboard.auth.middleware import AccessPolicy
from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.components.alerts import build_error_message
from nicheboard.dashboard.components.callback_helpers import navigate_to
from nicheboard.dashboard.components.gene_list_form import GENE_LIST_BUTTON_LABELS, GeneListTarget
from nicheboard.dashboard.services.study_request import StudyRequest
from nicheboard.dashboard.services.study_service import StudyService


def register_callbacks(app: Dash, service: StudyService) -> None:
    """Register the callback of the gene list's upload button."""

    @app.callback(
        Output("gene-list-taken", "children"),
        Output("renamed", "data", allow_duplicate=True),
        Input("gene-list", "contents"),
        State("gene-list", "filename"),
        State("gene-list-of", "data"),
        prevent_initial_call=True,
        on_error=lambda error: (build_error_message(error), no_update),
    )
    @AccessPolicy.MEMBERS
    def attach_gene_list(
        data_url: str | None, file_name: str, target: GeneListTarget
    ) -> tuple[str, float]:
        if not data_url or target["kind"] not in GENE_LIST_BUTTON_LABELS:
            raise PreventUpdate
        request = StudyRequest.from_href(service, target["link"])
        study = request.require_permission(Permission.EDIT).study
        recorder = NoticeRecorder(Progress())
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, parse_relative_path(file_name).name)
            path.write_bytes(base64.b64decode(data_url.partition(",")[2]))
            attachment: dict[str, Any] = {target["kind"]: path}
            attach(study, progress=recorder, **attachment)
        request.log_action("changed", f"replaced the {target['kind'].replace('_', ' ')}")
        # A new URL makes the page render again, which refreshes the menu of gene sets.
        navigate_to(f"{request.resolved_url.href}&attached={time.time_ns()}")
        return " ".join(recorder.notices), time.time()
