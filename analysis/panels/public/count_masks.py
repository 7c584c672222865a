"""Mask every count of patients, events or slides in a panel that was not admitted.

Counts in text are recognised by the noun that follows them, so panels must write them as
`format_count` does.
"""

import re
from dataclasses import replace
from typing import Final

import pandas as pd

from nicheboard.analysis.privacy.disclosure import PanelCounts

from ..panel import Panel

WITHHELD: Final = "[withheld]"

_PATIENT_COUNT_COLUMNS = ["n", "n_against", "patients"]
_NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"
# Matches "37 patients", "2.4 events", "3 of its 14 patients" and "2 without a usable time", but
# not a limit such as "under 10 patients".
_COUNT_PHRASE = re.compile(
    rf"(?<![\w.])(?<!under )(?<!fewer than )(?<!at least )"
    rf"(?:(?P<part>{_NUMBER}) of (?:its |the )?)?(?P<count>{_NUMBER}) "
    r"(?P<more>more )?(?P<noun>patient|event|death|slide|without)s?\b(?! group)"
)
_EXCLUSION_NOTE = "Some patients or slides were left out, by a filter or for missing values."


def mask_text(text: str, allowed_counts: dict[str, set[int]]) -> str:
    """Mask each count of patients, events, deaths or slides that is not in `allowed_counts`.

    The keys of `allowed_counts` are those nouns in the singular.
    """

    def mask_phrase(match: re.Match[str]) -> str:
        noun, count = match["noun"], float(match["count"].replace(",", ""))
        allowed_values = allowed_counts.get(noun, set())
        # A ratio, such as events per term, reveals no more than the admitted event count.
        is_allowed_ratio = "." in match["count"] and bool(allowed_values)
        prefix = f"{WITHHELD} of " if match["part"] else ""
        if (count in allowed_values or is_allowed_ratio) and not match["more"]:
            return prefix + match.string[match.start("count") : match.end()]
        # A singular noun would reveal that the count is 1.
        plural = noun if noun == "without" else f"{noun}s"
        return f"{prefix}{WITHHELD} {match['more'] or ''}{plural}"

    return _COUNT_PHRASE.sub(mask_phrase, text)


def mask_panel(panel: Panel, counts: PanelCounts) -> Panel:
    """Return `panel` with only the admitted `counts`, and without exclusion notes or links."""
    allowed_counts = {
        "patient": counts.patient_counts,
        "event": counts.event_counts,
        "slide": counts.slide_counts,
    }
    table = panel.table.copy()
    for column in table.columns.intersection(_PATIENT_COUNT_COLUMNS):
        table[column] = mask_column(table[column], table[column].isin(counts.patient_counts))
    if "events" in table:
        table["events"] = mask_column(table["events"], table["events"].isin(counts.event_counts))
    if "detail" in table:
        table["detail"] = [mask_text(text, allowed_counts) for text in table["detail"]]
    items = [
        replace(item, text=mask_text(item.text, allowed_counts), link=None) for item in panel.items
    ]
    return replace(
        panel,
        sentence=mask_text(panel.sentence, allowed_counts),
        table_source=table,
        caveats=[mask_text(caveat, allowed_counts) for caveat in panel.caveats],
        left_out=[_EXCLUSION_NOTE] if panel.left_out else [],
        items=items,
        links=(),
        list_click_actions=None,
    )


def mask_column(counts: pd.Series, is_admitted: pd.Series | list[bool]) -> pd.Series:
    """Return `counts` as nullable integers that are missing where `is_admitted` is false."""
    return counts.astype("Int64").where(pd.Series(is_admitted, counts.index, bool))
