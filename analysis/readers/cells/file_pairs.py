"""Locate both files of an export that stores positions and measurements separately."""

import glob
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from nicheboard.analysis.core.errors import InputError, format_list
from nicheboard.analysis.core.progress import Progress

from ..instruments.catalogue import INSTRUMENTS
from ..instruments.instrument import FilePairSpec, Instrument
from ..instruments.visium import VISIUM
from ..instruments.visium_cells import VISIUM_CELLS
from ..tables.formats import open_table
from .source import DiscoveredSource
from .table_source import TabularCellSource

# The regular expression for each placeholder in the path templates of a `FilePairSpec`.
_PLACEHOLDER_PATTERNS = {"prefix": "[^/]*", "suffix": "[^/]*?", "path": ".+?"}


@dataclass(frozen=True)
class FilePair:
    """A measurements file, and the means to find its positions file.

    Attributes:
        preference: the index of the template that `measurements_path` matches.
        root: the directory to which the templates are relative.
        template_fields: the text that each placeholder of the template matched.
        explicit_positions_path: the positions file, if the user specified it.
    """

    instrument: Instrument
    pairing: FilePairSpec
    measurements_path: Path
    preference: int
    root: Path
    template_fields: Mapping[str, str]
    explicit_positions_path: Path | None = None

    @property
    def candidate_positions_paths(self) -> list[Path]:
        """The possible paths of the positions file, in order of preference."""
        # Public data sets often have a prefix on the measurements file alone.
        return [
            self.root / (template.format(**fields) + suffix)
            for fields in (self.template_fields, {**self.template_fields, "prefix": ""})
            for template in self.pairing.positions_templates
            for suffix in ("", ".gz")
        ]

    @cached_property
    def positions_path(self) -> Path | None:
        """The positions file, or None if it does not exist."""
        if self.explicit_positions_path:
            return self.explicit_positions_path
        return next(filter(Path.is_file, self.candidate_positions_paths), None)

    @property
    def path_parts(self) -> tuple[str, ...]:
        """The directories and name that identify the slide, equal for all variants of a slide."""
        fields = (field.strip("_-. ") for field in self.template_fields.values())
        name = "_".join(filter(None, fields))
        return tuple(
            part
            for part in (*self.root.parts, *Path(name).parts)
            if not re.fullmatch(self.pairing.ignored_path_pattern, part)
        )

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """A sort key by which the preferred variant of a slide comes first."""
        is_in_preferred_directory = self.pairing.preferred_directory in self.root.parts
        return not self.positions_path, not is_in_preferred_directory, self.preference

    def open_source(self) -> DiscoveredSource:
        """Open the positions file, and return the pair as a source of cells."""
        pairing, positions_path = self.pairing, self.positions_path
        if not positions_path:
            expected_path = pairing.format_template(pairing.positions_templates[0])
            raise InputError(
                f"{self.measurements_path.name}: this file of {self.instrument.name} has no "
                f"positions. Give its whole folder, with {expected_path}."
            )
        if pairing.read_positions:
            file = pairing.read_positions(positions_path)
        else:
            file = open_table(positions_path, pairing.default_header)
        if not self.instrument.match_signature(file.column_names):
            raise InputError(
                f"{positions_path.name}: it lacks columns that {self.instrument.name} writes. Use "
                "the file as it was exported."
            )
        directories = [part for part in self.path_parts if part in self.root.parts]
        return DiscoveredSource(
            source=TabularCellSource(file, self.instrument, self.measurements_path),
            path_parts=self.path_parts,
            slide_name=self.path_parts[-1] if pairing.is_named_by_file else directories[-1],
            files=(positions_path, self.measurements_path),
        )


def find_pair_by_measurements(path: Path) -> FilePair | None:
    """Return the pair if `path` is named like an instrument's measurements file, or else None."""
    for instrument, pairing in _iter_paired_instruments():
        for preference, template in enumerate(pairing.measurements_templates):
            if match := _compile_template(template).fullmatch(path.as_posix()):
                fields = match.groupdict()
                root = Path(fields.pop("root"))
                return FilePair(instrument, pairing, path, preference, root, fields)
    return None


def find_pair_by_positions(path: Path) -> FilePair | None:
    """Return the pair if `path` is a positions file whose measurements exist, or else None."""
    for _, pairing in _iter_paired_instruments():
        for template in pairing.positions_templates:
            if not (match := _compile_template(template).fullmatch(path.as_posix())):
                continue
            for candidate in _iter_measurements_paths(pairing, match.groupdict()):
                pair = find_pair_by_measurements(candidate)
                if pair and path in pair.candidate_positions_paths:
                    return replace(pair, explicit_positions_path=path)
    return None


def drop_segmented_if_binned(pairs: Sequence[FilePair], progress: Progress) -> list[FilePair]:
    """Drop the segmented cells of Visium HD if there are also bins, as a cohort cannot mix them."""
    binned_slides = {
        pair.path_parts for pair in pairs if pair.instrument is VISIUM and pair.positions_path
    }
    segmented_pairs = [pair for pair in pairs if pair.instrument is VISIUM_CELLS]
    if not (binned_slides and segmented_pairs):
        return list(pairs)
    unbinned_names = {
        pair.path_parts[-1]
        for pair in segmented_pairs
        if pair.positions_path and pair.path_parts not in binned_slides
    }
    if unbinned_names:
        raise InputError(
            f"Some Visium slides have bins or spots, but {format_list(sorted(unbinned_names))} "
            "only has segmented cells. Give each slide's segmented_outputs, or each one's "
            "binned_outputs."
        )
    progress.report_notice(
        "Visium HD: the bins are read. To read the segmented cells instead, give each slide's "
        "segmented_outputs folder."
    )
    return [pair for pair in pairs if pair.instrument is not VISIUM_CELLS]


def select_preferred_pairs(pairs: Sequence[FilePair]) -> list[FilePair]:
    """Return the best-ranked pair of each slide, in the order in which the slides first appear."""
    worst_first = sorted(pairs, key=lambda pair: pair.rank, reverse=True)
    best_by_slide = {pair.path_parts: pair for pair in worst_first}
    return [best_by_slide[parts] for parts in dict.fromkeys(pair.path_parts for pair in pairs)]


def _iter_paired_instruments() -> Iterator[tuple[Instrument, FilePairSpec]]:
    return ((instrument, instrument.pairing) for instrument in INSTRUMENTS if instrument.pairing)


def _iter_measurements_paths(pairing: FilePairSpec, fields: Mapping[str, str]) -> Iterator[Path]:
    """Yield the existing files that match the templates, with a wildcard for each empty field."""
    glob_fields = {name: glob.escape(text) or "*" for name, text in fields.items()}
    for template in pairing.measurements_templates:
        pattern = template.format(**glob_fields).replace("**", "*") + "*"
        yield from sorted(Path(fields["root"]).glob(pattern))


@cache
def _compile_template(template: str) -> re.Pattern[str]:
    """Return a pattern for full paths, with one group per placeholder and a group `root`."""

    def build_group(placeholder: re.Match[str]) -> str:
        return f"(?P<{placeholder[1]}>{_PLACEHOLDER_PATTERNS[placeholder[1]]})"

    relative_pattern = re.sub(r"\\{(\w+)\\}", build_group, re.escape(template))
    return re.compile(rf"(?P<root>.*/){relative_pattern}(?:\.gz)?")
