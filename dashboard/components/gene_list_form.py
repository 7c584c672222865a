"""The button that uploads a study's gene sets or ligand-receptor pairs."""

from typing import Final, Literal, TypedDict

from dash import dcc, html
from dash.development.base_component import Component

from nicheboard.dashboard.auth.principals import Permission
from nicheboard.dashboard.services.study_request import StudyRequest

from .alerts import build_icon

# Each kind is a keyword of `attach`.
GeneListKind = Literal["gene_sets", "pairs"]

GENE_LIST_BUTTON_LABELS: Final[dict[GeneListKind, str]] = {
    "gene_sets": "Upload a GMT file",
    "pairs": "Upload a table of pairs",
}
# These files are small, so they travel in a callback instead of through the chunked upload route.
MAX_UPLOAD_BYTES: Final = 10**7


class GeneListTarget(TypedDict):
    """The href (`link`) of the page that has the button, and the `kind` of file that it takes."""

    link: str
    kind: GeneListKind


def build_gene_list_form(request: StudyRequest, kind: GeneListKind) -> Component | None:
    """Return the upload button, if the principal may edit and the run has populations."""
    if not (request.has_permission(Permission.EDIT) and request.context.run.populations):
        return None
    label: list[Component | str] = [build_icon("upload"), GENE_LIST_BUTTON_LABELS[kind]]
    button = html.Button(label, className="button", title="Up to 10 MB")
    target = GeneListTarget(link=request.resolved_url.href, kind=kind)
    children = [
        html.Div(id="gene-list-taken", role="status"),
        dcc.Upload(button, id="gene-list", max_size=MAX_UPLOAD_BYTES),
        dcc.Store(id="gene-list-of", data=dict(target)),
    ]
    return html.Div(children, className="gene-list", key=kind)
