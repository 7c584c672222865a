"""Simulated tissue with ligand-receptor pairs whose relation is known."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from nicheboard.analysis.config.defaults import SPATIAL_NEIGHBOUR_COUNT
from nicheboard.analysis.stats.ligands import run_bivariate_moran_test
from nicheboard.analysis.stats.local_excess import (
    TREND_CELLS,
    compute_excess_weights,
    run_excess_test,
    split_into_tiles,
)

MEAN_COUNT = 2
# Changes of the log expression rate per standard deviation.
REGION_EFFECT = 0.7
SIGNAL_EFFECT = 0.25
WAVE_COUNT = 60


@dataclass
class LigandTissue:
    """The arguments of `run_excess_test` and `run_bivariate_moran_test`."""

    ligands: np.ndarray
    receptors: np.ndarray
    adjacency: csr_array
    excess_weights: csr_array
    groups: tuple[np.ndarray, np.ndarray]
    block_index: np.ndarray

    def compute_excess_p(self):
        """Return each pair's p from the default test."""
        arguments = self.ligands, self.receptors, self.excess_weights, self.groups
        return run_excess_test(*arguments, self.block_index)["p"]

    def compute_moran_p(self):
        """Return each pair's p from the published test."""
        arguments = self.ligands, self.receptors, self.adjacency, self.groups
        return run_bivariate_moran_test(*arguments).tests["p"]


def simulate_fields(rng, positions, region_width, pair_count):
    """Return (cells, pairs) Gaussian fields whose sign changes about every `region_width` cells."""
    frequencies = rng.normal(0, np.pi / region_width, (2, WAVE_COUNT))
    waves = np.cos(positions @ frequencies + rng.uniform(0, 2 * np.pi, WAVE_COUNT))
    return waves @ rng.normal(0, np.sqrt(2 / WAVE_COUNT), (WAVE_COUNT, pair_count))


def simulate_tissue(rng, relation, region_width=25, patient_count=1, pair_count=100):
    """Simulate `pair_count` pairs of genes on 10,000 cells, with one slide for each patient.

    `relation` is "independent" (each gene has separate regions), "gradient" or "border" (both
    follow the same smooth or sharply bounded regions), or "signalling" (as "border", and the
    receptor also follows the ligand of adjacent senders).
    """
    patient = np.repeat(np.arange(patient_count), 10_000 // patient_count)
    slide_width = np.sqrt(len(patient) / patient_count)
    positions = slide_width * (rng.random((len(patient), 2)) + 3 * patient[:, None])
    role = rng.choice(["receiver", "sender", "other"], len(patient), p=[0.4, 0.35, 0.25])
    distances, neighbours = KDTree(positions).query(positions, TREND_CELLS)
    sender_mask = role[neighbours] == "sender"
    adjacent_mask = sender_mask & (np.arange(TREND_CELLS) < SPATIAL_NEIGHBOUR_COUNT)
    receivers = np.flatnonzero((role == "receiver") & adjacent_mask.any(axis=1))

    def build_matrix(values):
        rows = np.repeat(np.arange(len(receivers)), TREND_CELLS)
        entries = 1.0 * values.ravel(), (rows, neighbours[receivers].ravel())
        return csr_array(entries, shape=(len(receivers), len(patient)))

    adjacency = build_matrix(adjacent_mask[receivers])
    field, receptor_field = (
        simulate_fields(rng, positions, region_width, pair_count) for _ in "ab"
    )
    if relation in ("border", "signalling"):
        field = np.sign(field)
    ligand_rate = MEAN_COUNT * np.exp(REGION_EFFECT * field)
    ligands = np.log1p(rng.poisson(ligand_rate))
    log_rate = REGION_EFFECT * (receptor_field if relation == "independent" else field)[receivers]
    if relation == "signalling":
        signal = adjacency @ (ligands - np.log1p(ligand_rate)) / adjacency.sum(axis=1)[:, None]
        log_rate += SIGNAL_EFFECT * (signal - signal.mean(axis=0)) / signal.std(axis=0)
    receptors = np.log1p(rng.poisson(MEAN_COUNT * np.exp(log_rate)))

    groups = patient, patient[receivers]
    block_index = groups[1]
    if patient_count == 1:
        block_index = split_into_tiles(positions[receivers], block_index)
    weights = build_matrix(compute_excess_weights(distances[receivers], sender_mask[receivers]))
    return LigandTissue(ligands, receptors, adjacency, weights, groups, block_index)
