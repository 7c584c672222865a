"""Count the CPU cores that this process may use, and distribute work over threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import current_thread

_WORKER_THREAD_PREFIX = "nicheboard-helper"


@cache
def count_usable_cores() -> int:
    """Return the number of cores within the process's affinity and its container's quota."""
    from joblib import cpu_count  # slow to import

    return int(cpu_count())


def is_worker_thread() -> bool:
    """Return whether `map_in_threads` started this thread, so that the other cores are busy."""
    return current_thread().name.startswith(_WORKER_THREAD_PREFIX)


def count_free_cores() -> int:
    """Return the number of cores that the current thread may use."""
    return 1 if is_worker_thread() else count_usable_cores()


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], max_threads: int | None = None
) -> Iterator[Result]:
    """Yield `function(item)` for each of `items`, in order, computed in a thread pool.

    Threads suffice because NumPy, SciPy and PyTorch release the GIL. Nested calls run serially.
    """
    thread_count = min(len(items), max_threads or len(items))
    if len(items) > 1:  # counting the cores imports joblib
        thread_count = min(thread_count, count_free_cores())
    if thread_count < 2:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(thread_count, _WORKER_THREAD_PREFIX)
    try:
        yield from pool.map(function, items, buffersize=4 * thread_count)
    finally:  # after an error or an interrupt, do not wait for the remaining items
        pool.shutdown(wait=False, cancel_futures=True)


def iter_prefetched[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items`, none of which may be None, while a thread produces the next one."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(lambda: next(items, None))
        while (item := future.result()) is not None:
            future = pool.submit(lambda: next(items, None))
            yield item
