"""Time the default training against the published one, to the same held-out loss.

    python tests/benchmarks/training.py CELLS [--epochs 100 | --loss 0.11] [--rows N] [--device D]

Both train on the same bags, split and z-scores of arcsinh(x / 5). `--loss` replaces the published
training with a target loss. The default learning rate schedule depends on the step count, so each
count below is a separate training, with `--rows` rows of 32 cells per step.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.config.stage_settings import TrainingSettings
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.data.cohort import MarkerSelection
from nicheboard.analysis.models.cellohood.replicates import (
    TrainingData,
    fit_replicates,
    select_training_cells,
    split_fit_sample,
)
from nicheboard.analysis.models.device import select_device
from nicheboard.analysis.models.model_input import ModelInput, fit_model_input
from nicheboard.analysis.preprocessing.expression import transform_markers
from nicheboard.analysis.readers.input_data import read_input
from nicheboard.analysis.spatial.bags import find_bags
from nicheboard.analysis.spatial.tissue_graph import TissueGraph

STEP_COUNTS = (25, 35, 50, 70, 100, 140, 200, 300, 400, 500, 700, 1_000, 1_400, 2_000, 3_000)
PAPER = RunSettings.from_preset("paper", transform="arcsinh")


def prepare_training_data(cells_path):
    """Return the published preprocessing of the cells, and the split of their bags."""
    progress = Progress()
    cohort = read_input(cells_path, None, ColumnOptions(), progress).cohort
    bags = find_bags(
        cohort.positions, cohort.slide_of_cell, PAPER.mean_bag_size, PAPER.bag_thresholds
    )
    tissue = TissueGraph(cohort, bags, np.arange(len(cohort)))
    expression = transform_markers(cohort, MarkerSelection(cohort.marker_names), PAPER, progress)
    model_input = ModelInput(cohort, expression.values, PAPER)
    training_cells = select_training_cells(tissue, PAPER)
    model = fit_model_input(model_input, expression, training_cells, (), progress)
    features = replace(model_input, model=model).compute_features(tissue.cells)
    training_data = TrainingData(features, features[:, :0], bags.bag_of_cell)
    return training_data, split_fit_sample(tissue, PAPER)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", type=Path)
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--loss", type=float)
    parser.add_argument("--rows", type=int, default=64)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    data, split = prepare_training_data(options.cells)
    device = select_device(options.device)

    def measure_training(name, settings):
        """Train, print the result, and return the held-out loss and the seconds."""
        start = time.perf_counter()
        losses = fit_replicates(data, split, settings, PAPER.seed, device, Progress()).losses
        seconds = time.perf_counter() - start
        print(
            f"{name:34}{len(losses.training):6} steps {seconds:8.1f} s   held-out loss "
            f"{losses.held_out:.3f}, with a hard sort {losses.held_out_hard_sort:.3f}",
            flush=True,
        )
        return losses.held_out, seconds

    default_settings = TrainingSettings(replicate_count=1, batch_rows=options.rows)
    measure_training("warm-up", default_settings.with_steps(5))
    target_loss, paper_seconds = options.loss, None
    if target_loss is None:
        paper_settings = PAPER.training.model_copy(update={"epochs": options.epochs})
        name = f"paper, {options.epochs} epochs, padded"
        target_loss, paper_seconds = measure_training(name, paper_settings)
    for step_count in STEP_COUNTS:
        loss, seconds = measure_training("default", default_settings.with_steps(step_count))
        if loss <= target_loss:
            speedup = f", {paper_seconds / seconds:.0f} times sooner" if paper_seconds else ""
            print(f"The default reaches {target_loss:.3f} in {seconds:.1f} s{speedup}.")
            return
    print(f"The default does not reach {target_loss:.3f}.")


if __name__ == "__main__":
    main()
