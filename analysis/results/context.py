"""The input of every panel: a study, and a selection that is resolved against it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from nicheboard.analysis.config.selection import Selection
from nicheboard.analysis.storage.study import Study, is_study, to_study

from .context_parts.patients import PatientContext
from .context_parts.slides import SlideContext


@dataclass(frozen=True, eq=False)
class AnalysisContext(SlideContext, PatientContext):
    """A study seen through a selection, with the study's suggestions for the unset fields.

    Properties are computed on first use, and none of them trains a model. They are defined by
    subject in the base classes, in `context_parts`:

    - `BaseContext`: the study, the selection and the run.
    - `ClusteringContext`: neighbourhoods, populations and cell types.
    - `SlideContext`: the slide subset, abundances and slide groups.
    - `PatientContext`: the clinical table, the patient filter and the endpoint.
    """

    @classmethod
    def from_fields(
        cls, study: Study | str | os.PathLike[str], fields: Mapping[str, object]
    ) -> AnalysisContext:
        """Build the context of a local user from the `fields` of a `Selection`.

        `versus_study` may be a `Study`, any path, or the name of a sibling directory of `study`.
        """
        versus_study = fields.get("versus_study")
        if isinstance(versus_study, Study):
            versus_study = versus_study.directory
        if isinstance(versus_study, os.PathLike):
            fields = {**fields, "versus_study": os.fspath(versus_study)}
        opened_study = to_study(study)

        def open_local_study(name: str) -> Study:
            sibling = opened_study.directory.parent / name
            return Study(sibling if is_study(sibling) and not is_study(Path(name)) else name)

        return cls(opened_study, Selection.parse(fields), open_local_study)

    def resolve_selection(self) -> Selection:
        """Return the selection with its run and k set explicitly, so that a link stays valid."""
        explicit_fields = {"run": self.run.manifest.id, "k": self.neighbourhoods.k}
        return self.selection.model_copy(update=explicit_fields)

    def with_level(self, level: int) -> AnalysisContext:
        """Return the context at `level`. A suggested k is replaced by that level's suggestion."""
        follows_suggestion = (
            level != self.selection.level and self.k == self.level_summary.suggested_k
        )
        changes = {"level": level, "k": None if follows_suggestion else self.k}
        return replace(self, selection=self.selection.model_copy(update=changes))
