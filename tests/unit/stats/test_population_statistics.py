"""The gene-level statistics: moderated t-tests, module scores, Moran's I and programs."""

import numpy as np
import pandas as pd
import pytest
from false_positive_rates import MAX_REJECTION_RATE, TRIAL_COUNT, compute_rejection_rate
from paths import TESTS_DIRECTORY
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from nicheboard.analysis.stats.ligands import run_bivariate_moran_test
from nicheboard.analysis.stats.moderated_t_test import run_paired_test, run_two_sample_test
from nicheboard.analysis.stats.module_scores import compute_module_weights
from nicheboard.analysis.stats.programs import fit_consensus_programs

ORACLE_DIRECTORY = TESTS_DIRECTORY / "oracle"
PLANTED_SPECTRA = np.repeat(np.eye(3), 20, axis=1)


@pytest.fixture
def limma_values():
    """The (samples, genes) input of the oracle."""
    return pd.read_csv(ORACLE_DIRECTORY / "limma-values.csv").to_numpy().T


def assert_matches_limma(actual, case):
    expected = pd.read_csv(ORACLE_DIRECTORY / f"limma-{case}.csv")
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-6, atol=1e-10)


def compute_moments(values):
    return len(values), values.mean(axis=0), len(values) * values.var(axis=0)


def test_two_sample_test_matches_limma(limma_values):
    tests = run_two_sample_test(*map(compute_moments, np.split(limma_values, [4])))
    assert_matches_limma(tests, "two-groups")


def test_paired_test_matches_limma(limma_values):
    assert_matches_limma(run_paired_test(limma_values[:4]), "paired")


def test_paired_test_matches_limma_with_equal_variances(limma_values):
    values = limma_values[:4, :39]
    assert_matches_limma(run_paired_test(values / values.std(axis=0, ddof=1)), "equal-variances")


def test_module_weights_subtract_genes_of_similar_expression():
    gene_means = np.random.default_rng(0).permutation(np.linspace(0, 10, 500))
    module_genes = np.argsort(gene_means)[[20, 21, 400]]
    weights = compute_module_weights(gene_means, module_genes)
    # Each of the 25 bins is 0.4 wide, so a gene is within 0.2 of its bin's mean.
    assert abs(gene_means @ weights) < 0.2
    assert weights[module_genes] == pytest.approx(1 / 3)
    assert weights.sum() == pytest.approx(0)


def simulate_pairs(rng, planted_count):
    """Return the arguments of the Moran test for 100 pairs, on 4 slides with different means.

    In the first `planted_count` pairs, a receptor depends on the ligands of adjacent senders.
    """
    slides = np.repeat(np.arange(4), 300)
    sender_positions, receiver_positions = rng.random((2, 1_200, 2)) + slides[:, None] * 9
    _, neighbours = KDTree(sender_positions).query(receiver_positions, 5)
    row_offsets = np.arange(0, neighbours.size + 1, 5)
    adjacency = csr_array(
        (np.ones(neighbours.size), neighbours.ravel(), row_offsets), (1_200, 1_200)
    )
    slide_means = rng.gamma(2, 0.5, (4, 100))[slides]
    ligands = rng.poisson(slide_means * rng.gamma(2, 0.5, slide_means.shape))
    is_planted = np.arange(100) < planted_count
    receptors = rng.poisson(np.where(is_planted, ligands[neighbours].mean(axis=1), slide_means))
    return np.log1p(ligands), np.log1p(receptors), adjacency, (slides, slides)


def test_moran_test_detects_planted_pairs():
    result = run_bivariate_moran_test(*simulate_pairs(np.random.default_rng(0), planted_count=10))
    is_significant = result.tests["q"] < 0.1
    assert is_significant[:10].all()
    # At a false discovery rate of 10%, about one false discovery is expected.
    assert is_significant[10:].sum() <= 4
    assert result.local_mask[:, :10].mean() > 1.5 * result.local_mask[:, 10:].mean()


def test_moran_test_holds_its_level_for_receptors_shuffled_within_slides(monkeypatch):
    monkeypatch.setattr("nicheboard.analysis.stats.ligands._TARGET_NULL_SIZE", 10_000)
    rng, tables = np.random.default_rng(0), []
    for _ in range(TRIAL_COUNT // 100):
        ligands, receptors, adjacency, slides = simulate_pairs(rng, planted_count=10)
        shuffled = receptors[np.argsort(slides[1] + rng.random(1_200))]
        tables.append(run_bivariate_moran_test(ligands, shuffled, adjacency, slides).tests)
    tests = pd.concat(tables)
    assert compute_rejection_rate(tests["p"]) <= MAX_REJECTION_RATE
    # A tissue has any discovery with probability 0.1, so the bound is one for each of the ten.
    assert (tests["q"] < 0.1).sum() <= 10


def simulate_program_counts(rng):
    """Return the (cells, programs) usage of `PLANTED_SPECTRA`, and the (cells, genes) counts."""
    usage = rng.dirichlet([0.3] * 3, 600)
    return usage, rng.poisson(6 * usage @ PLANTED_SPECTRA + 0.3)


def compute_best_correlations(expected, actual):
    """Return each of three expected rows' highest correlation with a row of `actual`."""
    return np.corrcoef(expected, actual)[:3, 3:].max(axis=1)


def test_consensus_programs_recover_planted_programs():
    usage, counts = simulate_program_counts(np.random.default_rng(0))
    programs = fit_consensus_programs(counts, 3)
    # The programs have disjoint genes, so only Poisson noise limits their recovery.
    assert compute_best_correlations(PLANTED_SPECTRA, programs.spectra).min() > 0.95
    assert compute_best_correlations(usage.T, programs.usage.T).min() > 0.95
    assert programs.stability.min() > 0.98


def test_consensus_programs_are_not_recovered_from_shuffled_counts():
    rng = np.random.default_rng(0)
    _, counts = simulate_program_counts(rng)
    programs = fit_consensus_programs(rng.permuted(counts, axis=0), 3)
    # Chance correlations over 60 genes have a standard deviation of 0.13.
    assert compute_best_correlations(PLANTED_SPECTRA, programs.spectra).max() < 0.5
