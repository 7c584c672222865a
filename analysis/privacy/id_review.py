"""Find the numbers in a report's text that may be ids, for its author to review."""

from collections.abc import Iterable, Iterator

from nicheboard.analysis.core.errors import InputError

from .redacted_study import RedactedStudy

# The number of characters that are quoted on each side of a possible id.
_CONTEXT_LENGTH = 25
_MAX_LISTED_EXCERPTS = 20


class PossibleIdsError(InputError):
    """Text that would be shared may contain ids, and its author has not reviewed it."""

    def __init__(self, excerpts: list[str]) -> None:
        excerpt_list = "; ".join(excerpts[:_MAX_LISTED_EXCERPTS])
        if len(excerpts) > _MAX_LISTED_EXCERPTS:
            excerpt_list += f"; and {len(excerpts) - _MAX_LISTED_EXCERPTS:,} more"
        super().__init__(
            f"These may be ids of patients or slides: {excerpt_list}. Reword any that is an id. If "
            "none is, confirm that you have checked them.",
            options=["ids_checked"],
        )
        self.excerpts = excerpts


def find_possible_ids(study: RedactedStudy, notes: Iterable[str]) -> list[str]:
    """Return an excerpt of each text that may contain an id: of `notes`, and of `study`'s names."""
    texts = [(note, True) for note in notes] + [(name, False) for name in _iter_names(study)]
    excerpts = []
    for text, is_free_text in dict.fromkeys(texts):
        if spans := study.id_redactor.find_possible_ids(text, is_free_text):
            start = max(0, spans[0][0] - _CONTEXT_LENGTH)
            end = spans[-1][1] + _CONTEXT_LENGTH
            excerpt = "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
            numbers = ", ".join(dict.fromkeys(text[slice(*span)] for span in spans))
            excerpts.append(f'{numbers} in "{" ".join(excerpt.split())}"')
    return excerpts


def _iter_names(study: RedactedStudy) -> Iterator[str]:
    """Yield the names that users entered, for all runs, as some panels compare runs."""
    yield from (study.name, *study.cohort.cell_type_names)
    for run_id in study.run_ids:
        yield study.read_run_description(run_id).name
        for cluster_names in study.read_cluster_names(run_id).values():
            yield from (*cluster_names.names, *cluster_names.classes)
