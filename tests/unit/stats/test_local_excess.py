"""The default ligand-receptor test, on simulated tissue."""

import numpy as np
import pytest
from false_positive_rates import MAX_REJECTION_RATE, TRIAL_COUNT, compute_rejection_rate
from ligand_tissue import simulate_tissue
from scipy.sparse import eye_array

from nicheboard.analysis.config.defaults import SPATIAL_NEIGHBOUR_COUNT
from nicheboard.analysis.stats.local_excess import (
    TREND_CELLS,
    compute_excess_weights,
    run_excess_test,
    split_into_tiles,
)

ADJACENT_MASK = np.arange(TREND_CELLS) < SPATIAL_NEIGHBOUR_COUNT


@pytest.mark.parametrize("patient_count", [1, 10])
@pytest.mark.parametrize("relation", ["independent", "gradient", "border"])
def test_excess_test_holds_its_level_for_regional_genes(relation, patient_count):
    rng = np.random.default_rng(0)
    tissues = [simulate_tissue(rng, relation, 25, patient_count) for _ in range(TRIAL_COUNT // 100)]
    p = np.concatenate([tissue.compute_excess_p() for tissue in tissues])
    assert compute_rejection_rate(p) <= MAX_REJECTION_RATE
    # The published test rejects 35% or more of these pairs, which shows that they are confounded.
    assert compute_rejection_rate(tissues[0].compute_moran_p()) > 0.2


@pytest.mark.parametrize("patient_count", [1, 10])
def test_excess_test_detects_signalling_within_regions(patient_count):
    tissue = simulate_tissue(np.random.default_rng(0), "signalling", 25, patient_count)
    # The measured power is 85 to 90%, and 100 pairs estimate it to about 4 points.
    assert compute_rejection_rate(tissue.compute_excess_p()) > 0.6


def test_excess_weights_recover_a_step_on_a_linear_trend():
    rng = np.random.default_rng(0)
    distances = np.sort(rng.random((50, TREND_CELLS)), axis=1)
    weights = compute_excess_weights(distances, rng.random(distances.shape) < 0.4)
    covariances = rng.normal(size=(50, 1)) - 3 * distances + 0.2 * ADJACENT_MASK
    assert (weights * covariances).sum() == pytest.approx(0.2)


def test_excess_weights_are_zero_without_distant_senders():
    sender_mask = np.tile(ADJACENT_MASK, (30, 1))
    assert not compute_excess_weights(np.ones(sender_mask.shape), sender_mask).any()


def test_excess_test_has_no_p_for_a_constant_gene():
    receptors, groups = np.random.default_rng(0).random((30, 1)), np.zeros((2, 30), int)
    weights = eye_array(30, format="csr")
    tests = run_excess_test(np.ones((30, 1)), receptors, weights, groups, np.arange(30))
    assert tests["p"].isna().all()


def test_split_into_tiles_does_not_mix_slides():
    slide_index = np.repeat([0, 1], [900, 100])
    tiles = split_into_tiles(np.random.default_rng(0).random((1_000, 2)), slide_index)
    assert not set(tiles[:900]) & set(tiles[900:])
    assert len(set(tiles)) >= 24
