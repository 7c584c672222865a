"""The part of `Study` that finds damaged runs and notes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .damage import DamagedPartError
from .gene_lists import GENE_LISTS_FORMAT, GENE_LISTS_PATH
from .json_files import JsonFormat
from .notes import (
    CLUSTER_NAMES_FORMAT,
    RUN_DESCRIPTION_FORMAT,
    get_cluster_names_path,
    get_run_description_path,
)
from .runs_mixin import RunsMixin
from .views import VIEWS_FORMAT, get_views_path


class DamageMixin(RunsMixin):
    """Reports the damaged parts that the other accessors skip."""

    def find_damaged_parts(self) -> list[DamagedPartError]:
        """Return an error for each run and each notes file that cannot be read."""
        errors = []
        for check in self._iter_checks():
            try:
                check()
            except DamagedPartError as error:
                errors.append(error)
        return errors

    def _iter_checks(self) -> Iterator[Callable[[], None]]:
        yield partial(self._verify_json, GENE_LISTS_FORMAT, GENE_LISTS_PATH)
        for run_id in self.stored_run_ids:
            yield partial(self._verify_run, run_id)
            yield partial(self._verify_json, CLUSTER_NAMES_FORMAT, get_cluster_names_path(run_id))
            yield partial(
                self._verify_json, RUN_DESCRIPTION_FORMAT, get_run_description_path(run_id)
            )
            yield partial(self._verify_json, VIEWS_FORMAT, get_views_path(run_id))

    def _verify_json(self, json_format: JsonFormat[Any], part: str) -> None:
        self._read_part(json_format.read_file, part)
