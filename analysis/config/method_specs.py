"""The names and descriptions of the embedding methods."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Final, Literal


@dataclass(frozen=True, kw_only=True)
class MethodSpec:
    """What forms, plans and reports know of an embedding method, without importing PyTorch.

    Attributes:
        title: the method's name in messages.
        menu_label: its entry in the dashboard's list of methods.
        bag_summary: for a method without a network, completes "a bag was described by its ...".
        settings_key: the key in the run settings that configures its network, if it has one.
        accepts_markers, accepts_cell_types: its possible inputs. Markers take precedence.
        uses_images: whether it is given the slides' nuclear and membrane channels.
        finds_populations: whether it also clusters the cells into populations.
    """

    title: str
    menu_label: str
    bag_summary: str = ""
    settings_key: Literal["training", "lens"] | None = None
    accepts_markers: bool = True
    accepts_cell_types: bool = True
    uses_images: bool = False
    finds_populations: bool = False

    @property
    def has_network(self) -> bool:
        """Whether the method trains a network."""
        return self.settings_key is not None


# Each name is also that of the method's module in `models/methods/`.
METHOD_SPECS: Final = {
    "cellohood": MethodSpec(title="Cellohood", menu_label="Cellohood", settings_key="training"),
    "celllens": MethodSpec(
        title="CellLENS",
        menu_label="CellLENS: cell populations",
        settings_key="lens",
        accepts_cell_types=False,
        uses_images=True,
        finds_populations=True,
    ),
    "mean": MethodSpec(
        title="The mean method",
        menu_label="Baseline: bag means",
        bag_summary="mean, minimum and maximum of each column",
    ),
    "composition": MethodSpec(
        title="The composition method",
        menu_label="Baseline: cell type proportions",
        bag_summary="proportions of cell types",
        accepts_markers=False,
    ),
}
if TYPE_CHECKING:  # mypy cannot evaluate a computed Literal, which pydantic and typer need
    Method = str
else:
    Method = Literal[*METHOD_SPECS]
