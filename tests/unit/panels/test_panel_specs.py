"""The discovery of panels, and the disclosure that their specs declare."""

import subprocess
import sys
from importlib import import_module
from pkgutil import walk_packages

import pytest

from nicheboard.analysis import InputError, panels, report, table
from nicheboard.analysis.core.errors import PermissionDeniedError
from nicheboard.analysis.panels import catalogue
from nicheboard.analysis.panels.catalogue import PANELS
from nicheboard.analysis.panels.discovery import PanelRegistry
from nicheboard.analysis.panels.public.registry import (
    REDACTIONS,
    build_public_panel,
    has_public_form,
)
from nicheboard.analysis.panels.spec import PanelDisclosure, PanelSpec
from nicheboard.analysis.privacy.disclosure import DisclosureRecord
from nicheboard.analysis.results.context import AnalysisContext

# Adding a name here publishes that panel to people without access to patient-level data.
EXPECTED_PUBLIC_PANELS = {
    *("cohort", "findings", "checks", "traits", "marker-quality", "composition", "markers"),
    *("stability", "trainings", "marker-contrast", "carriers", "co-occurrence", "density"),
    *("flow", "names", "annotations", "variance", "dimension-markers", "dimension-cell-types"),
    *("enrichment", "group-stability", "cross-counts", "kaplan-meier", "incidence", "cox"),
    *("subgroups", "proportional-hazards", "restricted-mean", "neighbourhood-cox", "scan"),
    *("space", "volcano", "populations", "population-markers", "surroundings"),
    *("population-names", "differential", "module-scores", "programs", "program-usage"),
    *("ligand-receptor", "ligand-scores", "population-matching", "population-fit"),
    *("population-agreement", "population-scores", "runs", "agreement", "losses", "validation"),
}
MODULE_TEMPLATE = """
import pandas as pd

from nicheboard.analysis.panels.panel import Panel
from nicheboard.analysis.panels.spec import PanelDisclosure, PanelSpec

SPEC = PanelSpec(
    "{name}",
    build=lambda context: Panel("One row.", pd.DataFrame({{"k": [context.k]}})),
    title="Title",
    help="Help.",
    {options}
)
"""


@pytest.fixture
def declare_panel(tmp_path, monkeypatch):
    """Replace the catalogue by an empty package, and return a function that adds a module to it."""
    package_directory = tmp_path / "example_panels"
    package_directory.mkdir()
    (package_directory / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(catalogue, "PANELS", PanelRegistry("example_panels", ["last", "removed"]))

    def write_module(module_name, name, options=""):
        source = MODULE_TEMPLATE.format(name=name, options=options)
        (package_directory / f"{module_name}.py").write_text(source, "utf-8")

    yield write_module
    for module_name in [name for name in sys.modules if name.startswith("example_panels")]:
        del sys.modules[module_name]


def test_catalogue_finds_every_spec_in_the_package():
    modules = [
        import_module(module.name)
        for module in walk_packages(panels.__path__, f"{panels.__name__}.")
    ]
    values = [value for module in modules for value in vars(module).values()]
    assert dict(PANELS) == {spec.name: spec for spec in values if isinstance(spec, PanelSpec)}


def test_catalogue_imports_only_the_requested_panel():
    script = (
        "import sys\n"
        "from nicheboard.analysis.panels.catalogue import PANELS\n"
        "assert 'findings' in list(PANELS) and PANELS['cells'].title\n"
        "print(sorted({'lifelines', 'sklearn', 'statsmodels', 'torch'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-P", "-c", script], text=True).strip() == "[]"


def test_click_targets_are_panels():
    assert {spec.click_target for spec in PANELS.values()} <= {None, *PANELS}


def test_registry_lists_unordered_panels_last(declare_panel):
    for module_name, name in (("a", "second"), ("b", "last"), ("c", "first")):
        declare_panel(module_name, name)
    assert list(catalogue.PANELS) == ["last", "first", "second"]


def test_registry_rejects_a_duplicate_name(declare_panel):
    declare_panel("a", "example")
    declare_panel("b", "example")
    with pytest.raises(ValueError, match=r"both example_panels\.a and example_panels\.b"):
        list(catalogue.PANELS)


def test_registry_rejects_a_name_that_is_not_a_literal(declare_panel):
    declare_panel("example", 'ex" + "ample')
    with pytest.raises(ValueError, match="must be a string literal"):
        list(catalogue.PANELS)


def test_table_finds_a_panel_in_a_new_module(study, declare_panel):
    declare_panel("example", "example")
    assert table(study, "example", k=4)["k"].tolist() == [4]


def test_public_panels_are_the_expected_set():
    assert set(filter(has_public_form, PANELS)) == EXPECTED_PUBLIC_PANELS


def test_redactions_match_the_specs_that_need_one():
    assert REDACTIONS.keys() == {
        name for name, spec in PANELS.items() if spec.disclosure is PanelDisclosure.NEEDS_REDACTION
    }


@pytest.mark.parametrize(
    ("name", "options"),
    [
        pytest.param("example", "", id="undeclared"),
        pytest.param("cox", "", id="undeclared-with-redaction"),
        pytest.param("example", "disclosure=PanelDisclosure.NEEDS_REDACTION", id="no-redaction"),
    ],
)
def test_public_report_withholds_a_panel_by_default(study, declare_panel, tmp_path, name, options):
    declare_panel("example", name, options)
    with pytest.raises(InputError, match="patient-level data"):
        report(study, tmp_path / "report.html", panels=[name])
    with pytest.raises(PermissionDeniedError):
        build_public_panel(
            AnalysisContext.from_fields(study, {}), name, DisclosureRecord(study.cohort.patients)
        )
