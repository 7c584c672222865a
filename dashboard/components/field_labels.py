"""Describe a choice in text, for pages that do not have its control."""

from nicheboard.analysis.config.selection import get_field_spec
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.run_labels import format_run_label
from nicheboard.analysis.results.transitions import Choice


def format_choice(context: AnalysisContext, choice: Choice) -> str:
    """Describe `choice` by its field's label, as in "Only slides with region = core".

    A field without a label gives "Field name: value".
    """
    value = f"{choice.value:g}" if isinstance(choice.value, float) else str(choice.value)
    if choice.field == "types" and value in context.study.run_ids:
        value = format_run_label(context.study, value)
    default_template = choice.field.replace("_", " ").capitalize() + ": {}"
    return (get_field_spec(choice.field).label or default_template).format(value)
