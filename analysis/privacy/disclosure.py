"""The record of what a report or link has disclosed, and of the counts that a panel may print.

To admit a count is to check with the ledger that printing it is safe, and to record it as printed.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Literal

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import MIN_GROUP_PATIENTS
from nicheboard.analysis.core.arrays import BoolArray
from nicheboard.analysis.core.errors import SmallGroupError

from .ledger import CountLedger, is_small_count

type DisclosedStatistic = Literal["filter", "curve", "mean"]


class DisclosureRecord:
    """The counts that one document has printed, and the groups that its statistics describe."""

    def __init__(self, patients: Sequence[str]) -> None:
        self.patients = pd.Index(patients)
        self.ledger = CountLedger(patients)
        # Masks are keyed by their bytes, so that a repeated group is stored once.
        self._group_masks: dict[DisclosedStatistic, dict[bytes, BoolArray]] = defaultdict(dict)

    def add_groups(self, statistic: DisclosedStatistic, groups: Iterable[pd.Index]) -> None:
        """Record that the document shows a `statistic` for each of `groups`.

        Raises:
            SmallGroupError: if a group nearly equals an earlier one. The difference between their
                statistics would describe the few patients who are in only one of them.
        """
        masks = [self.patients.isin(group) for group in groups]
        earlier_masks = self._group_masks[statistic]
        difference_sizes = [
            np.sum(mask != earlier_mask)
            for mask in masks
            for earlier_mask in earlier_masks.values()
        ]
        if is_small_count(difference_sizes).any():
            raise SmallGroupError(
                "Its patients differ from those of an earlier result by fewer than "
                f"{MIN_GROUP_PATIENTS}, so the two together would describe single patients. Share "
                "only one of them."
            )
        earlier_masks.update({mask.tobytes(): mask for mask in masks})

    def count_groups(self, statistic: DisclosedStatistic) -> int:
        """Return the number of distinct groups for which `statistic` is shown."""
        return len(self._group_masks[statistic])


@dataclass
class PanelCounts:
    """The numbers of slides, patients and events that one panel may print."""

    disclosure: DisclosureRecord
    slide_counts: set[int]
    patient_counts: set[int] = field(default_factory=set)
    event_counts: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.patient_counts.add(len(self.disclosure.patients))

    def admit_patients(self, groups: Sequence[pd.Index]) -> list[bool]:
        """Admit the sizes of disjoint `groups` where that is safe, and return which they are."""
        is_admitted = self.disclosure.ledger.admit_blocks([[group] for group in groups])
        self.patient_counts |= {len(group) for group in compress(groups, is_admitted)}
        return is_admitted

    def admit_outcomes(self, outcomes: Sequence[pd.DataFrame]) -> tuple[list[bool], list[bool]]:
        """Admit the patient and event counts of disjoint `outcomes`, each indexed by patient.

        Returns which patient counts, and which event counts, may be printed.
        """
        has_size = self.admit_patients([outcome.index for outcome in outcomes])
        blocks = []
        for outcome, is_size_admitted in zip(outcomes, has_size, strict=True):
            event = outcome["event"].to_numpy(bool)
            # If the size is printed, the event count also reveals the number without an event.
            blocks.append([outcome.index[event], outcome.index[~event & is_size_admitted]])
        has_events = self.disclosure.ledger.admit_blocks(blocks)
        self.event_counts |= {len(cases) for cases, _ in compress(blocks, has_events)}
        return has_size, has_events


def require_group_sizes(sizes: Iterable[int], subject: str) -> None:
    """Raise `SmallGroupError` if any of `sizes` is small. `subject` starts the message."""
    if is_small_count(list(sizes)).any():
        raise SmallGroupError(
            f"{subject} has fewer than {MIN_GROUP_PATIENTS} patients, so this would be "
            "patient-level data. Choose larger groups or a wider filter."
        )
