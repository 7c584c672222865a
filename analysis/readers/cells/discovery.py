"""Find the sources of cells among the user's paths and objects, and name their slides."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.core.column_names import filter_by_pattern
from nicheboard.analysis.core.errors import InputError, format_list
from nicheboard.analysis.core.progress import Progress

from ..archives import is_archive, strip_temporary_prefix
from ..directories import is_container, is_zarr_store, list_input_files
from ..file_types import TABLE_EXTENSIONS, get_extension, get_stem
from ..instruments.catalogue import detect_instrument
from ..instruments.instrument import PLAIN_TABLE, Instrument
from ..tables.formats import open_tables
from ..tables.statistical_formats import find_catalog
from ..tables.table import TableFile, wrap_data_frame
from .file_pairs import (
    FilePair,
    drop_segmented_if_binned,
    find_pair_by_measurements,
    find_pair_by_positions,
    select_preferred_pairs,
)
from .source import DiscoveredSource
from .table_source import TabularCellSource

if TYPE_CHECKING:
    from anndata import AnnData

type CellInput = str | os.PathLike[str] | pd.DataFrame | AnnData


def to_input_list(cells: CellInput | Sequence[CellInput]) -> list[CellInput]:
    """Return `cells`, which is one input or a sequence of inputs, as a list."""
    return list(cells) if isinstance(cells, Sequence) and not isinstance(cells, str) else [cells]


def discover_sources(
    inputs: Sequence[CellInput], columns: ColumnOptions, scratch: ExitStack, progress: Progress
) -> list[DiscoveredSource]:
    """Open the sources of cells in `inputs`, without reading them.

    Sources that were unpacked from an archive can be read until `scratch` closes.
    """
    sources: list[DiscoveredSource] = []
    for number, item in enumerate(inputs, start=1):
        if isinstance(item, str | os.PathLike):
            # Unlike Path.resolve, abspath keeps the name of a symbolic link.
            path = Path(os.path.abspath(item))  # noqa: PTH100
            sources += _discover_at_path(path, columns, scratch, progress)
        else:
            sources.append(_wrap_object(item, f"cells {number}" if len(inputs) > 1 else "cells"))
    # If both files of a pair were given, the pair was discovered twice.
    sources = list({(source.path_parts, source.files[-1:]): source for source in sources}.values())
    _validate_distinct_tables(sources)
    return _disambiguate_slide_names(sources)


def _wrap_object(cells: pd.DataFrame | AnnData, name: str) -> DiscoveredSource:
    if isinstance(cells, pd.DataFrame):
        return DiscoveredSource(_build_table_source(wrap_data_frame(cells, name)), (name,), name)
    # Importing anndata takes a second, so other formats do not import it.
    from .anndata_source import wrap_anndata

    return DiscoveredSource(wrap_anndata(cells, name), (name,), name)


def _discover_at_path(
    path: Path, columns: ColumnOptions, scratch: ExitStack, progress: Progress
) -> list[DiscoveredSource]:
    if not is_container(path):
        return _discover_in_file(path, columns)
    sources = _discover_in_container(path, list_input_files(path, scratch), columns, progress)
    return [_replace_temporary_paths(source, path) for source in sources]


def _replace_temporary_paths(source: DiscoveredSource, container: Path) -> DiscoveredSource:
    """Make an unpacked `source` refer to its archive instead of to a temporary directory."""
    if source.files[-1].is_relative_to(container):
        return source
    candidates = [container] if is_archive(container) else sorted(container.rglob("*"))
    archives = tuple(filter(is_archive, candidates))
    return replace(source, path_parts=strip_temporary_prefix(source.path_parts), files=archives)


def _discover_in_file(path: Path, columns: ColumnOptions) -> list[DiscoveredSource]:
    """Return the source at `path`, or one source per sheet if several sheets have positions."""
    stem = get_stem(path)
    path_parts = (*path.parent.parts, stem)
    if path.is_file() and (pair := find_pair_by_measurements(path) or find_pair_by_positions(path)):
        return [pair.open_source()]
    if _is_anndata(path):
        from .anndata_source import open_anndata

        return [DiscoveredSource(open_anndata(path), path_parts, stem, (path,))]
    tables = {sheet: _build_table_source(file) for sheet, file in open_tables(path).items()}
    cell_tables = {sheet: table for sheet, table in tables.items() if table.has_positions(columns)}
    if len(cell_tables) > 1:
        return [
            DiscoveredSource(table, (*path_parts, sheet), sheet, (path,))
            for sheet, table in cell_tables.items()
        ]
    table = next(iter((cell_tables or tables).values()))
    files = (catalog, path) if (catalog := find_catalog(path)) else (path,)
    return [DiscoveredSource(table, path_parts, table.instrument.parse_slide_name(stem), files)]


def _discover_in_container(
    container: Path, files: Sequence[Path], columns: ColumnOptions, progress: Progress
) -> list[DiscoveredSource]:
    """Return the file pairs among `files` or, if there are none, the tables and AnnData files."""
    pairs = _find_file_pairs(files, progress)
    sources = [pair.open_source() for pair in pairs] or _discover_single_files(files, columns)
    if not sources:
        raise InputError(
            f"There is no table in {container.name}. Give CSV, Excel, Parquet or h5ad files, or an "
            "instrument's whole output folder."
        )
    used_files = {file for source in sources for file in source.files}
    pair_roots = {pair.root for pair in pairs}
    unused_names = [
        file.name
        for file in files
        if file not in used_files and pair_roots.isdisjoint(file.parents)
    ]
    if unused_names:
        progress.report_notice(f"Not read in {container.name}: {format_list(unused_names)}.")
    return sources


def _find_file_pairs(files: Sequence[Path], progress: Progress) -> list[FilePair]:
    """Return one pair per slide, ignoring incomplete pairs nested in a complete pair's output."""
    pairs = list(filter(None, map(find_pair_by_measurements, files)))
    pairs = select_preferred_pairs(drop_segmented_if_binned(pairs, progress))
    complete_roots = {
        pair.path_parts[: len(pair.root.parts)] for pair in pairs if pair.positions_path
    }
    return [
        pair
        for pair in pairs
        if pair.positions_path
        or pair.pairing.is_named_by_file
        or pair.path_parts[:-2] not in complete_roots
    ]


