"""The references for the duration of each stage of a run: a floor and a baseline.

A floor is a lower bound: operations over the matrix rate, or bytes over the memory bandwidth, both
measured here. A baseline is the usual library's implementation, timed on a sample and extrapolated.
"""

import tempfile
import time
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.metrics import pairwise_distances_argmin
from sklearn.preprocessing import StandardScaler
from torch.utils.flop_counter import FlopCounterMode

from nicheboard.analysis import Progress
from nicheboard.analysis.config.defaults import KMEANS_SEED_COUNT
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.core.arrays import to_dense
from nicheboard.analysis.core.progress import RunStage
from nicheboard.analysis.models.cellohood.bag_layout import pad_bags, split_wide_bags
from nicheboard.analysis.models.cellohood.network import LATENT_WIDTH, CellohoodNetwork
from nicheboard.analysis.models.cellohood.replicates import TrainingData, fit_replicates, split_bags
from nicheboard.analysis.models.model_input import ModelInput

SAMPLE_SIZE = 20_000
CPU = torch.device("cpu")
PAPER = RunSettings.from_preset("paper")


def measure_seconds(work, times=1):
    """Return the shortest duration of `times` calls of `work`, in seconds."""
    durations = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        durations.append(time.perf_counter() - start)
    return min(durations)


def measure_matrix_rate(dtype=torch.float32):
    """Return the floating-point operations per second of a large matrix product."""
    matrix = torch.randn(2_048, 2_048).to(dtype)
    return 2 * len(matrix) ** 3 / measure_seconds(lambda: matrix @ matrix, 5)


def measure_bandwidth():
    """Return the bytes per second that a large copy reads and writes."""
    source, target = torch.ones(2, 2**26)
    return 2 * source.nbytes / measure_seconds(lambda: target.copy_(source), 5)


def count_operations(work):
    """Return the floating-point operations in the matrix products of `work`."""
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


