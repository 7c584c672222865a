"""Time CellLENS with the default and the published settings, and compare what the two learn.

    python tests/benchmarks/celllens.py CELLS [--images DIRECTORY] [--ignore A,B] [--markers A,B]

The default is timed as a whole run. For the paper preset, a few steps of each network are timed on
the whole cohort and extrapolated; its exact graphs, Leiden and scores are omitted, in its favour.
Then one network of each preset is fully trained on `--small` adjacent cells, without images.
"""

import argparse
import resource
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from nicheboard.analysis import Progress, run, table
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.models.celllens.estimator import CellLensEstimator
from nicheboard.analysis.models.celllens.image_encoder import fit_image_features
from nicheboard.analysis.models.celllens.patches import ChannelMasks, PatchExtractor
from nicheboard.analysis.models.celllens.replicates import fit_embedding, train_network
from nicheboard.analysis.models.model_input import scale_features
from nicheboard.analysis.storage.checkpoints import select_prefix

CPU = torch.device("cpu")
TIMED_STEP_COUNT = 6
DEFAULT = RunSettings.from_preset("default", method="celllens")
PAPER = RunSettings.from_preset("paper", method="celllens")


class StepTimer(Progress):
    """Records the time of each step, and aborts the training after a few."""

    def __init__(self):
        self.timestamps = []

    def update(self, stage, done, total):
        self.timestamps.append(time.perf_counter())
        if len(self.timestamps) == TIMED_STEP_COUNT:
            raise TimeoutError


def measure_step_seconds(train):
    """Return the median duration of a step of `train`, which takes a `Progress`."""
    timer = StepTimer()
    with suppress(TimeoutError):
        train(timer)
    return float(np.median(np.diff(timer.timestamps)))


def build_task(study, settings, cell_count=None):
    """Return the task without images, on all cells or on the first `cell_count` of one slide."""
    cohort, stored_run = study.cohort, study.read_run()
    scaler_arrays = select_prefix("input", stored_run.model)
    features = scale_features(stored_run.expression, scaler_arrays, settings)[:cell_count]
    if cell_count:
        cohort = replace(
            cohort,
            slides=cohort.slides[:1].assign(cells=cell_count),
            positions=cohort.positions[:cell_count],
            cell_types=None if cohort.cell_types is None else cohort.cell_types[:cell_count],
        )
    cells = np.arange(len(cohort))
    estimator = CellLensEstimator(cohort, features, None, cells, settings, CPU, Progress())
    task, _ = estimator.build_task()
    return task


def estimate_published_seconds(study):
    """Return the extrapolated training time of each published network, by its name."""
    settings = PAPER.celllens
    approximate_settings = RunSettings.from_preset(
        "paper", method="celllens", lens={"exact": False, "sample": 20_000}
    )
    task = build_task(study, approximate_settings)
    inputs = [sampler.build_full_input(CPU) for sampler in task.samplers]
    network = task.build_network(published=True, seed=0)
    step_seconds = measure_step_seconds(
        lambda timer: train_network(network, task, inputs, settings, 0, timer)
    )
    seconds = {"graph networks": step_seconds * settings.training.epochs * settings.replicate_count}
    if masks := ChannelMasks.from_imaging(study.cohort, study.imaging, study.read_channel_masks):
        extractor = PatchExtractor(study.cohort, masks, settings)
        split = task.training_cells, task.held_out_cells
        step_seconds = measure_step_seconds(
            lambda timer: fit_image_features(extractor, task.composition, split, 0, CPU, timer)
        )
        step_count = settings.encoder.compute_step_count(len(task.training_cells))
        seconds["image encoder"] = step_seconds * step_count
    return seconds


def print_quality(study):
    scores = table(study, "population-scores").pivot_table("mean", "embedding", "score", sort=False)
    print(table(study, "population-agreement").join(scores, on="embedding").round(2).to_string())
    print(table(study, "population-fit").round(3).to_string())


def compare_presets(study, cell_count):
    """Train one network of each preset, on the same graph, labels and held-out cells."""
    task = build_task(study, DEFAULT, cell_count)
    # Without images, the published network has no spatial branch.
    for settings, preset_task in (
        (DEFAULT, task),
        (PAPER, replace(task, samplers=task.samplers[:1])),
    ):
        one_replicate = settings.celllens.model_copy(update={"replicate_count": 1})
        result = fit_embedding(preset_task, task.training_cells, one_replicate, 0, CPU, Progress())
        print(
            f"On {cell_count:,} cells, {settings.preset}: label accuracy "
            f"{result.label_accuracy:.3f}, composition error {result.composition_error:.3f}."
        )


def parse_names(text):
    return [name for name in text.split(",") if name]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", type=Path)
    parser.add_argument("--images", type=Path)
    parser.add_argument("--ignore", type=parse_names, default=[])
    parser.add_argument("--markers", type=parse_names, default=[])
    parser.add_argument("--small", type=int, default=3_000, help="0 skips the paper preset")
    parser.add_argument("--out", type=Path, help="where to keep the study")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        start = time.perf_counter()
        study = run(
            options.cells,
            options.out or Path(directory, "study"),
            method="celllens",
            progress=Progress(),
            images=options.images,
            ignore=options.ignore,
            markers=options.markers,
        )
        seconds = time.perf_counter() - start
        gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"The default: {seconds:.0f} s and {gigabytes:.1f} GB for {len(study.cohort):,} cells."
        )
        print_quality(study)
        if not options.small:
            return
        published_seconds = estimate_published_seconds(study)
        for name, network_seconds in published_seconds.items():
            print(f"As published, the {name}: {network_seconds:,.0f} s.")
        print(f"The default is {sum(published_seconds.values()) / seconds:,.0f} times faster.")
        compare_presets(study, int(min(options.small, study.cohort.slides["cells"].iloc[0])))


if __name__ == "__main__":
    main()
