"""Memory-map arrays, and survive a mapped file that shrinks.

Reading a mapped page beyond the end of its file raises SIGBUS, which by default kills the process.
`cp` causes that when it restores a file, because it truncates the file first. As in libwayland,
the handler here replaces the mapping by zero-filled pages and counts the fault. The caller must
then discard what it computed: see `revisions.py`.
"""

import ctypes
import mmap
import signal
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray


class _Region(NamedTuple):
    address: int
    size: int
    directory: Path


_regions = WeakKeyDictionary[mmap.mmap, _Region]()
_fault_counts = Counter[Path]()

# From <signal.h> and <sys/mman.h>, for 64-bit macOS and Linux.
_IS_MACOS = sys.platform == "darwin"
_SA_SIGINFO = 0x40 if _IS_MACOS else 0x4
_SI_ADDR_OFFSET = 24 if _IS_MACOS else 16
_MAP_FIXED = 0x10
_SignalHandler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


class _SignalAction(ctypes.Structure):
    _fields_ = (
        ("sa_sigaction", _SignalHandler),
        ("sa_mask", ctypes.c_uint32 * (1 if _IS_MACOS else 32)),
        ("sa_flags", ctypes.c_int),
        ("sa_restorer", ctypes.c_void_p),
    )


def map_array(path: Path) -> NDArray[Any]:
    """Memory-map the .npy file `path` read-only, and register it with the SIGBUS handler."""
    array = np.lib.format.open_memmap(path, mode="r")
    mapping = cast(mmap.mmap, array.base)
    address = np.frombuffer(mapping, np.uint8).ctypes.data
    _regions[mapping] = _Region(address, len(mapping), path.parent)
    return np.asarray(array)


def get_fault_count(directory: Path) -> int:
    """Return how many times a mapping of a file in `directory` was replaced by zeros."""
    return _fault_counts[directory]


@cache  # installs it once, and keeps the C callback alive
def install_sigbus_handler() -> object:
    """Handle SIGBUS in this process. Windows needs no handler: it cannot shrink a mapped file.

    `signal.signal` cannot do this. Its handlers run after the faulting instruction has completed,
    which never happens.
    """
    if sys.platform == "win32":
        return None
    libc = ctypes.CDLL(None)
    previous_action = _SignalAction()
    libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64)
    libc.mmap.restype = ctypes.c_void_p
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED

    def handle_fault(signal_number: int, signal_info: int, _: int) -> None:
        fault_address = ctypes.c_size_t.from_address(signal_info + _SI_ADDR_OFFSET).value
        for address, size, directory in _regions.values():
            if address <= fault_address < address + size:
                # Counted first, so that no thread reads zeros while the count is unchanged.
                _fault_counts[directory] += 1
                if libc.mmap(address, size, mmap.PROT_READ, flags, -1, 0) == address:
                    return
        libc.sigaction(signal_number, ctypes.byref(previous_action), None)
        signal.raise_signal(signal_number)

    action = _SignalAction(sa_sigaction=_SignalHandler(handle_fault), sa_flags=_SA_SIGINFO)
    libc.sigaction(signal.SIGBUS, ctypes.byref(action), ctypes.byref(previous_action))
    return action
