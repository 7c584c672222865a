"""The sentences that panels add to a report's statistical methods, and those that several share."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Final, Protocol

from nicheboard.analysis.config.defaults import MIN_SLIDE_CELLS
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.results.context import AnalysisContext

_PROFILE_DESCRIPTIONS = {
    "root-shares": "the square roots of their neighbourhood proportions",
    "root-counts": "the square roots of their neighbourhood counts",
    "log-density": "the logarithms of their neighbourhood counts per area",
    "counts": "their neighbourhood counts",
}


class MethodsTopic(IntEnum):
    """The parts of the methods paragraph, in the order in which they are printed."""

    ABUNDANCE = auto()
    SLIDE_GROUPS = auto()
    SURVIVAL_CURVES = auto()
    SMALL_GROUPS = auto()
    COMPETING_DEATHS = auto()
    COX_MODELS = auto()
    FIRTH_PENALTY = auto()
    PROPORTIONAL_HAZARDS = auto()
    RESTRICTED_MEAN = auto()
    SEARCH_CORRECTION = auto()
    CROSS_VALIDATION = auto()
    OVERLAP_TESTS = auto()
    GROUP_COMPARISON = auto()
    MARKER_CONTRAST = auto()
    AGREEMENT = auto()
    FALSE_DISCOVERY_RATE = auto()
    OTHER = auto()


class CitationFormatter(Protocol):
    """A function that adds works to a report's reference list."""

    def __call__(self, *keys: str) -> str:
        """Return a mark such as "[2, 3]" for the `keys` of works in `export.report.citations`."""


@dataclass(frozen=True)
class MethodsNote:
    """A part of the methods paragraph.

    Attributes:
        text: one sentence, or a function that returns sentences. Use a function to cite a work or
            to depend on the selection. A report prints each distinct sentence once.
        topic: determines the position of the text in the paragraph.
    """

    text: str | Callable[[AnalysisContext, CitationFormatter], Iterable[str]]
    topic: MethodsTopic = MethodsTopic.OTHER

    def format_sentences(self, context: AnalysisContext, cite: CitationFormatter) -> Iterable[str]:
        """Return the sentences that apply to `context`."""
        return [self.text] if isinstance(self.text, str) else self.text(context, cite)


def _format_slide_groups(context: AnalysisContext, cite: CitationFormatter) -> Iterator[str]:
    with suppress(InputError):  # there are no slide groups
        yield (
            f"Slides were clustered into {context.group_count} groups by k-means on "
            f"{_PROFILE_DESCRIPTIONS[context.abundances.profile]}."
        )


ABUNDANCE_NOTE: Final = MethodsNote(
    "A patient's abundance of a neighbourhood is its mean proportion over their slides of "
    f"{MIN_SLIDE_CELLS} cells or more.",
    MethodsTopic.ABUNDANCE,
)
SLIDE_GROUPS_NOTE: Final = MethodsNote(_format_slide_groups, MethodsTopic.SLIDE_GROUPS)
OVERLAP_NOTE: Final = MethodsNote(
    "Overlaps with slide groups were tested by exact hypergeometric tests.",
    MethodsTopic.OVERLAP_TESTS,
)
RAND_INDEX_NOTE: Final = MethodsNote(
    lambda context, cite: [f"Agreement is the adjusted Rand index {cite('rand')}."],
    MethodsTopic.AGREEMENT,
)
FDR_NOTE: Final = MethodsNote(
    lambda context, cite: [
        f"Each q is a Benjamini-Hochberg false discovery rate {cite('benjamini')}."
    ],
    MethodsTopic.FALSE_DISCOVERY_RATE,
)
