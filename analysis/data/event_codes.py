"""Determine which values of a status column denote an event.

The evidence is the values, the column name and other columns, but never the follow-up times.
Throughout, `codes` is the status column as strings.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Final

import pandas as pd

from nicheboard.analysis.core.column_names import normalise_name, split_words, strip_brackets
from nicheboard.analysis.core.errors import AmbiguousInputError, InputError, format_list

from .outcome_names import is_death_name, is_last_contact_name, is_other_event_name

# Normalised entries that mean "no event" in a column of event dates.
NO_EVENT_ENTRIES: Final = ("alive", "living", "no", "none", "0")

# Patterns for normalised status values. DOD and DOC are dead of disease and of other causes; NED
# and AWD are no evidence of disease and alive with disease.
_DEAD = "dead|deceased|died|death|expired|verstorben|decedee?"
_ALIVE = "alive|living|lebt|lebend|vivante?"
_ANY_DEAD = f"({_DEAD}).*|do[dc]"
_ANY_ALIVE = f"({_ALIVE})(?!.*dead).*|ned|awd"
_RECURRED = "recur(red|rence)|relapsed?|progress(ed|ion)|recurredprogressed"
_DISEASE_FREE = f"diseasefree|ned|not?({_RECURRED})"
_CENSORED = "censor(ed)?|noevent"
_YES = "1|yes|y|true|t|checked"
_NO = "0|no|n|false|f|unchecked"
# Patterns for normalised column names.
_INVERTED_NAME = re.compile(r"cens|cnsr|alive|living|survived|survivor")
_STATE_NAME = re.compile(r"surv|free|vital|life")
_EVENT_NAME = re.compile(rf"(?:event|{_DEAD}|{_RECURRED})(?!.{{0,5}}free)")
# "1 = dead" and "dead = 1" in a column name.
_LEGEND_PATTERNS = (
    re.compile(r"(?P<code>\d+)\s*[=:]\s*(?P<label>[^\d,;|/)\]]+)"),
    re.compile(r"(?P<label>[^\d,;|/(\[=:]+)=\s*(?P<code>\d+)"),
)


def resolve_event_codes(codes: pd.Series, event_values: Collection[str]) -> tuple[str, ...]:
    """Return the `codes` that `event_values` name, and raise `InputError` if one does not occur."""
    known_values = set(map(str.casefold, codes.dropna().unique()))
    for text in event_values:
        if not _split_values(codes, text) <= known_values:
            raise InputError(
                f'No patient has "{text}" in "{codes.name}". '
                f"Specify one of {format_code_counts(codes)} as the event value.",
                options=["event_value"],
            )
    return match_codes(codes, event_values)


def match_codes(codes: pd.Series, event_values: Iterable[str]) -> tuple[str, ...]:
    """Return those of `event_values` that occur in `codes`. A text can list several with commas."""
    values = {value for text in event_values for value in _split_values(codes, text)}
    return tuple(code for code in sorted(codes.dropna().unique()) if code.casefold() in values)


def find_default_codes(codes: pd.Series, time_column: str) -> tuple[str, ...] | None:
    """Return the event codes of an endpoint that is stored without an `event_value`.

    These are the codes whose words name the event, or else 1/yes/true. Stored studies rely on this.
    """
    meanings = {code: _parse_code(code) for code in sorted(codes.dropna().unique())}
    for event_pattern, censored_pattern in [*_list_code_patterns(time_column), (_YES, _NO)]:
        if _is_full_match(f"{event_pattern}|{censored_pattern}", meanings.values()):
            return tuple(code for code in meanings if re.fullmatch(event_pattern, meanings[code]))
    return None


def infer_event_codes(
    codes: pd.Series, time_column: str, other_columns: dict[str, pd.Series]
) -> tuple[str, ...]:
    """Return the event codes that the table itself establishes.

    The evidence is, in order: words in the values, a legend in the column name, CDISC's rule for
    CNSR, a column name that names the event, and one of `other_columns` that restates the status.

    Raises:
        AmbiguousInputError: none of these determines the coding.
    """
    name = str(codes.name)
    distinct_codes = sorted(codes.dropna().unique())
    default_codes = find_default_codes(codes, time_column)
    if default_codes is not None and not (distinct_codes and is_yes_no(distinct_codes)):
        return default_codes
    if (legend_codes := _parse_legend(name, distinct_codes, time_column)) is not None:
        return legend_codes
    if split_words(name)[-1:] == ["cnsr"] and all(map(str.isdecimal, distinct_codes)):
        return tuple(code for code in distinct_codes if code == "0")
    indicator_codes = None if _is_ambiguous_name(name) else default_codes
    if indicator_codes is not None and _EVENT_NAME.search(normalise_name(strip_brackets(name))):
        return indicator_codes
    indicators = list(iter_event_indicators(other_columns, f"{time_column} {name}"))
    if indicator_codes is None:
        restated_codes = {_find_restated_code(codes, indicator) for indicator in indicators}
        if len(matches := [code for code in restated_codes if code]) == 1:
            return (matches[0],)
    elif not any(_is_contradicted(codes, indicator_codes, indicator) for indicator in indicators):
        return indicator_codes
    raise build_coding_error(codes)


def build_coding_error(codes: pd.Series) -> AmbiguousInputError:
    """Return the error that asks which of `codes` marks an event."""
    return AmbiguousInputError(
        f'The table does not say which value of "{codes.name}" means that the event happened. '
        f"Its values, with their patient counts, are {format_code_counts(codes)}. Specify those "
        "that mark an event.",
        "event_value",
        options=["codings"],
    )


def is_vital_status(column: pd.Series) -> bool:
    """Return whether `column` has words for both dead and alive, and no other values."""
    labels = [normalise_name(str(code)).lstrip("01") for code in column.dropna().unique()]
    is_one_sided = _is_full_match(_ANY_ALIVE, labels) or _is_full_match(_ANY_DEAD, labels)
    return _is_full_match(f"{_ANY_DEAD}|{_ANY_ALIVE}", labels) and not is_one_sided


def is_dead_code(code: object) -> bool:
    """Return whether the status `code` is a word for dead."""
    return _is_full_match(_ANY_DEAD, [normalise_name(str(code)).lstrip("01")])


def is_alive_code(code: object) -> bool:
    """Return whether the status `code` is a word for alive."""
    return _is_full_match(_ANY_ALIVE, [normalise_name(str(code)).lstrip("01")])


def is_yes_no(labels: Collection[str]) -> bool:
    """Return whether all `labels` are spellings of yes or no, including 1 and 0."""
    return _is_full_match(f"{_YES}|{_NO}", map(_normalise_code, labels))


def is_ambiguous_indicator(codes: pd.Series) -> bool:
    """Return whether `codes` is a yes/no column whose name leaves open if yes is the event."""
    return _is_ambiguous_name(str(codes.name)) and is_yes_no(list(codes.dropna().unique()))


def format_code_counts(codes: pd.Series) -> str:
    """Return each of `codes` with its frequency, such as "0 (18), 1 (17)"."""
    return format_list(
        f"{code} ({count})" for code, count in codes.value_counts().sort_index().items()
    )


def _split_values(codes: pd.Series, event_value: str) -> set[str]:
    """Split `event_value` at commas, except within a code such as "Dead, other cause"."""
    remainder = event_value.casefold()
    values = set()
    for code in sorted(map(str.casefold, codes.dropna().unique()), key=len, reverse=True):
        remainder, match_count = re.subn(rf"(^|,)\s*{re.escape(code)}\s*(?=,|$)", "", remainder)
        if match_count:
            values.add(code)
    values.update(value.strip() for value in remainder.split(",") if value.strip())
    return values or {event_value}


def _list_code_patterns(time_column: str) -> list[tuple[str, str]]:
    """Return the pairs of patterns (event, censored) that are plausible for `time_column`."""
    if is_other_event_name(time_column):
        return [(f"{_RECURRED}|{_DEAD}|dod|event", f"{_DISEASE_FREE}|{_ALIVE}|{_CENSORED}")]
    death_patterns = f"{_ANY_DEAD}|event", f"{_ANY_ALIVE}|{_CENSORED}"
    if is_death_name(time_column):
        return [death_patterns]
    return [death_patterns, (_RECURRED, f"{_DISEASE_FREE}|{_CENSORED}")]


def _parse_code(code: str) -> str:
    """Return `code` normalised for matching.

    For cBioPortal's "1:DECEASED" this is the digit, unless the word contradicts it.
    """
    if match := re.fullmatch(r"([01]):(.*)", code):
        opposite = (
            f"{_ALIVE}|{_CENSORED}|{_DISEASE_FREE}" if match[1] == "1" else f"{_DEAD}|{_RECURRED}"
        )
        return code if re.fullmatch(opposite, normalise_name(match[2])) else match[1]
    return _normalise_code(code)


def _normalise_code(code: str) -> str:
    return code if code[0] in "-+.0123456789" else normalise_name(code)


def _parse_legend(name: str, codes: list[str], time_column: str) -> tuple[str, ...] | None:
    """Return the event codes by a legend in `name`, such as "Status (1 = alive)".

    For a column with two codes, a label for one of them suffices.
    """
    legends = (
        {match["code"]: normalise_name(match["label"]) for match in pattern.finditer(name)}
        for pattern in _LEGEND_PATTERNS
    )
    labels = next(filter(None, legends), dict[str, str]())
    for event_pattern, censored_pattern in _list_code_patterns(time_column):
        if labels and _is_full_match(f"{event_pattern}|{censored_pattern}", labels.values()):
            is_event = {
                code: _is_full_match(event_pattern, [label]) for code, label in labels.items()
            }
            unlabelled = [code for code in codes if code not in labels]
            if len(labels) == len(unlabelled) == 1:
                is_event[unlabelled[0]] = not any(is_event.values())
            if is_event.keys() >= set(codes):
                return tuple(code for code in codes if is_event[code])
    return None


def _is_ambiguous_name(name: str) -> bool:
    """Return whether 1 could mean either event or censored under `name`, as under "censor"."""
    # cBioPortal displays OS_STATUS, in which 1 is a death, as "Overall Survival Status".
    bare_name = normalise_name(strip_brackets(name)).replace("overallsurvivalstatus", "osstatus")
    is_state = _STATE_NAME.search(bare_name) and not _EVENT_NAME.search(bare_name)
    is_negated = split_words(name)[:1] in (["no"], ["not"], ["never"])
    return bool(_INVERTED_NAME.search(normalise_name(name)) or is_state or is_negated)


def iter_event_indicators(columns: dict[str, pd.Series], endpoint_name: str) -> Iterator[pd.Series]:
    """Yield a boolean event indicator from each of `columns` that records the same kind of event.

    `endpoint_name` decides whether that is death or recurrence. Missing values are omitted.
    """
    is_death = not is_other_event_name(endpoint_name)
    for name, column in columns.items():
        values = column.dropna()
        if is_death and is_vital_status(values):
            yield values.map(is_dead_code)
        elif _is_event_column_name(name, is_death) and not values.empty:
            is_event_detail = re.search("date|cause|todeath|tore", normalise_name(name))
            if (event_codes := find_default_codes(values, name)) is not None:
                yield values.isin(event_codes)
            elif is_event_detail and len(values) < len(column):
                yield values.map(normalise_name).isin(NO_EVENT_ENTRIES).eq(False)


def _is_event_column_name(name: str, is_death: bool) -> bool:
    """Return whether `name` unambiguously refers to death or, if not `is_death`, to recurrence."""
    has_event_word = re.search(
        _DEAD if is_death else _RECURRED, normalise_name(strip_brackets(name))
    )
    return bool(has_event_word) and not (_is_ambiguous_name(name) or is_last_contact_name(name))


def _find_restated_code(codes: pd.Series, indicator: pd.Series) -> str | None:
    """Return the one of two codes that agrees with `indicator` wherever both are known."""
    known_codes = codes.reindex(indicator.index).dropna()
    event_mask = indicator[known_codes.index].astype(bool)
    if codes.nunique() != 2 or not event_mask.any():
        return None
    code = str(known_codes[event_mask].iloc[0])
    is_exact = known_codes.eq(code).equals(event_mask)
    return code if is_exact and 2 * event_mask.sum() > codes.eq(code).sum() else None


def _is_contradicted(codes: pd.Series, event_codes: Collection[str], indicator: pd.Series) -> bool:
    """Return whether `event_codes` would censor most patients for whom `indicator` has an event."""
    codes_with_event = codes.reindex(indicator.index[indicator.astype(bool)]).dropna()
    return bool(2 * codes_with_event.isin(event_codes).sum() < len(codes_with_event))


def _is_full_match(pattern: str, texts: Iterable[str]) -> bool:
    """Return whether every one of `texts` matches `pattern` in full."""
    return all(re.fullmatch(pattern, text) for text in texts)
