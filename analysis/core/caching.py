"""Thread-safe in-memory caches.

The panels of a page are built concurrently and need the same results. With these caches, one
thread computes a result while the others wait for it. A call that raises stores nothing.
"""

import gc
import hashlib
import sys
import threading
from collections.abc import Callable, Hashable
from functools import _lru_cache_wrapper
from typing import Any, cast

from cachetools import LRUCache, cached
from cachetools.keys import hashkey
from numpy import ascontiguousarray
from numpy.typing import NDArray

_MAX_ARRAY_RESULTS = 128
_clear_functions: list[Callable[[], None]] = []


class shared_property[Result]:  # noqa: N801
    """A `functools.cached_property` that computes its value once under concurrent access."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self._compute = compute
        self._name = compute.__name__
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, _: type | None = None) -> Result:
        if instance is None:
            return cast(Result, self)
        attributes = vars(instance)
        with attributes.setdefault(f"_{self._name}_lock", threading.Lock()):
            if self._name not in attributes:
                attributes[self._name] = self._compute(instance)
            return cast(Result, attributes[self._name])


def memoize[Result](max_entries: int) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Return a decorator that caches the last `max_entries` results by their hashable arguments.

    Concurrent calls with equal arguments compute the result once. Other calls do not wait.
    """
    return lambda function: _wrap_in_cache(function, max_entries, hashkey)


def cache_by_array_contents[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Cache a function of numeric arrays by their contents, with the locking of `memoize`."""
    return _wrap_in_cache(function, _MAX_ARRAY_RESULTS, _hash_arrays)


def clear_memory_caches() -> None:
    """Empty this module's caches and every bounded module-level `lru_cache` of the package.

    Cached results refer to memory-mapped study files, whose disk space is freed only when the
    last reference is released.
    """
    for clear_cache in _clear_functions:
        clear_cache()
    for name, module in sys.modules.copy().items():
        if name.startswith("nicheboard.analysis."):
            for value in vars(module).copy().values():
                if isinstance(value, _lru_cache_wrapper) and value.cache_info().maxsize:
                    value.cache_clear()
    gc.collect()


def _wrap_in_cache[Result](
    function: Callable[..., Result], max_entries: int, get_key: Callable[..., Hashable]
) -> Callable[..., Result]:
    # With a condition, cachetools makes callers wait for a pending call with the same key.
    wrapper = cached(LRUCache(max_entries), get_key, condition=threading.Condition())(function)
    _clear_functions.append(wrapper.cache_clear)
    return cast(Callable[..., Result], wrapper)


def _hash_arrays(*arrays: NDArray[Any]) -> bytes:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(ascontiguousarray(array).data)
    return digest.digest()
