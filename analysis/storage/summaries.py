"""A run's summary of each candidate clustering, so that the outcome scan reads no cells."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nicheboard.analysis.core.arrays import IntArray
from nicheboard.analysis.stats.slide_groups import SlideGroupSweep

from .array_files import read_tensors, write_tensors

_ARRAYS_FILE_NAME = "summaries.safetensors"
_METADATA_FILE_NAME = "summaries.json"


@dataclass(frozen=True)
class ClusteringSummary:
    """The summary of one clustering into k neighbourhoods.

    Attributes:
        counts_by_slide: (slides, k) numbers of cells.
        names: the suggested name of each neighbourhood.
        grouping: the slide groups under the default options, if the slides can be grouped.
    """

    counts_by_slide: IntArray
    names: list[str]
    grouping: SlideGroupSweep | None


def write_summaries(directory: Path, summaries: dict[str, ClusteringSummary]) -> None:
    """Write `summaries`, which are keyed like the centroids, into a run's `directory`."""
    arrays: dict[str, IntArray] = {}
    metadata: dict[str, dict[str, object]] = {}
    for key, summary in summaries.items():
        arrays[f"{key}.by_slide"] = np.ascontiguousarray(summary.counts_by_slide, np.int32)
        metadata[key] = {"names": summary.names}
        if grouping := summary.grouping:
            arrays[f"{key}.groups"] = np.stack(list(grouping.labels.values()))
            metadata[key] |= {
                "stability": grouping.stability,
                "suggested": grouping.suggested_count,
                "counts": list(grouping.labels),
            }
    write_tensors(directory / _ARRAYS_FILE_NAME, arrays)
    (directory / _METADATA_FILE_NAME).write_text(json.dumps(metadata), "utf-8")


def read_summaries(directory: Path) -> dict[str, ClusteringSummary]:
    """Return the summaries in a run's `directory`."""
    arrays = read_tensors(directory / _ARRAYS_FILE_NAME)
    summaries = {}
    for key, metadata in json.loads((directory / _METADATA_FILE_NAME).read_bytes()).items():
        stability = {int(count): score for count, score in metadata.get("stability", {}).items()}
        grouping = None
        if stability:
            labels = dict(zip(metadata["counts"], arrays[f"{key}.groups"], strict=True))
            grouping = SlideGroupSweep(labels, stability, metadata["suggested"])
        summaries[key] = ClusteringSummary(arrays[f"{key}.by_slide"], metadata["names"], grouping)
    return summaries
