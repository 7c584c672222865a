"""Find and redact a cohort's patient and slide ids in text that users have written."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import PurePath

from nicheboard.analysis.data.clinical_table import ClinicalTable
from nicheboard.analysis.data.cohort import Cohort
from nicheboard.analysis.data.endpoints import to_labels
from nicheboard.analysis.storage.notes import ClusterNames
from nicheboard.analysis.storage.run import Run

# Such ids also occur in ordinary text: short numbers, single characters and plain words.
_AMBIGUOUS_ID_PATTERN = re.compile(r"[\d\W_]{1,6}|.|[a-z]{1,7}", re.DOTALL)
_ID_LIST_PATTERN = re.compile(
    r"(?<![^\W_])(?:patient|pt|case|donor|subject|slide|sample)s?+"
    r"(?:[ _]?(?:no|nr|number|id)s?\b)?(?![a-z])[ .:#_-]{0,3}"
    r"([^\W_]+(?:(?:,? and |,? or | to |, ?| & |/| ?[-–] ?)#?\d+)*)",
    re.IGNORECASE,
)
_TOKEN_PATTERN = re.compile(r"[^\W_]+")
# The alternatives before the group are Nicheboard's own numbers, and percentages.
_NUMBER_PATTERN = re.compile(
    r"\b(?:CN|SG|LD|[Ll]evel|[Rr]un|k ?=) ?\d+|[\d.]+ ?%|(?<![^\W_])(\d+(?:[._]\d+)*)(?![^\W_])"
)
_MIN_SUBSTRING_ID_LENGTH = 7
_SECONDARY_ID_PATTERN = re.compile(r"(?=.*\d)\S{4,40}")


@dataclass(frozen=True)
class IdRedactor:
    """Finds and replaces `ids`, which are those of patients and slides."""

    ids: frozenset[str]

    def redact_text(self, text: str) -> str:
        """Replace each unambiguous id in `text` by a placeholder such as "[id 7]".

        Different ids get different placeholders. A short number is never replaced: see
        `find_possible_ids`.
        """
        return self._id_pattern.sub(self._format_placeholder, text)

    def find_possible_ids(self, text: str, is_free_text: bool) -> list[tuple[int, int]]:
        """Return the spans of `text`, in order, that may be ids but that `redact_text` leaves.

        These are the numbers and ids after a word such as "patient" and, in free text, every number
        that equals an id.
        """
        spans = {
            token.span()
            for token in _iter_listed_tokens(text)
            if token[0].isdigit() or token[0].casefold() in self._placeholder_numbers
        }
        for match in _NUMBER_PATTERN.finditer(text) if is_free_text else ():
            if match[1] and match[1].lstrip("0") in self._unpadded_ids:
                spans.add(match.span())
        placeholders = [match.span() for match in re.finditer(r"\[id \d+\]", text)]
        return sorted(
            span for span in spans if not any(start <= span[0] < end for start, end in placeholders)
        )

    def redact_cluster_names(self, cluster_names: ClusterNames) -> ClusterNames:
        """Return `cluster_names` with `redact_text` applied to its names and classes."""
        names = tuple(map(self.redact_text, cluster_names.names))
        classes = tuple(map(self.redact_text, cluster_names.classes))
        return cluster_names.model_copy(update={"names": names, "classes": classes})

    def redact_run(self, run: Run) -> Run:
        """Return `run` with `redact_text` applied to its suggested neighbourhood names."""
        summaries = {
            key: replace(summary, names=list(map(self.redact_text, summary.names)))
            for key, summary in run.summaries.items()
        }
        return replace(run, summaries=summaries)

    def contains_id(self, text: str) -> bool:
        """Return whether `text` names a patient or a slide."""
        is_listed = any(
            token[0].casefold() in self._placeholder_numbers for token in _iter_listed_tokens(text)
        )
        return is_listed or self.redact_text(text) != text

    def is_identifying_file_name(self, name: str) -> bool:
        """Like `contains_id`, for a file `name`, in which even a bare number can be a slide id."""
        tokens = {*re.split(r"[\W_]+", name.casefold()), PurePath(name).stem.casefold()}
        return self.contains_id(name) or not tokens.isdisjoint(self._placeholder_numbers)

    def _format_placeholder(self, match: re.Match[str]) -> str:
        number = self._placeholder_numbers.get(match[0].casefold())
        return f"[id {number}]" if number else match[0]

    @cached_property
    def _placeholder_numbers(self) -> dict[str, int]:
        """The number of each case-folded id. Their order reveals nothing without all the ids."""
        names = sorted({name.casefold() for name in self.ids})
        salt = hashlib.sha256(repr(names).encode()).digest()
        names.sort(key=lambda name: hashlib.sha256(salt + name.encode()).digest())
        return {name: number for number, name in enumerate(names, start=1)}

    @cached_property
    def _unpadded_ids(self) -> set[str]:
        return {name.lstrip("0") for name in self.ids}

    @cached_property
    def _id_pattern(self) -> re.Pattern[str]:
        """Matches a long id anywhere, a numeric id as a whole number, and a short id as a word."""
        unambiguous_ids = (name for name in self.ids if not _AMBIGUOUS_ID_PATTERN.fullmatch(name))
        long_ids: list[str] = []
        numeric_ids: list[str] = []
        short_ids: list[str] = []
        for name in sorted(unambiguous_ids, key=len, reverse=True):
            if name.isdigit():
                numeric_ids.append(name)
            elif len(name) >= _MIN_SUBSTRING_ID_LENGTH:
                long_ids.append(name)
            else:
                short_ids.append(name)
        return re.compile(
            rf"{_join_alternatives(long_ids)}"
            rf"|(?<!\d)(?<!\d\.)(?:{_join_alternatives(numeric_ids)})(?!\.?\d)"
            rf"|(?<![^\W_])(?:{_join_alternatives(short_ids)})(?![^\W_])",
            re.IGNORECASE,
        )


def _join_alternatives(texts: list[str]) -> str:
    """Return a pattern that matches any of `texts`, or nothing if there are none."""
    return "|".join(map(re.escape, texts)) or "(?!)"


def _iter_listed_tokens(text: str) -> Iterator[re.Match[str]]:
    """Yield the words and numbers that follow a word such as "patient", ranges included."""
    for match in _ID_LIST_PATTERN.finditer(text):
        yield from _TOKEN_PATTERN.finditer(text, *match.span(1))


@lru_cache(maxsize=32)
def build_id_redactor(cohort: Cohort, clinical: ClinicalTable | None) -> IdRedactor:
    """Return the redactor of the cohort's ids, and of the secondary ids in `clinical`."""
    names = {*cohort.slides["slide"], *cohort.slides["patient"]}
    if clinical:
        for _, column in clinical.patients[clinical.identifier_columns].items():
            values = column.dropna()
            if values.is_unique:
                names.update(filter(_SECONDARY_ID_PATTERN.fullmatch, to_labels(values).astype(str)))
    return IdRedactor(frozenset(names))
