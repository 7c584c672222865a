"""The simulated cohort: its size, tissue structure, noise and files."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from nicheboard.analysis import InputError, simulate


@given(st.integers(1, 9), st.integers(0, 600), st.integers(0, 30), st.integers(0, 99))
def test_simulate_is_reproducible_and_has_requested_size(
    slide_count, extra_cell_count, marker_count, seed
):
    cell_count = slide_count + extra_cell_count
    first, second = (simulate(cell_count, slide_count, marker_count, seed) for _ in range(2))
    assert first.cells.shape == (cell_count, 6 + marker_count)
    assert first.cells["slide"].nunique() == slide_count
    assert set(first.cells["patient"]) == set(first.clinical["patient"])
    assert first.clinical.notna().all(axis=None)
    assert first.cells.equals(second.cells)
    assert first.clinical.equals(second.clinical)


def test_simulate_gives_contiguous_regions_and_bordered_nests(simulation):
    slide_pairs = []
    for _, slide in simulation.cells.groupby("slide", observed=True):
        nearest = KDTree(slide[["x", "y"]]).query(slide[["x", "y"]], k=[2])[1][:, 0]
        regions = slide["planted_neighbourhood"].to_numpy(str)
        slide_pairs.append(pd.DataFrame({"cell": regions, "neighbour": regions[nearest]}))
    pairs = pd.concat(slide_pairs)
    # Randomly placed regions would give about 0.25 for both proportions.
    assert (pairs["cell"] == pairs["neighbour"]).mean() > 0.85
    nest_neighbours = pairs.query("cell == 'Tumour nest' and neighbour != cell")["neighbour"]
    assert (nest_neighbours == "Invasive border").mean() > 0.9


def test_simulate_adds_slide_effects(simulation):
    tumour = simulation.cells.query("cell_type == 'Tumour'")
    slide_means = np.log(tumour["PanCK"]).groupby(tumour["slide"], observed=True).mean()
    assert slide_means.std() > 0.1  # the simulated standard deviation is 0.15


def test_simulate_censors_some_patients(simulation):
    assert 0.3 < simulation.clinical["os_event"].mean() < 0.8


def test_write_files_overwrites_nothing(small_simulation, tmp_path):
    (tmp_path / "clinical.csv").write_text("real patients")
    with pytest.raises(InputError, match="already exists"):
        small_simulation.write_files(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["real patients"]


@pytest.mark.parametrize("size", [(5, 6, 1), (5, 0, 1), (5, 1, -1), (10**12, 1, 1)])
def test_simulate_rejects_impossible_size(size):
    with pytest.raises(InputError):
        simulate(*size)
