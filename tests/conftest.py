import os
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser_session import CHROMIUM
from disclosure import build_disclosure_study
from filelock import FileLock
from hypothesis import settings
from outcomes import with_patients
from paths import COHORTS_DIRECTORY
from planted_ids import build_planted_study
from quick_runs import run_quickly
from twins import QUICK_CELLLENS_SETTINGS

from nicheboard.analysis import Progress, Study, apply, attach, retrain, run, simulate, table
from nicheboard.dashboard.cli import main

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


REAL_COHORT_SETTINGS = {"training": {"repeats": 1}, "scan": {"max_k": 20}}
# A test has the marker of each of these fixtures that it uses, directly or through others.
_FIXTURE_MARKERS = {
    "browser": "browser",
    "real_study": "real_data",
    "spleen": "real_data",
    "broker": "redis",
    "tls_broker": "redis",
}


def pytest_addoption(parser):
    parser.addoption(
        "--study-cache",
        type=Path,
        help="Keep the studies of the fixtures in this directory between runs. "
        "Delete it after a change to training or to the study format.",
    )


def pytest_configure(config):
    # The test processes inherit this. With more threads than cores, PyTorch all but stops.
    if config.getoption("numprocesses"):
        os.environ["OMP_NUM_THREADS"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture_name in _FIXTURE_MARKERS.keys() & item.fixturenames:
            item.add_marker(_FIXTURE_MARKERS[fixture_name])


def pytest_runtest_setup(item):
    markers = {marker.name for marker in item.iter_markers()}
    if "browser" in markers and not CHROMIUM:
        pytest.skip("needs Chromium")
    if "real_data" in markers and not COHORTS_DIRECTORY.is_dir():
        pytest.skip("needs the cohorts in ../shared")
    if "redis" in markers and not shutil.which("redis-server"):
        pytest.skip("needs Redis")
    if "gpu" in markers:
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def cached_study(request, tmp_path_factory, worker_id, studies_directory):
    """A function that copies a study into `studies`. Only one test process builds each study."""
    base_directory = tmp_path_factory.getbasetemp()
    cache_directory = request.config.getoption("--study-cache") or (
        base_directory if worker_id == "master" else base_directory.parent
    )

    def copy_study(name, build_study):
        cached_path = cache_directory / name
        with FileLock(cache_directory / f"{name}.lock"):
            if not cached_path.exists():
                build_path = tmp_path_factory.mktemp("build") / name
                build_study(build_path)
                shutil.move(build_path, cached_path)
        return Study(shutil.copytree(cached_path, studies_directory / name))

    return copy_study


@pytest.fixture(scope="session")
def cached_real_study(cached_study):
    """A function that gives the study of a public cohort."""

    def build_study(name, cohort, **options):
        cells, clinical = (
            COHORTS_DIRECTORY / cohort / "cells.parquet",
            COHORTS_DIRECTORY / cohort / "clinical.csv",
        )
        return cached_study(
            name, partial(run, cells, clinical=clinical, progress=Progress(), **options)
        )

    return build_study


@pytest.fixture(scope="session")
def simulation():
    return simulate(cells=72_000, slides=120, markers=12, seed=11)


@pytest.fixture(scope="session")
def studies_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("studies")


@pytest.fixture(scope="session")
def study(simulation, cached_study):
    """A simulated study, trained for long enough to find what was planted."""
    budget = {"training": {"steps": 40}, "scan": {"max_k": 12}}
    build_study = partial(run_quickly, simulation.cells, clinical=simulation.clinical, **budget)
    return cached_study("simulated", build_study)


@pytest.fixture
def small_simulation():
    return simulate(cells=2_400, slides=12, markers=6, seed=5)


@pytest.fixture
def cells(small_simulation):
    return small_simulation.cells.astype(dict.fromkeys(["slide", "patient", "cell_type"], str))


@pytest.fixture(scope="session")
def keren(cached_real_study):
    endpoint = {"time": "Survival_time", "event": "Survival", "event_value": "1"}
    return cached_real_study("keren", "keren_tnbc", **endpoint, **REAL_COHORT_SETTINGS)


@pytest.fixture(scope="session")
def schurch(cached_real_study):
    endpoints = {
        "time": "OS",
        "event": "OS_Censor",
        "event_value": "1",
        "codings": ["DFS_Censor=1"],
    }
    return cached_real_study("schurch", "schurch_crc", **endpoints, **REAL_COHORT_SETTINGS)


@pytest.fixture(scope="session")
def spleen(cached_study):
    """Images and an annotation, and no clinical table or cell types."""
    directory = COHORTS_DIRECTORY / "imc_spleen"
    pulp = pd.read_parquet(directory / "truth.parquet")["region"]
    cells = pd.read_parquet(directory / "cells.parquet").assign(pulp=pulp)
    return cached_study(
        "spleen", partial(run_quickly, cells, images=directory / "images", pixel_size=1)
    )


@pytest.fixture(scope="session")
def large_study(cached_study):
    """A simulated slide of 150,000 cells, named big, beside one of 5,000, named small."""
    big, small = (simulate(count, 1, 6).cells for count in (150_000, 5_000))
    cells = pd.concat([big.assign(slide="big"), small.assign(slide="small")])
    return cached_study("large", partial(run_quickly, cells, method="mean"))


@pytest.fixture
def study_copy(study, tmp_path):
    """A copy of the simulated study, for a test that changes it."""
    return Study(shutil.copytree(study.directory, tmp_path / "copy"))


@pytest.fixture(scope="session")
def relapse_study(study):
    """The simulated study with a second endpoint, which censors the deaths that come first."""
    patients = study.clinical.patients
    relapse = np.random.default_rng(0).exponential(60, len(patients)).round(1)
    patients = patients.assign(
        relapse_months=np.minimum(relapse, patients["os_months"]),
        relapse=1.0 * (relapse < patients["os_months"]),
    )
    return with_patients(study, patients, ("os_months", "os_event"), ("relapse_months", "relapse"))


@pytest.fixture(scope="session")
def lung(cached_real_study):
    return cached_real_study(
        "lung", "vectra_lung", codings=["survival_status=1"], method="mean", scan={"max_k": 20}
    )


@pytest.fixture(scope="session")
def shared_small_study(tmp_path_factory):
    simulation = simulate(cells=2_400, slides=12, markers=6, seed=5)
    return run_quickly(
        simulation.cells, tmp_path_factory.mktemp("small") / "small", simulation.clinical
    )


@pytest.fixture
def small_study(shared_small_study, tmp_path):
    """A study of `small_simulation` that is quick to train again, alone in the test's directory."""
    return Study(shutil.copytree(shared_small_study.directory, tmp_path / "small"))


@pytest.fixture(scope="session")
def celllens_study(cached_study):
    """A simulated study of two CellLENS runs, without cell types, and with lists of genes."""
    return cached_study("lens", build_celllens_study)


def build_celllens_study(output_directory):
    simulation, gene_sets_path = (
        simulate(cells=12_000, slides=40, markers=12, seed=3),
        output_directory.parent / "sets.gmt",
    )
    options = {"method": "celllens", "ignore": ["cell_type"], "lens": QUICK_CELLLENS_SETTINGS}
    study = run_quickly(simulation.cells, output_directory, simulation.clinical, **options)
    retrain(study, seed=1, progress=Progress())
    gene_sets_path.write_text("T cells\t\tcd3\tCD8\tFOXP3\nOthers\t\tXIST\n")
    pairs = pd.DataFrame(
        {"ligand": ["PanCK", "Ki67", "CD3_CD8"], "receptor": ["Ki67", "Ki67", "CD4"]}
    )
    attach(study, gene_sets=gene_sets_path, pairs=pairs, progress=Progress())


@pytest.fixture(scope="session")
def planted_study(tmp_path_factory):
    return build_planted_study(tmp_path_factory.mktemp("planted"))


@pytest.fixture
def planted_copy(planted_study, tmp_path):
    """A copy of `planted_study`, alone in a directory of studies."""
    return Study(
        shutil.copytree(planted_study.directory, tmp_path / "studies" / planted_study.name)
    )


@pytest.fixture(scope="session")
def applied_study(study, studies_directory):
    """The simulated study's run on another simulated cohort, with a finding and a second run."""
    second_cohort = simulate(cells=30_000, slides=60, markers=12, seed=12)
    names = table(study, "names", k=5)["name"]
    finding = {"finding": next(name for name in names if "B cell" in name)[:4], "k": 5}
    arguments = second_cohort.cells, studies_directory / "applied", second_cohort.clinical
    run_quickly(*arguments, method="mean")
    return apply(study, *arguments, progress=Progress(), **finding)


@pytest.fixture(scope="session")
def disclosure_study(tmp_path_factory):
    return build_disclosure_study(tmp_path_factory.mktemp("disclosure") / "trial")


@pytest.fixture
def call_cli(capfd):
    """A function that runs the command in this process, and returns (status, stdout, stderr)."""

    def call_main(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return exit_info.value.code, *capfd.readouterr()

    return call_main
