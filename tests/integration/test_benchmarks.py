"""The benchmark scripts are not run in CI, so check that their imports resolve."""

import runpy

import pytest
from paths import TESTS_DIRECTORY


@pytest.mark.parametrize("script", sorted(TESTS_DIRECTORY.glob("benchmarks/*.py")))
def test_benchmark_script_imports(script, monkeypatch):
    monkeypatch.syspath_prepend(script.parent)
    assert callable(runpy.run_path(script)["main"])
