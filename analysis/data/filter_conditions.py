"""Parse and evaluate filters on patients or slides, such as "stage=3", "stage 3" or "age>70"."""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import MAX_CATEGORIES
from nicheboard.analysis.core.arrays import BoolArray, FloatArray
from nicheboard.analysis.core.column_names import normalise_name, resolve_column_name
from nicheboard.analysis.core.errors import InputError, format_list

from .endpoints import to_labels

_COMPARATOR_BY_SPELLING = {"==": "=", ":": "=", "": "=", "!=": "≠", "<=": "≤", ">=": "≥"}
_INEQUALITIES = {"<": operator.lt, "≤": operator.le, ">": operator.gt, "≥": operator.ge}
_COMPARATOR_AND_VALUE = re.compile(r"\s*(==|!=|<=|>=|[=:≠<≤>≥]|\s)\s*(.+)", re.DOTALL)
_NUMBER = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*%?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Condition:
    """A comparison of a `column` with a `value`. `comparator` is one of = ≠ < ≤ > ≥."""

    column: str
    comparator: str
    value: str

    def __str__(self) -> str:
        return f"{self.column} {self.comparator} {self.value}"

    def parse_numbers(self) -> list[float]:
        """Return `value` parsed as comma-separated numbers."""
        matches = [_NUMBER.fullmatch(part) for part in self.value.split(",")]
        if not all(matches):
            raise InputError(
                f'"{self.value}" in "{self}" is not a number. Write one such as 70 or 0.5.'
            )
        return [float(match[1]) for match in matches if match]

    def resolve_levels(self, column: pd.Series) -> list[str]:
        """Return the labels of `column` that `value` names, singly or separated by commas."""
        labels = list(to_labels(column.dropna().drop_duplicates().sort_values()))
        label_by_name = {label.casefold(): label for label in labels}
        label_by_name |= {label: label for label in labels}
        is_single_label = self.value.casefold() in label_by_name or self.value in label_by_name
        names = [self.value] if is_single_label else list(map(str.strip, self.value.split(",")))
        if pd.api.types.is_numeric_dtype(column):
            names = list(map(_normalise_number, names))
        for name in names:
            if name not in label_by_name and name.casefold() not in label_by_name:
                # The requester may have no permission to see ids or individual patients' values.
                is_private = self.column in ("patient", "slide") or len(labels) > MAX_CATEGORIES
                hint = "" if is_private else f" It has {format_list(labels)}."
                raise InputError(f'"{self.column}" has no value "{name}". Check it.{hint}')
        return [label_by_name.get(name) or label_by_name[name.casefold()] for name in names]

    def evaluate_column(self, column: pd.Series) -> pd.Series:
        """Return whether each id in the index of `column` meets the condition.

        An id may repeat, and then one matching value suffices. Ids with no value are omitted.
        """
        column = column.dropna()
        if self.comparator not in _INEQUALITIES:
            is_met = to_labels(column).isin(self.resolve_levels(column))
        elif not pd.api.types.is_numeric_dtype(column):
            raise InputError(f'"{self.column}" holds no numbers. In "{self}", use = or != instead.')
        else:
            is_met = pd.Series(self.evaluate_numbers(column.to_numpy()), column.index)
        is_met = is_met.groupby(level=0, sort=False).any().astype("boolean")
        return ~is_met if self.comparator == "≠" else is_met

    def evaluate_numbers(self, values: FloatArray) -> BoolArray:
        """Return a mask of the `values` that satisfy this inequality."""
        if self.comparator not in _INEQUALITIES:
            raise InputError(f'"{self.column}" holds numbers. In "{self}", use < or > instead.')
        if len(thresholds := self.parse_numbers()) > 1:
            raise InputError(f'"{self}" needs one number. Write a fraction with a point: 0.5.')
        return np.asarray(_INEQUALITIES[self.comparator](values, thresholds[0]))


def parse_condition(text: str, columns: Sequence[str], source: str, option: str) -> Condition:
    """Parse `text` as a condition on one of `columns`.

    A column name may itself contain comparators and spaces, so every split of `text` is tried and
    the longest exact name wins. `source` and `option` are as in `resolve_column_name`.
    """
    text = text.strip()
    # Each candidate is a name, a comparator (empty for a space) and a value, longest name first.
    candidates = [
        (text[:end], match[1].strip(), match[2])
        for end in range(len(text), 0, -1)
        if (match := _COMPARATOR_AND_VALUE.fullmatch(text, end)) and not text[end - 1].isspace()
    ]
    if not candidates:
        raise InputError(
            f'"{text}" needs a column and a value, as in stage=3.',
            options=[option] if option else [],
        )
    normalised_names = set(map(normalise_name, columns))
    exact_splits = [split for split in candidates if split[0] in columns]
    similar_splits = [
        split for split in reversed(candidates) if normalise_name(split[0]) in normalised_names
    ]
    explicit_splits = [split for split in reversed(candidates) if split[1]]
    name, spelling, value = (exact_splits or similar_splits or explicit_splits or candidates)[0]
    comparator = _COMPARATOR_BY_SPELLING.get(spelling, spelling)
    return Condition(resolve_column_name(name, columns, source, option), comparator, value)


def evaluate_conditions(
    conditions: Iterable[Condition], get_column: Callable[[str], pd.Series], index: pd.Index
) -> pd.Series:
    """Return whether each id in `index` meets all `conditions`, or NA where that is unknown.

    Equalities on the same column are alternatives. `get_column` returns a column by its name.
    """
    result = pd.Series(True, index, "boolean")
    for alternatives in _group_alternatives(conditions):
        masks = (
            condition.evaluate_column(get_column(condition.column)).reindex(index)
            for condition in alternatives
        )
        result = result & reduce(operator.or_, masks)
    return result


def format_conditions(conditions: Iterable[Condition]) -> str:
    """Return `conditions` as text, such as "stage = II or III and age > 70"."""
    return " and ".join(
        " or ".join([str(first), *(condition.value for condition in alternatives)])
        for first, *alternatives in _group_alternatives(conditions)
    )


def _normalise_number(text: str) -> str:
    """Return a number as `to_labels` formats it, and any other `text` unchanged."""
    match = _NUMBER.fullmatch(text)
    return f"{float(match[1]):.15g}" if match else text


def _group_alternatives(conditions: Iterable[Condition]) -> list[list[Condition]]:
    """Group the equalities by column. Any other condition is a group of its own."""
    groups: dict[object, list[Condition]] = {}
    for condition in conditions:
        key = condition.column if condition.comparator == "=" else condition
        groups.setdefault(key, []).append(condition)
    return list(groups.values())
