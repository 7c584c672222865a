"""Spatial association of ligand-receptor pairs, by bivariate Moran's I between two cell sets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nicheboard.analysis.config.defaults import ALPHA
from nicheboard.analysis.core.arrays import BoolArray, FloatArray, IntArray

from .differential import compute_q_values

# The pairs' null distributions are pooled, so more pairs need fewer permutations.
_TARGET_NULL_SIZE = 100_000
_MIN_PERMUTATIONS = 100
_MAX_PERMUTATIONS = 2_000
_LOCAL_PERMUTATIONS = 4


@dataclass(frozen=True)
class MoranResult:
    """The global and local tests of ligand-receptor pairs.

    Attributes:
        tests: a row for each pair, with `moran`, `z`, `p` and `q`.
        local_mask: (receivers, pairs), true where the local statistic is significantly high.
    """

    tests: pd.DataFrame
    local_mask: BoolArray


def run_bivariate_moran_test(
    ligands: FloatArray,
    receptors: FloatArray,
    adjacency: csr_array,
    slides: tuple[IntArray, IntArray],
) -> MoranResult:
    """Relate each receiver's receptor to the mean ligand of its adjacent senders.

    Values are centred, and receivers permuted, within slides, so differences between slides do
    not count as evidence. The standardised permutations of all pairs form one null distribution.

    Args:
        ligands: (senders, pairs) expression.
        receptors: (receivers, pairs) expression.
        adjacency: (receivers, senders).
        slides: the slide indices of the senders and of the receivers.
    """
    sender_slides, receiver_slides = slides
    ligand_z = standardise_within_groups(ligands, sender_slides)
    receptor_z = standardise_within_groups(receptors, receiver_slides)
    adjacent_ligand_z = ((adjacency @ ligand_z) / adjacency.sum(axis=1)[:, None]).astype(np.float32)
    receiver_count, pair_count = receptor_z.shape
    rng = np.random.default_rng(0)

    def permute_receivers() -> FloatArray:
        return receptor_z[np.argsort(receiver_slides + rng.random(receiver_count))]

    def sum_products(receptor_values: FloatArray) -> FloatArray:
        return np.asarray(np.einsum("cp,cp->p", receptor_values, adjacent_ligand_z))

    permutation_count = np.clip(
        _TARGET_NULL_SIZE // pair_count, _MIN_PERMUTATIONS, _MAX_PERMUTATIONS
    )
    null_sums = np.array([sum_products(permute_receivers()) for _ in range(permutation_count)])
    observed_sums = sum_products(receptor_z)
    null_deviations = null_sums.std(axis=0)
    is_testable = null_deviations > 1e-6
    z = np.where(is_testable, observed_sums / null_deviations.clip(1e-6), np.nan)
    null_z = np.sort(null_sums[:, is_testable] / null_deviations[is_testable], axis=None)
    exceedances = len(null_z) - np.searchsorted(null_z, z - 1e-4)
    p = pd.Series((1 + exceedances) / (1 + len(null_z))).where(is_testable)

    null_products = [permute_receivers() * adjacent_ligand_z for _ in range(_LOCAL_PERMUTATIONS)]
    local_thresholds = np.quantile(np.vstack(null_products), 1 - ALPHA, axis=0)
    are_both_high = (receptor_z > 0) & (adjacent_ligand_z > 0)
    local_mask = (receptor_z * adjacent_ligand_z > local_thresholds) & are_both_high
    tests = {"moran": observed_sums / receiver_count, "z": z, "p": p, "q": compute_q_values(p)}
    return MoranResult(pd.DataFrame(tests), local_mask)


def standardise_within_groups(values: FloatArray, groups: IntArray) -> FloatArray:
    """Centre each column within `groups` and scale it to variance 1. NaN counts as the mean."""
    table = pd.DataFrame(values)
    centred = (table - table.groupby(groups).transform("mean")).fillna(0).to_numpy(np.float32)
    deviations = centred.std(axis=0)
    return np.asarray(centred / np.where(deviations > 1e-6, deviations, np.inf), np.float32)
