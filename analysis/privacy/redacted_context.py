"""The analysis context from which public panels are built."""

from collections.abc import Iterator
from contextlib import suppress

from nicheboard.analysis.config.field_spec import FieldDisclosure
from nicheboard.analysis.config.selection import Selection, find_fields
from nicheboard.analysis.core.errors import InputError, PermissionDeniedError
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.run_comparison import get_other_grouping_context
from nicheboard.analysis.results.variables import parse_variable_conditions

from .redacted_study import RedactedStudy

_PATIENT_LEVEL_FIELDS = set(
    find_fields(lambda spec: spec.disclosure is FieldDisclosure.PATIENT_LEVEL)
)
_SOURCE_FIELDS = set(find_fields(lambda spec: spec.disclosure is FieldDisclosure.SOURCE))


def redact_context(context: AnalysisContext) -> AnalysisContext:
    """Return `context` on the redacted study, without the selection's patient-level fields.

    Raises:
        PermissionDeniedError: if the selection names an id or an identifying column.
    """
    # Parsing on the full study first reports an invalid condition as an input error.
    _validate_conditions(context)
    study = RedactedStudy.from_study(context.study)
    selection = Selection.parse(context.selection.model_dump(exclude=_PATIENT_LEVEL_FIELDS))
    redacted_context = AnalysisContext(
        study, selection, lambda name: RedactedStudy.from_study(context.open_study(name))
    )
    with suppress(InputError):
        if not any(map(study.id_redactor.contains_id, _iter_texts(selection))):
            _validate_conditions(redacted_context)
            return redacted_context
    raise PermissionDeniedError(
        "This view names a patient or slide, or a column that identifies them. Remove that from "
        "its filters, or include patient-level data."
    )


def _iter_texts(selection: Selection) -> Iterator[str]:
    """Yield the strings in `selection`, except those that name its source study or run."""
    for value in selection.model_dump(exclude=_SOURCE_FIELDS).values():
        items = value if isinstance(value, tuple) else [value]
        yield from (item for item in items if isinstance(item, str))


def _validate_conditions(context: AnalysisContext) -> None:
    """Parse every condition, because a report prints even those that no panel reads."""
    selection = context.selection
    # These properties parse their conditions on access.
    _ = context.patient_conditions, context.slide_conditions
    if selection.versus_subset:
        _ = get_other_grouping_context(context).slide_conditions
    texts = selection.set_a + selection.set_b + selection.cuts + selection.references
    parse_variable_conditions(context, texts, "")
