"""Decide from their names which numeric columns are not markers, and why."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence, Set
from enum import StrEnum
from itertools import pairwise

from nicheboard.analysis.core.column_names import normalise_name, split_words

from .column_roles import CONVENTIONAL_NAMES, PIXEL_SIZE_NAMES, is_id_column
from .position_names import is_position_name


class ExclusionReason(StrEnum):
    """Why a numeric column is not model input. Each value completes the phrase "They are"."""

    ID = "ids"
    POSITION = "positions"
    SHAPE = "shapes, sizes or distances"
    QUALITY = "quality scores or totals"
    LABEL = "clusters, classes or other codes"
    CALL = "calls of 0 or 1"
    CONTROL = "background channels or controls"
    REPEATED_STAIN = "repeats of the nuclear stain"
    OTHER_STATISTIC = "further measurements of a marker"
    OTHER_MEASUREMENT = "not among this export's markers"
    DOUBTFUL = "not named like markers, and the table has cell types"


_ROLE_NAMES = {name for names in CONVENTIONAL_NAMES.values() for name in names}
_CONTROL_NAME = re.compile(
    r"blank|empty|autofluorescence|neg(prb|probe|control|ative\d)|systemcontrol|falsecode"
    r"|(unassigned|deprecated)codeword|intergenic(region)?\d|antisenseprob"
    r"|(ms|rb|rt|mouse|rabbit|rat)igg|isotype|(sample)?af\d?$"
)
# A column whose normalised name matches one of these is certainly not a marker.
_CERTAIN_NAMES = {
    ExclusionReason.POSITION: re.compile(
        r"(min|max)[xy]|[xy](min|max)|z|zcentroid|centroid[z\d]|xx|yy|zz|[xy](within)?tile.*|fov"
        r"|tile(n[ru].*)?|array(row|col)|center[xy]local.*|bbox\d|(row|column)centroid|"
        + "|".join((*CONVENTIONAL_NAMES["x"], *CONVENTIONAL_NAMES["y"]))
    ),
    ExclusionReason.SHAPE: re.compile(
        r"(cell|nucleus|nuclear|nuc|cytoplasm|convex|filled|equivalent)?"
        r"(area|size|volume|perimeter|diameter|length|width|height|radius|count)"
        r"(um[23]?|px|pixels)?"
        r"|sizesize|eccentricity|solidity|extent|orientation|circularity|roundness|compactness"
        r"|elongation|anisotropy|homogeneity.*|(aspect|axis|perimeterarea)ratio|areashape.*"
        r"|(major|minor)axis(length)?|axis(major|minor)length|" + "|".join(PIXEL_SIZE_NAMES)
    ),
    ExclusionReason.QUALITY: re.compile(
        r"(transcript|total|.*control.*|.*codeword)counts?|n(count|feature|genes).*"
        r"|(log1p|pct).*counts.*"
    ),
    ExclusionReason.LABEL: re.compile(
        r"batch|region(region)?|cluster|group|leiden|louvain|phenograph\d*|(umap|tsne)\d+"
    ),
    ExclusionReason.CALL: re.compile(r"intissue|.+(positive|classification|flag)"),
}
# These words are conclusive only in a name of several words. Alone, some could be gene symbols.
_CERTAIN_WORDS = {
    ExclusionReason.POSITION: re.compile("centroid|location"),
    ExclusionReason.SHAPE: re.compile(
        "area|axis|diameter|perim(eter)?|convex|concavities|euler|neighbou?rs?|touching|caliper"
        "|circularity|distance"
    ),
    ExclusionReason.LABEL: re.compile("label|cluster"),
}
# A column with one of these words is excluded by default, but is read so that it can be selected.
_LIKELY_WORDS = {
    ExclusionReason.SHAPE: re.compile(
        r"convexity|roundness|solidity|eccentricity|ellipticity|elongation|sphericity|compactness"
        r"|extent|orientation|(min|max)?feret.*|bbox|size|width|height|length|radius|volume|shape"
        r"|contour|hull|curvature|angle|aspect|morphology|moments?|inertia|texture|haralick"
        r"|zernike|dist|thickness"
    ),
    ExclusionReason.QUALITY: re.compile(
        r"quality|qc|qv|(in)?focus|blur|snr|conf(idence)?|uncertainty|error|doublets?|entropy|depth"
        r"|n?umis?|n?reads|n?genes|transcripts|detected|libsize|sizefactor"
    ),
    ExclusionReason.LABEL: re.compile(
        r"(sub|meta)?clust(er)?s?\d*|leiden|louvain|phenograph|flowsom|kmeans\d*|snnres|niche"
        r"|neighbou?rhood|community|umap\d*|tsne\d*"
    ),
    ExclusionReason.CONTROL: re.compile(r"background\d*|bg\d*|bkg\d*|blank\d*|empty|unstained"),
}
_BACKGROUND_CORRECTED = re.compile("sub(tract|$)|correct|removed")
_PERCENTAGE_WORDS = ("percent", "pct")
# These words denote a derived score. If most columns share one, as the cell type fractions of
# deconvolved spots do, those columns are the panel itself.
_SCORE_WORDS = {"score", "prob", "probability", "fraction", "percent", "pct", "ratio", "density"}
_MIN_PANEL_COLUMNS = 3
# In order of preference.
_STATISTICS = (
    *("mean", "avg", "average", "median", "sum", "total", "integrated"),
    *("max", "min", "std", "stdev", "sd", "var", "variance"),
)
_COMPARTMENTS = (
    *("cell", "nucleus", "nuclei", "nuclear", "nuc"),
    *("cytoplasm", "cyto", "membrane", "mem"),
)
_MEASUREMENT_WORDS = {*_STATISTICS, *_COMPARTMENTS, "intensity", "whole"}
_DNA_STAIN = re.compile(r".*(dapi|hoechst|draq\d|ir19[13]|19[13]ir).*|dna(cycle|round|[cr])?\d*")
_DYE = re.compile(r"(a|af|alexa|alexafluor|atto)(4[0-9]{2}|[5-7][0-9]{2})|cy[357]|fitc|tritc")
_GENE_SYMBOL = re.compile(r"[^\W\d_][-_ ]?\d|^\d+$|[A-Z]{2}")
_STAIN_WORDS = re.compile(
    r".{3,}(in|ase|gen)|panck|[ae]?(cad|sma)|dapi|hoechst|intensity|mean|exp(r|ression)?|marker"
    r"|channel|gene|protein"
)


def group_exclusions(exclusions: Mapping[str, ExclusionReason]) -> dict[ExclusionReason, list[str]]:
    """Return the excluded columns by reason, in the order in which the reasons are defined."""
    return {
        reason: names
        for reason in ExclusionReason
        if (names := [name for name in exclusions if exclusions[name] is reason])
    }


def is_control(name: str) -> bool:
    """Return whether `name` denotes an empty channel or a negative control probe."""
    return bool(_CONTROL_NAME.match(normalise_name(name)))


def is_marker_candidate(name: str) -> bool:
    """Return whether to read column `name` as a marker. Later checks may still exclude it."""
    return find_certain_exclusion(name) is None


def is_marker_name(name: str) -> bool:
    """Return whether `name` looks like a gene, a protein or a channel."""
    return bool(_GENE_SYMBOL.search(name)) or any(map(_STAIN_WORDS.fullmatch, split_words(name)))


def find_certain_exclusion(name: str) -> ExclusionReason | None:
    """Return the reason why column `name` is certainly not a marker, or None."""
    normalised_name, name_words = normalise_name(name), split_words(name)
    for exclusion, pattern in _CERTAIN_NAMES.items():
        if pattern.fullmatch(normalised_name):
            return exclusion
    if len(name_words) > 1:
        if word_exclusion := _match_words(name_words, _CERTAIN_WORDS):
            return word_exclusion
        if name_words[-1] in ("group", "number"):
            return ExclusionReason.LABEL
    if normalised_name in _ROLE_NAMES or is_id_column(name):
        return ExclusionReason.ID
    return ExclusionReason.CONTROL if is_control(name) else None


def find_exclusions_by_name(
    names: Sequence[str], undeclared_markers: Collection[str]
) -> dict[str, ExclusionReason]:
    """Return the reason for each marker in `names` that is excluded because of its name.

    `undeclared_markers` are plain numeric columns, which no format declares to be channels. The
    other markers are excluded only as background channels or repeated nuclear stains.
    """
    candidates = [name for name in names if name in undeclared_markers]
    score_counts = Counter(
        word for name in candidates for word in _SCORE_WORDS & {*split_words(name)}
    )
    panel_words = {
        word
        for word, count in score_counts.items()
        if count >= _MIN_PANEL_COLUMNS and 2 * count > len(candidates)
    }
    exclusions = {}
    for name in names:
        exclusion = find_exclusion(name, _SCORE_WORDS - panel_words)
        if exclusion and (name in undeclared_markers or exclusion is ExclusionReason.CONTROL):
            exclusions[name] = exclusion
    exclusions |= _find_other_statistics([name for name in candidates if name not in exclusions])
    channels = [name for name in names if name not in exclusions]
    has_background = ExclusionReason.CONTROL in exclusions.values()
    return exclusions | _find_unstained_channels(channels, has_background)


def find_exclusion(name: str, score_words: Set[str] = _SCORE_WORDS) -> ExclusionReason | None:
    """Return the reason why column `name` is certainly or probably not a marker, or None."""
    name_words = split_words(name)
    exclusion = find_certain_exclusion(name) or _match_words(
        [*name_words, *map("".join, pairwise(name_words))], _LIKELY_WORDS
    )
    if exclusion is ExclusionReason.CONTROL and _BACKGROUND_CORRECTED.search(normalise_name(name)):
        return None
    if is_position_name(name):
        return ExclusionReason.POSITION
    is_percentage = any(word in _PERCENTAGE_WORDS for word in name_words[:1])
    is_score = is_percentage or not score_words.isdisjoint(name_words)
    return exclusion or (ExclusionReason.QUALITY if is_score else None)


def _match_words(
    name_words: Sequence[str], patterns: dict[ExclusionReason, re.Pattern[str]]
) -> ExclusionReason | None:
    matches = (key for key, pattern in patterns.items() if any(map(pattern.fullmatch, name_words)))
    return next(matches, None)


def _find_other_statistics(names: Sequence[str]) -> dict[str, ExclusionReason]:
    """Exclude all but one column of each marker: its whole-cell mean, or else the next best."""

    def compute_rank(name: str) -> list[int]:
        return [
            max((order.index(word) for word in split_words(name) if word in order), default=0)
            for order in (_STATISTICS, _COMPARTMENTS)
        ]

    columns_by_marker: dict[tuple[str, ...], list[str]] = {}
    # "CD45+" and "CD45-" have the same words, but neither is a statistic of the other.
    for name_words, name in {tuple(split_words(name)): name for name in names}.items():
        if marker := tuple(word for word in name_words if word not in _MEASUREMENT_WORDS):
            columns_by_marker.setdefault(marker, []).append(name)
    return {
        name: ExclusionReason.OTHER_STATISTIC
        for columns in columns_by_marker.values()
        for name in sorted(columns, key=compute_rank)[1:]
    }


def _find_unstained_channels(
    names: Sequence[str], has_background: bool
) -> dict[str, ExclusionReason]:
    """Exclude the repeated nuclear stains and empty channels of cyclic imaging.

    Cyclic imaging stains the nuclei in every cycle, and names an empty channel after its dye. If
    most channels of a non-cyclic panel are named after dyes, they are real stains.
    """
    nuclear_stains = [name for name in names if _DNA_STAIN.fullmatch(normalise_name(name))]
    dyes = [name for name in names if _DYE.fullmatch(normalise_name(name))]
    antibody_count = len(names) - len(nuclear_stains) - len(dyes)
    is_cyclic = has_background or len(nuclear_stains) > 1
    are_dyes_empty = antibody_count > 0 if is_cyclic else 1 < len(dyes) < antibody_count
    exclusions = dict.fromkeys(nuclear_stains[1:], ExclusionReason.REPEATED_STAIN)
    return exclusions | dict.fromkeys(dyes if are_dyes_empty else (), ExclusionReason.CONTROL)
