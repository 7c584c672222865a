"""Normalise and match column names regardless of case, accents and punctuation."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache

from .errors import InputError, format_list

_NUCLEAR_STAIN_PATTERN = re.compile(
    r"dapi|hoechst|histoneh3$|dna\d*$|ir19[13]|19[13]ir|^nucle(i|us)$"
)


@lru_cache(2**17)
def normalise_name(name: str) -> str:
    """Return the letters and digits of `name`, in lower case and without accents."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", name).casefold()).replace("μ", "u")


def strip_brackets(name: str) -> str:
    """Return `name` without a bracketed remark or unit, as in "Death (1 = yes)"."""
    return re.sub(r"\([^()]{2,}\)|\([dmy]\)|\[.*?\]", "", name)


def split_words(name: str) -> list[str]:
    """Split a name such as "cellID (µm)" into normalised words: cell, id, um."""
    parts = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", unicodedata.normalize("NFC", name))
    return [normalise_name(part) for part in parts if part]


def filter_by_pattern(pattern: str, names: Iterable[str]) -> list[str]:
    """Return the `names` that fully match the regular expression `pattern`, ignoring case."""
    return list(filter(re.compile(pattern, re.IGNORECASE).fullmatch, names))


def make_names_unique(names: Sequence[str]) -> tuple[str, ...]:
    """Suffix repeated `names` as anndata does: the second "TBCE" becomes "TBCE-1"."""
    used_names = set(names)
    counts = Counter[str]()
    unique_names = []
    for name in names:
        unique_name = name
        while counts[name] and unique_name in used_names:
            unique_name = f"{name}-{counts[name]}"
            if unique_name in used_names:
                counts[name] += 1
        counts[name] += 1
        used_names.add(unique_name)
        unique_names.append(unique_name)
    return tuple(unique_names)


def is_nuclear_stain(name: str) -> bool:
    """Return whether `name` is that of a marker or channel that stains every nucleus."""
    return bool(_NUCLEAR_STAIN_PATTERN.search(normalise_name(name)))


def resolve_column_name(
    name: str, columns: Collection[str], source: str, option: str | None
) -> str:
    """Return the element of `columns` that `name` refers to, ignoring case and punctuation.

    `source` names the table in the error message. `option` is the Python keyword through which
    the user gave `name`, if any.

    Raises:
        InputError: no column matches, or several do. The message suggests similar names.
    """
    if name in columns:
        return name
    matches = [column for column in columns if normalise_name(column) == normalise_name(name)]
    if len(matches) == 1:
        return matches[0]
    if suggestions := matches or get_close_matches(name, columns, n=3):
        advice = f"Did you mean {format_list(suggestions)}?"
    else:
        advice = f"It has {format_list(columns, 20)}."
    raise InputError(
        f'{source}: there is no column "{name}". {advice}', options=[option] if option else []
    )


def find_column(names: Iterable[str], columns: Collection[str]) -> str | None:
    """Return the column whose normalised name comes first in `names`, which are normalised."""
    column_by_name = {normalise_name(column): column for column in reversed(list(columns))}
    return next((column_by_name[name] for name in names if name in column_by_name), None)
