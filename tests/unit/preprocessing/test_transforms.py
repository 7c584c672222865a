"""The detection of the marker transform, and the shared z-score."""

import numpy as np
import pytest
from quick_runs import read_tables
from scipy import sparse, stats

from nicheboard.analysis import Progress
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.preprocessing.expression import transform_markers
from nicheboard.analysis.preprocessing.standardisation import standardise_columns
from nicheboard.analysis.preprocessing.transforms import detect_transform

INTENSITIES = np.random.default_rng(0).lognormal(1, 1.5, (4_000, 8)).astype(np.float32)
COUNTS = np.random.default_rng(0).poisson(0.5, (500, 200)).astype(np.float32)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (INTENSITIES, "arcsinh"),
        (INTENSITIES.round(), "arcsinh"),
        (COUNTS[:, :8], "arcsinh"),
        (INTENSITIES - 1, "arcsinh"),
        (stats.zscore(INTENSITIES), "none"),
        (np.log1p(INTENSITIES), "none"),
        (np.arcsinh(INTENSITIES / 5), "none"),
        (INTENSITIES / INTENSITIES.max(axis=0), "none"),
        (COUNTS, "log-counts"),
        (sparse.csr_array(COUNTS), "log-counts"),
        (sparse.csr_array(np.log1p(COUNTS)), "none"),
    ],
)
def test_detect_transform_transforms_only_raw_values(values, expected):
    assert detect_transform(values)[0] == expected


def test_transform_markers_detects_from_selected_markers_only(cells):
    logged = cells.assign(**np.log1p(cells.loc[:, "PanCK":]), age=70.0, distance=cells["x"])
    input_data = read_tables(logged, ignore=("distance",))
    expression = transform_markers(
        input_data.cohort, input_data.marker_selection, RunSettings(), Progress()
    )
    assert expression.transform == "none"


def test_standardise_columns_matches_scipy_and_ignores_nan():
    values = INTENSITIES.astype(float)
    values[::7, 0] = np.nan
    np.testing.assert_allclose(standardise_columns(values), stats.zscore(values, nan_policy="omit"))


def test_standardise_columns_maps_constant_column_to_zero():
    # The mean of three times 0.1 has a rounding error, which must not be scaled up.
    assert not standardise_columns(np.full((3, 1), 0.1)).any()
