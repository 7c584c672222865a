"""The table of embedding methods, their modules, and the documented example of a new one."""

import pkgutil
import re
import sys
from types import ModuleType

import numpy as np
from paths import REPOSITORY_DIRECTORY
from quick_runs import run_quickly

from nicheboard.analysis import Progress, apply, simulate
from nicheboard.analysis.config.method_specs import METHOD_SPECS
from nicheboard.analysis.models import methods

GUIDE_PATH = REPOSITORY_DIRECTORY / "docs" / "development.md"


def test_method_specs_name_every_method_module():
    assert {module.name for module in pkgutil.iter_modules(methods.__path__)} == set(METHOD_SPECS)


def test_documented_method_is_fitted_stored_and_applied(tmp_path, monkeypatch):
    # The valid names are fixed on import, so the example replaces a method with a similar spec.
    module = ModuleType(f"{methods.__name__}.mean")
    module.__package__ = methods.__name__
    section = GUIDE_PATH.read_text("utf-8").partition("## Adding a method")[2]
    example = re.search(r"```python\n(.*?)```", section, re.S)[1]
    exec(example, vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    cells = simulate(cells=1_200, slides=4, markers=6).cells

    study = run_quickly(cells, tmp_path / "study", method="mean")
    applied = apply(study, cells, tmp_path / "applied", progress=Progress())

    assert study.read_run().model["contrast.centre"].shape == (6,)
    np.testing.assert_array_equal(
        applied.read_run().embeddings["cell"], study.read_run().embeddings["cell"]
    )
