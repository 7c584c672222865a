"""One principal's request for one URL of a study."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from hashlib import sha256
from typing import Self

from nicheboard.analysis.panels.catalogue import build_named_panel, get_panel_spec
from nicheboard.analysis.panels.panel import Panel
from nicheboard.analysis.panels.spec import Dependency
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.run_comparison import get_other_populations_context
from nicheboard.dashboard.auth.audit_log import AuditAction
from nicheboard.dashboard.auth.principals import Permission, Principal
from nicheboard.dashboard.auth.roles import StudyKey
from nicheboard.dashboard.urls import PageUrl, parse_href

from .study_service import StudyService

# The pages that show one slide, whose id is then written to the audit log.
_SINGLE_SLIDE_PAGES = ("tissue", "population-tissue")


@dataclass(frozen=True)
class StudyRequest:
    """The study and selection at `url`, opened through `service` on behalf of `principal`.

    An instance lives for one HTTP request, so users share no mutable state.
    """

    service: StudyService
    principal: Principal
    url: PageUrl

    @classmethod
    def from_href(cls, service: StudyService, href: str) -> Self:
        """Return the current principal's request for `href`, a URL sent back by the browser."""
        return cls(service, service.get_principal(), parse_href(href))

    @cached_property
    def context(self) -> AnalysisContext:
        """The study under the URL's selection. Raises unless the principal may read the study."""
        study = self.service.open_study(self.principal, self.url.study_id, Permission.READ)
        open_comparison_study = partial(self.service.open_comparison_study, self.principal)
        return AnalysisContext(study, self.url.selection, open_comparison_study)

    @cached_property
    def resolved_url(self) -> PageUrl:
        """The URL with its defaults, such as the run and k, made explicit. Links derive from it."""
        return replace(self.url, selection=self.context.resolve_selection())

    @property
    def study_key(self) -> StudyKey:
        """The study's key in the team database."""
        return StudyKey(self.url.study_id, self.context.study.uid)

    def has_permission(self, permission: Permission) -> bool:
        """Return whether the principal has `permission`. This only decides what a page offers."""
        return permission in self.principal.get_permissions(self.study_key)

    def require_permission(self, permission: Permission) -> AnalysisContext:
        """Return `context`, or raise `PermissionDeniedError` without `permission`."""
        self.service.open_study(self.principal, self.url.study_id, permission)
        return self.context

    def log_action(self, action: AuditAction, detail: str) -> None:
        """Record an action on this study in the audit log."""
        self.service.log_action(self.principal, action, self.study_key, detail)

    def log_page_view(self, page_path: str) -> None:
        """Record in the audit log that the page `page_path` was opened."""
        slide = self.context.selection.slide if page_path in _SINGLE_SLIDE_PAGES else None
        self.log_action("opened", f"{page_path}, slide {slide}" if slide else page_path)

    def build_panel(self, panel_name: str) -> Panel:
        """Build the panel `panel_name` under the URL's selection."""
        return build_named_panel(self.context, panel_name)

    def build_cache_key(self, panel_name: str) -> tuple[str, ...]:
        """Return a key that changes whenever any input of the panel `panel_name` changes."""
        context = self.context
        dependencies = get_panel_spec(panel_name).dependencies
        editable_inputs = repr(_list_editable_inputs(context, dependencies)).encode()
        key = [panel_name, self.url.href, sha256(editable_inputs).hexdigest()]

        studies = [context.study]
        if Dependency.OTHER_STUDY in dependencies and context.selection.versus_study:
            studies.append(context.open_study(context.selection.versus_study))
        for study in studies:
            key += [study.uid, study.revision, study.clinical.digest if study.clinical else ""]
        return tuple(key)

    def get_file_stem(self, name: str) -> str:
        """Return the file name of the download `name`, without extension. It flags simulations."""
        study = self.context.study
        needs_prefix = study.cohort.simulated and "simulated" not in study.name
        prefix = "simulated-" if needs_prefix else ""
        return f"{prefix}{study.name}-{name}"


def _list_editable_inputs(context: AnalysisContext, dependencies: Dependency) -> list[object]:
    """Return the inputs of a panel that can be edited without changing the study's revision."""
    study = context.study
    inputs: list[object] = [context.saved_names, study.imaging]
    if cell_type_run_id := context.selection.types:
        inputs.append(study.read_cluster_names(study.read_manifest(cell_type_run_id).id))
    if Dependency.OTHER_RUNS in dependencies:
        inputs += [
            (study.read_run_description(run_id), study.read_cluster_names(run_id))
            for run_id in study.run_ids
        ]
    if Dependency.POPULATIONS in dependencies:
        inputs.append(study.gene_lists)
    if Dependency.OTHER_POPULATIONS in dependencies and context.run.populations:
        versus_context = get_other_populations_context(context)
        run_description = versus_context.study.read_run_description(versus_context.run.manifest.id)
        inputs += [versus_context.saved_names, run_description]
    return inputs
