"""The gene sets and ligand-receptor pairs that users have attached to a study."""

from typing import Final

from pydantic import Field

from nicheboard.analysis.config.frozen_model import FrozenModel

from .json_files import JsonFormat


class GeneLists(FrozenModel):
    """Lists of genes, restricted to the study's markers.

    Attributes:
        sets: the genes of each gene set, by its name.
        pairs: (ligand, receptor) pairs, each of which is a complex of one or more genes.
    """

    sets: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    pairs: tuple[tuple[tuple[str, ...], tuple[str, ...]], ...] = ()


GENE_LISTS_PATH: Final = "notes/genes.json"
GENE_LISTS_FORMAT: Final = JsonFormat(GeneLists)