class StageBaselines:
    """Each `measure_` method returns the floor and baseline of a stage of `study`, in seconds."""

    def __init__(self, study, cells_path):
        self.cohort = study.cohort
        self.run = study.read_run()
        self.cells_path = cells_path
        self.settings = self.run.manifest.settings
        self.cell_count = len(self.cohort)
        self.marker_bytes = 4 * self.cohort.markers.size
        self.level_widths = [
            level.dimensions for level in self.run.manifest.levels["cell"].values()
        ]
        self.matrix_rate = measure_matrix_rate()
        self.bandwidth = measure_bandwidth()

        # The sample on which baselines are timed.
        sample = np.arange(min(SAMPLE_SIZE, self.cell_count))
        model_input = ModelInput(self.cohort, self.run.expression, self.settings, self.run.model)
        self.extrapolation_factor = self.cell_count / len(sample)
        self.bag_of_cell = np.array(self.run.bag_of_cell[sample])
        self.markers = to_dense(self.cohort.markers[sample])
        self.features = model_input.compute_features(sample)
        self.points = self.run.embeddings["cell"][sample].astype(np.float32)

    def measure_stage(self, stage):
        """Return the floor and the baseline of a `RunStage`, or NaN where it has none."""
        measurements = {
            RunStage.READING: self.measure_reading,
            RunStage.TRANSFORMING_MARKERS: self.measure_transform,
            RunStage.FINDING_BAGS: self.measure_bags,
            RunStage.TRAINING: self.measure_training,
            RunStage.FITTING_SMOOTHING: self.measure_smoothing,
            RunStage.EMBEDDING: self.measure_embedding,
            RunStage.COMPARING_REPLICATES: self.measure_replicate_comparison,
            RunStage.SWEEPING_K: self.measure_k_sweep,
            RunStage.GROUPING_SLIDES: self.measure_slide_groups,
            RunStage.SAVING: self.measure_saving,
        }
        return measurements[stage]() if stage in measurements else (np.nan, np.nan)

    @cached_property
    def training_operations(self):
        """The operations of the forward pass, the backward pass and Muon, in all replicates."""
        training = self.settings.training
        # The difference cancels the operations outside the steps.
        one_step, three_steps = (
            count_operations(partial(self._train_network, training, steps)) for steps in (1, 3)
        )
        step_count = len(self.run.manifest.losses.training) * training.replicate_count
        return (three_steps - one_step) / 2 * step_count

    def measure_reading(self):
        read_table = {".parquet": pd.read_parquet, ".csv": pd.read_csv}.get(self.cells_path.suffix)
        floor = (self.cells_path.stat().st_size + self.marker_bytes) / self.bandwidth
        return floor, measure_seconds(lambda: read_table(self.cells_path)) if read_table else np.nan

    def measure_transform(self):
        seconds = measure_seconds(
            lambda: StandardScaler().fit_transform(np.arcsinh(self.markers / 5))
        )
        return 2 * self.marker_bytes / self.bandwidth, seconds * self.extrapolation_factor

    def measure_bags(self):
        """The baseline is scikit-learn's Ward, which is quadratic in a slide's cells."""
        sizes = self.cohort.slides["cells"].to_numpy(float)
        points = self.cohort.positions[self.cohort.get_slide_slice(sizes.argmax())][:5_000]
        ward = AgglomerativeClustering(None, distance_threshold=self.run.manifest.bag_threshold)
        baseline = measure_seconds(lambda: ward.fit(points)) * np.sum(sizes**2) / len(points) ** 2
        return self.cohort.positions.nbytes * np.log2(sizes.max()) / self.bandwidth, baseline

    def measure_training(self):
        """The baseline is the published training, with its 1,000 epochs."""
        one_step, five_steps = (
            measure_seconds(partial(self._train_network, PAPER.training, steps)) for steps in (1, 5)
        )
        step_count = PAPER.training.compute_step_count(len(self.run.embeddings["bag"]))
        return self.training_operations / self.matrix_rate, (five_steps - one_step) / 4 * step_count

    def measure_smoothing(self):
        """The floor is that of embedding the fit sample. The paper has no such stage."""
        return self._compute_encoding_floor(
            min(self.cell_count, self.settings.max_fit_cells)
        ), np.nan

    def measure_embedding(self):
        """The baseline pads each bag to the largest."""
        part_of_cell = split_wide_bags(self.bag_of_cell, 64)
        layout = pad_bags(part_of_cell, np.arange(512), np.bincount(part_of_cell).max())
        features = torch.from_numpy(self.features[layout.cell_of_slot])
        bag_of_slot = torch.from_numpy(layout.bag_of_slot)
        with torch.inference_mode():
            seconds = measure_seconds(lambda: self._network.encode_cells(features, bag_of_slot), 2)
        baseline = seconds / np.sum(layout.cell_of_slot >= 0) * self.cell_count
        floor = 4 * LATENT_WIDTH * self.cell_count / self.bandwidth
        # A cohort that is its own fit sample has been encoded already, and is only smoothed here.
        if self.cell_count > self.settings.max_fit_cells:
            floor += self._compute_encoding_floor(self.cell_count)
        return floor, baseline

    def measure_replicate_comparison(self):
        model_count = 1 + self.settings.training.replicate_count
        return self._compute_encoding_floor(model_count * min(self.cell_count, SAMPLE_SIZE)), np.nan

    def measure_k_sweep(self):
        """The baseline is five of scikit-learn's fits at every k, on all cells and all bags."""
        k_sweep = self.settings.k_sweep
        row_counts = [len(embedding) for embedding in self.run.embeddings.values()]
        ks = np.arange(k_sweep.min_k, k_sweep.max_k + 1)
        kmeans = KMeans(int(ks.mean()), n_init=1, random_state=0)
        seconds = sum(
            measure_seconds(partial(kmeans.fit, self.points[:, :width]))
            for width in self.level_widths
        )
        baseline = seconds * KMEANS_SEED_COUNT * len(ks) * sum(row_counts) / len(self.points)
        point_count = sum(min(row_count, k_sweep.sample) for row_count in row_counts)
        operations = 4 * point_count * ks.sum() * sum(self.level_widths) * k_sweep.iterations
        return operations / self.matrix_rate, baseline

    def measure_slide_groups(self):
        """Both are for labelling every cell or bag at each candidate k."""
        floor = baseline = 0
        for key in self.run.summaries:
            centroids = self.run.centroids[key]
            row_count = len(self.run.embeddings[key.split(".")[0]])
            points = self.points[:, : centroids.shape[1]]
            if points.shape[1] == centroids.shape[1]:
                seconds = measure_seconds(partial(pairwise_distances_argmin, points, centroids))
                baseline += seconds * row_count / len(points)
            floor += 2 * row_count * centroids.size / self.matrix_rate
        return floor, baseline

    def measure_saving(self):
        """The baseline writes the raw and transformed markers and the embedding to Parquet."""
        values = np.hstack([self.markers, self.markers, self.points])
        table = pd.DataFrame(values).rename(columns=str)
        with tempfile.TemporaryDirectory() as directory:
            seconds = measure_seconds(lambda: table.to_parquet(Path(directory, "cells.parquet")))
        byte_count = 2 * self.marker_bytes + self.run.embeddings["cell"].nbytes
        return 2 * byte_count / self.bandwidth, seconds * self.extrapolation_factor

    @cached_property
    def _network(self):
        return CellohoodNetwork(self.features.shape[1], self.settings.training)

    def _compute_encoding_floor(self, cell_count):
        row = torch.zeros(1, 32, self.features.shape[1]), torch.zeros(1, 32, dtype=int)
        operations_per_cell = count_operations(lambda: self._network.encode_cells(*row)) / 32
        return cell_count * operations_per_cell / self.matrix_rate

    def _train_network(self, settings, step_count):
        data = TrainingData(self.features, self.features[:, :0], self.bag_of_cell)
        settings = settings.model_copy(update={"steps": step_count, "replicate_count": 1})
        split = split_bags(self.bag_of_cell.max() + 1, held_out_proportion=0, seed=0)
        fit_replicates(data, split, settings, 0, CPU, Progress())
