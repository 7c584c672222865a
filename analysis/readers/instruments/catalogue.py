"""The list of supported instruments, and detection of the one that wrote a table."""

from collections.abc import Collection
from typing import Final

from .ark import ARK
from .cellprofiler import CELLPROFILER
from .codex import CODEX, CODEX_BY_TILE, CODEX_WITHOUT_CYCLES
from .cosmx import COSMX
from .halo import HALO
from .inform import INFORM
from .instrument import PLAIN_TABLE, Instrument
from .macsima import MACSIMA
from .mcmicro import MCMICRO
from .merscope import MERSCOPE
from .qupath import QUPATH
from .steinbock import STEINBOCK
from .visium import VISIUM
from .visium_cells import VISIUM_CELLS
from .xenium import XENIUM

# The first match wins. VISIUM accepts any matrix.mtx, so VISIUM_CELLS precedes it.
INSTRUMENTS: Final = (
    *(QUPATH, HALO, INFORM, CODEX_BY_TILE, CODEX, CODEX_WITHOUT_CYCLES, MACSIMA, ARK),
    *(STEINBOCK, XENIUM, COSMX, MERSCOPE, VISIUM_CELLS, VISIUM, MCMICRO, CELLPROFILER),
)
INSTRUMENT_NAMES: Final = tuple(dict.fromkeys(instrument.name for instrument in INSTRUMENTS))


def detect_instrument(column_names: Collection[str]) -> Instrument:
    """Return the first instrument whose signature matches `column_names`, or `PLAIN_TABLE`."""
    return next(
        (instrument for instrument in INSTRUMENTS if instrument.match_signature(column_names)),
        PLAIN_TABLE,
    )
