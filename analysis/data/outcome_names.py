"""Recognise follow-up times, statuses and outcomes by their column names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import permutations

from nicheboard.analysis.core.column_names import normalise_name, strip_brackets

_UNIT = r"days?|weeks?|months?|years?"
_TIME = re.compile(rf"^fu|time|duration|followup|mos$|{_UNIT}")
_TIME_IN_BRACKETS = re.compile(rf"(?i)[(\[](in )?({_UNIT}|mos?|mths?|yrs?|[dmy])\.?[)\]]")
_STATUS = re.compile(r"(at(last)?followup)|event|status|fustat|cnsr|cens(or(ed|ing)?)?|(?<=s)ind$")
_DEATH = re.compile(r"dead|death|died|deceased|vital")
_OUTCOME = re.compile(r"surv|recur|relaps|progress|free$|^(os|dfs|pfs|rfs|dss|efs|pfi|dfi)$")
_END_OF_FOLLOW_UP = re.compile(
    r"censor|dead|death|died|alive|vital|followup|last(contact|known)"
    r"|^(cnsr|evntdesc|cnsdtdsc|ady|srcdom|srcvar|(src|a|tte)seq)$"
)
_OTHER_EVENT = re.compile(
    r"free|recur|relaps|progress|specific|disease|cancer|metasta"
    r"|\b(dfs|pfs|rfs|dss|css|efs|mfs|pfi|dfi)\b"
)
_LAST_CONTACT = re.compile(
    r"follow|contact|censor|seen|alive|last(visit|known|news|date)|letzte|derniere"
    r"|^end(date|ofstudy)?$|studyend|^(do)?l?fu|fu(date)?$|^dolf$"
)
# The spellings of each outcome, after the words for a time or a status are removed.
_PATTERN_BY_OUTCOME = {
    "os": r"(os|overall|patients?)?(surv(ival)?|alive(or)?)?(dead|death|died|deceased|vital)?",
    "dfs": r"diseasefree(survival)?",
    "dss": r"diseasespecific(survival)?",
    "pfs": r"progress(ion)?free(survival)?",
    "rfs": r"(relapse|recurrence)free(survival)?",
    "recurrence": r"recur(rence|red)?|relapsed?",
    "progression": r"progress(ion|ed)",
}
_EVENT_BY_OUTCOME = {"dfs": "recurrence", "rfs": "recurrence", "pfs": "progression"}


@dataclass(frozen=True)
class _ParsedName:
    """What a column name says about an outcome.

    Attributes:
        is_time: whether it has a word for a duration.
        is_status: whether it has a word for a status or for death.
        stem: the normalised name without the words for a duration or a status.
        outcome: the key of `_PATTERN_BY_OUTCOME` that matches `stem`, or else `stem`.
    """

    name: str
    is_time: bool
    is_status: bool
    stem: str
    outcome: str


def find_time_status_pairs(columns: Iterable[str]) -> list[tuple[str, str]]:
    """Return the pairs of `columns` named like (OS_months, OS_status), the most likely first."""
    parsed_names = [_parse_name(name) for name in columns]
    candidates = [
        column
        for column in parsed_names
        if column.is_time or column.is_status or _OUTCOME.search(column.stem)
    ]
    # CDISC's time-to-event tables have the time in AVAL and the status in CNSR.
    by_name = {normalise_name(column.name): column.name for column in parsed_names}
    cdisc_pairs = [
        (time, by_name[key[:-4] + "cnsr"])
        for key, time in by_name.items()
        if key.endswith("aval") and key[:-4] + "cnsr" in by_name
    ]
    pairs = [pair for pair in permutations(candidates, 2) if _is_time_status_pair(*pair)]
    pairs.sort(key=lambda pair: _rank_pair(*pair))
    return [*cdisc_pairs, *((time.name, event.name) for time, event in pairs)]


def is_outcome_name(column: str) -> bool:
    """Return whether the name `column` refers to an outcome or to the end of follow-up."""
    words = [*_normalise_separators(column).split(), normalise_name(column)]
    return any(_OUTCOME.search(word) or _END_OF_FOLLOW_UP.search(word) for word in words)


def is_duration_name(column: str) -> bool:
    """Return whether the name `column` refers to a duration, as "OS months" does."""
    return _parse_name(column).is_time


def is_other_event_name(text: str) -> bool:
    """Return whether `text` names an event other than death from any cause, such as recurrence."""
    return bool(
        _OTHER_EVENT.search(_normalise_separators(text))
        or re.match("(dfs|pfs|rfs|dss)", normalise_name(text))
    )


def is_death_name(text: str) -> bool:
    """Return whether `text` names death from any cause."""
    spaced_text = _normalise_separators(text)
    return not is_other_event_name(text) and bool(
        _DEATH.search(spaced_text) or re.search(r"\bos\b|overall|surv", spaced_text)
    )


def is_last_contact_name(column: str) -> bool:
    """Return whether `column` names a last contact: "Last seen" does, "Last updated" does not."""
    return bool(_LAST_CONTACT.search(normalise_name(column)))


def _normalise_separators(text: str) -> str:
    return " ".join(re.split(r"[\W_]+", text.casefold()))


def _parse_name(name: str) -> _ParsedName:
    bare_name = normalise_name(strip_brackets(name))
    name_without_status = _STATUS.sub("", bare_name)
    is_time = bool(_TIME.search(name_without_status) or _TIME_IN_BRACKETS.search(name))
    is_status = name_without_status != bare_name or bool(_DEATH.search(bare_name))
    stem = name_without_status
    if is_time:
        stem = re.sub("^(to|of)|in$", "", _TIME.sub("", stem))
    outcome = next(
        (key for key, pattern in _PATTERN_BY_OUTCOME.items() if re.fullmatch(pattern, stem)), stem
    )
    return _ParsedName(name, is_time, is_status, stem, outcome)


def _is_time_status_pair(time: _ParsedName, event: _ParsedName) -> bool:
    """Return whether `time` and `event` can be the two columns of one endpoint."""
    is_same_outcome = event.outcome in (time.outcome, _EVENT_BY_OUTCOME.get(time.outcome))
    if event.is_time or not is_same_outcome:
        return False
    if time.is_time and event.is_status:
        return True
    has_clear_roles = time.is_time or (event.is_status and not time.is_status)
    return has_clear_roles and bool(_OUTCOME.search(time.stem))


def _rank_pair(time: _ParsedName, event: _ParsedName) -> tuple[bool, ...]:
    """Return a sort key that is lowest for the most likely pair.

    A bare "Event" or "Months" could belong to any outcome, so it ranks after a specific name.
    """
    has_event_in_both = all("event" in normalise_name(column.name) for column in (time, event))
    return (
        time.outcome != "os",
        not time.stem,
        bool(re.fullmatch(_UNIT, normalise_name(time.name))),
        event.outcome != time.outcome,
        not (event.stem or has_event_in_both),
        not has_event_in_both and not time.stem,
        event.stem != time.stem,
    )
