"""A slow cached computation blocks only the callers that need the same result."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from stored_studies import copy_stored_studies

from nicheboard.analysis import Study, table
from nicheboard.analysis.core.caching import cache_by_array_contents
from nicheboard.analysis.results import expression_programs, scan_features

TIMEOUT_SECONDS = 120


class BlockingFunction:
    """Wraps a function whose first call blocks until `release` is set."""

    def __init__(self, function):
        self.function = function
        self.call_count = 0
        self.entered = threading.Event()
        self.release = threading.Event()

    def __call__(self, *arguments):
        self.call_count += 1
        if self.call_count == 1:
            self.entered.set()
            self.release.wait()
        return self.function(*arguments)


@contextmanager
def start_blocked_call(blocking_function, call):
    """Yield an executor, one of whose threads is blocked inside `call`."""
    with ThreadPoolExecutor(4) as executor:
        blocked_call = executor.submit(call)
        try:
            assert blocking_function.entered.wait(TIMEOUT_SECONDS)
            yield executor
        finally:
            blocking_function.release.set()
        blocked_call.result()


def test_cache_by_array_contents_does_not_block_other_arguments():
    cached_sum = cache_by_array_contents(blocking_sum := BlockingFunction(np.sum))
    with start_blocked_call(blocking_sum, lambda: cached_sum(np.ones(2))) as executor:
        assert executor.submit(cached_sum, np.ones(3)).result(TIMEOUT_SECONDS) == 3


def test_cache_by_array_contents_computes_once_for_concurrent_equal_arguments():
    cached_sum = cache_by_array_contents(blocking_sum := BlockingFunction(np.sum))
    with start_blocked_call(blocking_sum, lambda: cached_sum(np.ones(2))) as executor:
        futures = [executor.submit(cached_sum, np.ones(2)) for _ in range(3)]
    assert [future.result() for future in futures] == [2, 2, 2]
    assert blocking_sum.call_count == 1


def test_cache_by_array_contents_retries_after_an_error():
    divisors = [2, 0]
    divide = cache_by_array_contents(lambda values: int(values.sum()) / divisors.pop())
    with pytest.raises(ZeroDivisionError):
        divide(np.ones(4))
    assert divide(np.ones(4)) == 2


@pytest.mark.parametrize(
    ("study_name", "panel_name", "module", "function_name"),
    [
        ("cellohood", "scan", scan_features, "list_candidate_clusterings"),
        ("celllens", "programs", expression_programs, "fit_consensus_programs"),
    ],
)
def test_panel_does_not_wait_for_another_study(
    tmp_path, monkeypatch, study_name, panel_name, module, function_name
):
    blocked_study, other_study = (
        Study(copy_stored_studies(tmp_path / name) / study_name) for name in "ab"
    )
    blocking_function = BlockingFunction(getattr(module, function_name))
    monkeypatch.setattr(module, function_name, blocking_function)
    with start_blocked_call(
        blocking_function, lambda: table(blocked_study, panel_name)
    ) as executor:
        assert len(executor.submit(table, other_study, panel_name).result(TIMEOUT_SECONDS)) > 0
