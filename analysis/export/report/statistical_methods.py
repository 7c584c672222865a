"""Assemble a report's statistical methods paragraph from the notes of its panels."""

from collections.abc import Iterable, Mapping

from nicheboard.analysis.config.defaults import PERMUTATION_COUNT
from nicheboard.analysis.panels.catalogue import PANELS
from nicheboard.analysis.panels.methods import MethodsNote, MethodsTopic
from nicheboard.analysis.panels.panel import Panel

from .citations import Citations
from .sections import ReportSection

# These two depend on a panel's result, so no spec declares them.
_FIRTH_NOTE = MethodsNote(
    lambda context, cite: [
        f"Estimates that would be infinite have Firth's penalty {cite('firth')}."
    ],
    MethodsTopic.FIRTH_PENALTY,
)
_P_SEARCH_NOTE = MethodsNote(
    lambda context, cite: [
        (
            "Each p_search is corrected for the search over all levels, units and candidate k, by "
            f"the largest statistic in {PERMUTATION_COUNT:,} permutations {cite('westfall')}; it "
            "is not corrected for trying other endpoints, filters or covariates."
        )
    ],
    MethodsTopic.SEARCH_CORRECTION,
)


def format_statistical_methods(sections: Iterable[ReportSection], cite: Citations) -> str:
    """Return the methods paragraph, which is empty if no panel has a statistical test."""
    sentences = (
        sentence
        for section in sections
        for note in _list_methods_notes(section.panels)
        for sentence in note.format_sentences(section.context, cite)
    )
    return " ".join(dict.fromkeys(sentences))


def _list_methods_notes(panels: Mapping[str, Panel]) -> list[MethodsNote]:
    """Return the notes of `panels`, sorted by topic and then in the catalogue's order."""
    notes = [note for name in PANELS if name in panels for note in PANELS[name].methods]
    if any(panel.has_firth_estimates for panel in panels.values()):
        notes.append(_FIRTH_NOTE)
    if any(panel.has_p_search for panel in panels.values()):
        notes.append(_P_SEARCH_NOTE)
    return sorted(dict.fromkeys(notes), key=lambda note: note.topic)
