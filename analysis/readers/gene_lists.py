"""Read gene sets from a GMT file, and ligand-receptor pairs from a table."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from nicheboard.analysis.config.limits import MAX_GENE_FILE_BYTES
from nicheboard.analysis.core.column_names import normalise_name, split_words
from nicheboard.analysis.core.errors import InputError, format_count, format_list
from nicheboard.analysis.core.progress import Progress

from .clinical.raw_table import TableSource, read_raw_table
from .tables.read_errors import translate_read_errors
from .tables.text import read_text

ProteinComplex = tuple[str, ...]

# The words with which the name of each required column may start.
_PAIR_COLUMN_PREFIXES = {
    "ligand": ("ligand", "source", "from"),
    "receptor": ("receptor", "target", "to"),
}


class MarkerLookup:
    """Matches gene names to a study's marker `names`, ignoring case and punctuation."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        normalised_names = {normalise_name(name): name for name in names}
        self._marker_by_name = normalised_names | {name: name for name in names}

    def find_marker(self, name: str) -> str | None:
        """Return the marker that matches `name`, or None."""
        exact_match = self._marker_by_name.get(name.strip())
        return exact_match or self._marker_by_name.get(normalise_name(name))

    def find_markers(self, names: Iterable[str]) -> tuple[str, ...]:
        """Return the distinct markers that match any of `names`."""
        return tuple(dict.fromkeys(filter(None, map(self.find_marker, names))))

    def find_subunits(self, name: str) -> ProteinComplex:
        """Return the markers of a complex such as "ITGA4_ITGB1", or () if any is absent."""
        if marker := self.find_marker(name):
            return (marker,)
        subunits = list(filter(None, re.split(r"[_+&,; ]", name)))
        return self.find_markers(subunits) if all(map(self.find_marker, subunits)) else ()


def read_gene_sets(
    path: Path, lookup: MarkerLookup, progress: Progress
) -> dict[str, tuple[str, ...]]:
    """Return the markers of each gene set that has any, by the name of the set.

    Each line of the GMT file at `path` has a name, a description and genes, separated by tabs.
    """
    with translate_read_errors(path.name, "a GMT file"):
        lines = read_text(path, MAX_GENE_FILE_BYTES, "Give fewer sets.").splitlines()
    rows = [[field.strip().strip('"') for field in line.split("\t")] for line in lines]
    genes_by_set = {row[0]: row[2:] for row in rows if row[0] and any(row[2:])}
    if not genes_by_set:
        raise InputError(
            f"{path.name} is not a GMT file. Each line must have a name, a description and genes, "
            "separated by tabs."
        )
    gene_sets = {
        name: markers
        for name, genes in genes_by_set.items()
        if (markers := lookup.find_markers(genes))
    }
    _report_usable_count(len(gene_sets), len(genes_by_set), "gene set", path.name, lookup, progress)
    return gene_sets


def read_ligand_receptor_pairs(
    source: TableSource, lookup: MarkerLookup, progress: Progress
) -> list[tuple[ProteinComplex, ProteinComplex]]:
    """Return the distinct (ligand, receptor) pairs in `source` whose subunits are all markers."""
    table = read_raw_table(source, "The pairs", lambda names: len(_find_pair_columns(names))).table
    columns = _find_pair_columns(table.columns)
    if len(columns) < len(_PAIR_COLUMN_PREFIXES):
        raise InputError(
            f'{table.source}: the table needs columns named "ligand" and "receptor". It has '
            f"{format_list(table.columns)}."
        )
    ligands, receptors = (table.columns[name].to_pylist() for name in columns)
    name_pairs = dict.fromkeys(
        (str(ligand), str(receptor))
        for ligand, receptor in zip(ligands, receptors, strict=True)
        if ligand and receptor
    )
    marker_pairs = dict.fromkeys(
        (lookup.find_subunits(ligand), lookup.find_subunits(receptor))
        for ligand, receptor in name_pairs
    )
    usable_pairs = [pair for pair in marker_pairs if all(pair)]
    _report_usable_count(len(usable_pairs), len(name_pairs), "pair", table.source, lookup, progress)
    return usable_pairs


def _find_pair_columns(names: Collection[str]) -> list[str]:
    """Return the ligand and receptor columns, preferring "ligand_gene_symbol" to "ligand_id"."""

    def rank_column(name: str) -> tuple[bool, int]:
        return "symbol" not in normalise_name(name), len(name)

    first_words = {name: words[0].rstrip("s") for name in names if (words := split_words(name))}
    columns = []
    for prefixes in _PAIR_COLUMN_PREFIXES.values():
        if candidates := [name for name, word in first_words.items() if word in prefixes]:
            columns.append(min(candidates, key=rank_column))
    return columns


def _report_usable_count(
    usable_count: int,
    total_count: int,
    noun: str,
    source: str,
    lookup: MarkerLookup,
    progress: Progress,
) -> None:
    """Report how many entries match the study's markers, and raise if none does."""
    if not usable_count:
        raise InputError(
            f"{source}: no {noun} is among this study's markers ({format_list(lookup.names, 6)}). "
            "Use the same gene names as the study."
        )
    progress.report_notice(
        f"{usable_count:,} of {format_count(total_count, noun)} can be used with this study's "
        "markers."
    )
