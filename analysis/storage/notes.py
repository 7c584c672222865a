"""The names and notes that users give to runs and clusters, which are stored in `notes/`."""

from typing import Final, Self

from pydantic import Field

from nicheboard.analysis.config.frozen_model import FrozenModel
from nicheboard.analysis.config.limits import MAX_NAME_LENGTH, MAX_NOTE_LENGTH

from .json_files import JsonFormat


class ClusterNames(FrozenModel):
    """The users' name and class of each cluster of one clustering. An empty string means none.

    The named `centroids` are stored too, because a k outside the k sweep would be fitted again.
    """

    names: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    centroids: tuple[tuple[float, ...], ...] = ()

    @classmethod
    def create_empty(cls, k: int) -> Self:
        """Return the record of `k` clusters that have no names or classes."""
        return cls(names=("",) * k, classes=("",) * k)


class RunDescription(FrozenModel):
    """A run's name and note, and its `number`, which is stored when another run is deleted."""

    name: str = Field(default="", max_length=MAX_NAME_LENGTH)
    note: str = Field(default="", max_length=MAX_NOTE_LENGTH)
    number: int | None = None


CLUSTER_NAMES_FORMAT: Final = JsonFormat(dict[str, ClusterNames])
RUN_DESCRIPTION_FORMAT: Final = JsonFormat(RunDescription)


def get_cluster_names_path(run_id: str) -> str:
    """Return the path of a run's cluster names, relative to the study."""
    return f"notes/{run_id}.json"


def get_run_description_path(run_id: str) -> str:
    """Return the path of a run's description, relative to the study."""
    return f"notes/{run_id}.about.json"
