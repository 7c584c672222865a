"""The part of `Study` that stores cluster names, run descriptions and gene lists."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property

from nicheboard.analysis.core.atomic_files import suppress_disk_full

from .damage import DamagedPartError, skip_damaged_part
from .gene_lists import GENE_LISTS_FORMAT, GENE_LISTS_PATH, GeneLists
from .json_files import JsonFormat
from .notes import (
    CLUSTER_NAMES_FORMAT,
    RUN_DESCRIPTION_FORMAT,
    ClusterNames,
    RunDescription,
    get_cluster_names_path,
    get_run_description_path,
)
from .runs_mixin import RunsMixin


class NotesMixin(RunsMixin):
    """The editable files in `notes/`. A damaged one reads as empty and is never overwritten."""

    def read_cluster_names(self, run_id: str) -> dict[str, ClusterNames]:
        """Return the users' names for a run's clusterings, keyed like its centroids."""
        return self._read_notes(CLUSTER_NAMES_FORMAT, get_cluster_names_path(run_id))

    def update_cluster_names(
        self, run_id: str, key: str, change: Callable[[ClusterNames | None], ClusterNames]
    ) -> None:
        """Replace the names of the clustering `key` by `change(names)`; None if it has none."""
        self._update_notes(
            run_id,
            CLUSTER_NAMES_FORMAT,
            get_cluster_names_path(run_id),
            lambda names_by_key: names_by_key | {key: change(names_by_key.get(key))},
        )

    def read_run_description(self, run_id: str) -> RunDescription:
        """Return a run's name and note, which may be empty."""
        return self._read_description(self._resolve_run_id(run_id))

    def describe_run(self, run_id: str, name: str | None = None, note: str | None = None) -> None:
        """Set a run's `name` or `note`. None leaves a value unchanged."""
        changes = RunDescription.parse({"name": name, "note": note}).model_dump(exclude_unset=True)
        self._update_notes(
            run_id,
            RUN_DESCRIPTION_FORMAT,
            get_run_description_path(run_id),
            lambda description: description.model_copy(update=changes),
        )

    @property
    def run_numbers(self) -> dict[str, int]:
        """The number that users see for each run, from 1. A damaged run's number is skipped."""
        numbers = {}
        number = 0
        for run_id in self.stored_run_ids:
            number = self._read_description(run_id).number or number + 1
            numbers[run_id] = number
        return {run_id: numbers[run_id] for run_id in self.run_ids if run_id in numbers}

    @cached_property
    def gene_lists(self) -> GeneLists:
        """The gene sets and ligand-receptor pairs."""
        return self._read_notes(GENE_LISTS_FORMAT, GENE_LISTS_PATH)

    def save_gene_lists(self, **changes: object) -> None:
        """Replace the `sets` or the `pairs` of `gene_lists`."""
        self._update_notes(
            None,
            GENE_LISTS_FORMAT,
            GENE_LISTS_PATH,
            lambda gene_lists: GeneLists.parse(dict(gene_lists) | changes),
        )
        vars(self).pop("gene_lists", None)

    def _read_description(self, run_id: str) -> RunDescription:
        return self._read_notes(RUN_DESCRIPTION_FORMAT, get_run_description_path(run_id))

    def _store_run_numbers(self, run_numbers: Mapping[str, int]) -> None:
        """Store `run_numbers` where that is possible. The caller holds the write lock."""
        for run_id, number in run_numbers.items():
            part = get_run_description_path(run_id)
            with suppress(DamagedPartError), suppress_disk_full():
                description = self._read_part(RUN_DESCRIPTION_FORMAT.read_file, part)
                if description.number != number:
                    numbered = description.model_copy(update={"number": number})
                    RUN_DESCRIPTION_FORMAT.write_file(self.directory / part, numbered)

    def _read_notes[Content](self, json_format: JsonFormat[Content], part: str) -> Content:
        with skip_damaged_part():
            return self._read_part(json_format.read_file, part)
        return json_format.create_empty()

    def _update_notes[Content](
        self,
        run_id: str | None,
        json_format: JsonFormat[Content],
        part: str,
        change: Callable[[Content], Content],
    ) -> None:
        """Like `update_json`, but raise InputError if the run `run_id` has been deleted."""
        with self.acquire_lock():
            self._resolve_run_id(run_id)
            self.update_json(json_format, part, change)