def _discover_single_files(files: Sequence[Path], columns: ColumnOptions) -> list[DiscoveredSource]:
    sources, cell_sources = [], []
    for file in files:
        for source in _try_open_file(file, columns):
            sources.append(source)
            if _has_cells(source, columns):
                cell_sources.append(source)
    # If none has cells, reading the first raises an error that says what it lacks.
    return _select_primary_tables(cell_sources) or sources[:1]


def _try_open_file(path: Path, columns: ColumnOptions) -> list[DiscoveredSource]:
    """Return the sources in `path`, or none if it is not a table.

    An unreadable table raises, as skipping it could lose a slide. The exception is a ".txt" file
    without "cell" in its name, which is probably a note.
    """
    if get_extension(path) not in TABLE_EXTENSIONS and not _is_anndata(path):
        return []
    try:
        return _discover_in_file(path, columns)
    except InputError:
        if get_extension(path) == ".txt" and "cell" not in path.name.casefold():
            return []
        raise


def _has_cells(discovered: DiscoveredSource, columns: ColumnOptions) -> bool:
    source = discovered.source
    if not isinstance(source, TabularCellSource):
        return True
    has_cells = source.has_positions(columns) and not source.rejection_reason
    source.file.release_head()
    return has_cells


def _select_primary_tables(sources: list[DiscoveredSource]) -> list[DiscoveredSource]:
    """Return one instrument table per slide, or all `sources` if none is from an instrument.

    Other tables next to an instrument's are derived from them. An instrument can also write several
    tables per slide: MCMICRO writes one for each mask.
    """
    instrument_tables = [source for source in sources if _get_instrument(source) != PLAIN_TABLE]
    best_by_slide: dict[tuple[str, ...], DiscoveredSource] = {}
    for source in sorted(instrument_tables, key=_rank_file):
        best_by_slide.setdefault(_get_slide_key(source), source)
    primary_tables = [
        source for source in instrument_tables if source is best_by_slide[_get_slide_key(source)]
    ]
    return primary_tables or sources


def _get_instrument(discovered: DiscoveredSource) -> Instrument:
    source = discovered.source
    return source.instrument if isinstance(source, TabularCellSource) else PLAIN_TABLE


def _get_slide_key(source: DiscoveredSource) -> tuple[str, ...]:
    return (*source.path_parts[:-1], source.slide_name)


def _rank_file(source: DiscoveredSource) -> list[bool]:
    """Return a sort key by which the preferred of several files with the same cells comes first."""
    patterns = (*_get_instrument(source).preferred_file_patterns, ".*_cell")
    return [not filter_by_pattern(pattern, source.path_parts[-1:]) for pattern in patterns]


def _validate_distinct_tables(sources: Sequence[DiscoveredSource]) -> None:
    """Raise if two sources are variants of one table, as a shell wildcard can select."""
    stem_by_slide: dict[tuple[str, ...], str] = {}
    for source in sources:
        if _get_instrument(source).preferred_file_patterns:
            stem = source.path_parts[-1]
            first_stem = stem_by_slide.setdefault(_get_slide_key(source), stem)
            if first_stem != stem:
                raise InputError(
                    f"{first_stem} and {stem} hold the same cells. Give only one of them."
                )


def _build_table_source(file: TableFile) -> TabularCellSource:
    return TabularCellSource(file, detect_instrument(file.column_names))


def _is_anndata(path: Path) -> bool:
    return get_extension(path) == ".h5ad" or is_zarr_store(path)


def _disambiguate_slide_names(sources: list[DiscoveredSource]) -> list[DiscoveredSource]:
    """If default names such as "region_0" repeat, name slides by the path parts that differ."""
    if len({source.slide_name for source in sources}) == len(sources):
        return sources
    paths = [source.path_parts for source in sources]
    prefix_length = _count_common_parts(paths)
    suffix_length = _count_common_parts([parts[prefix_length:][::-1] for parts in paths])
    names = ["_".join(parts[prefix_length : len(parts) - suffix_length]) for parts in paths]
    return [
        replace(source, slide_name=name or source.slide_name)
        for source, name in zip(sources, names, strict=True)
    ]


def _count_common_parts(paths: Sequence[tuple[str, ...]]) -> int:
    """Return the length of the longest common prefix of `paths`."""
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))
