"""Time a default run stage by stage, with its peak memory, beside a baseline and a floor.

    python tests/benchmarks/whole_run.py CELLS [CLINICAL] [--keep STUDY] [--peers PYTHON] [--bare]

Imports are timed too, as a user waits for them; that is why this file imports late. With `--peers`
(see `peers.py`), the command line is then timed beside CellCharter. `--bare` omits the baselines
and floors, which are measured on the CPU. Memory is read from Linux's /proc.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "support"))

from nicheboard.analysis.core.progress import Progress, RunStage

PEER_K = 10
# These report so often that their memory is read only at their first and last step.
FREQUENT_STAGES = (RunStage.TRAINING, RunStage.SWEEPING_K)


class StageTimer(Progress):
    """Attributes each interval, and its peak memory, to the stage that reports at its end."""

    def __init__(self):
        self.last_report_time = time.perf_counter()
        self.seconds = Counter()
        self.gigabytes = Counter()

    def update(self, stage, done, total):
        now = time.perf_counter()
        stage = stage if done else "Imports, and between stages"
        self.seconds[stage] += now - self.last_report_time
        self.last_report_time = now
        if stage not in FREQUENT_STAGES or done in (1, total):
            self.gigabytes[stage] = max(self.gigabytes[stage], pop_peak_gigabytes())

    def report_completion(self, run_id):
        self.update(RunStage.SAVING, 1, 1)


def pop_peak_gigabytes():
    """Return this process's peak resident memory since the previous call."""
    kibibytes = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]
    Path("/proc/self/clear_refs").write_text("5")
    return int(kibibytes) * 1024 / 1e9


def print_stages(timer, baselines=None):
    print(f"{'stage':30}{'seconds':>9}{'peak GB':>9}{'floor':>9}{'baseline':>11}")
    for stage, seconds in timer.seconds.items():
        references = "{:9.2f}{:11,.1f}".format(*baselines.measure_stage(stage)) if baselines else ""
        references = references.replace("nan", "  -")
        print(f"{stage:30}{seconds:9.1f}{timer.gigabytes[stage]:9.2f}{references}")
    print(f"{'whole run':30}{timer.seconds.total():9.1f}{max(timer.gigabytes.values()):9.2f}")


def print_rates(timer, baselines):
    import torch
    from stage_baselines import CPU, measure_matrix_rate

    from nicheboard.analysis.models.device import select_fast_dtype

    training_rate = baselines.training_operations / timer.seconds[RunStage.TRAINING]
    print(
        f"Bandwidth {baselines.bandwidth / 1e9:.0f} GB/s. "
        f"Training: {training_rate / 1e9:.0f} GFLOP/s,"
    )
    for dtype in dict.fromkeys([torch.float32, select_fast_dtype(CPU)]):
        rate = measure_matrix_rate(dtype)
        print(
            f"  {training_rate / rate:.0%} of the matrix rate in {dtype} ({rate / 1e9:.0f} GFLOP/s)"
        )


def compare_with_cellcharter(study, cells_path, python, directory):
    import numpy as np
    from peers import run_peer
    from quick_runs import COMMAND
    from stage_baselines import measure_seconds

    from nicheboard.analysis.models.model_input import ModelInput

    cohort, run = study.cohort, study.read_run()
    model_input = ModelInput(cohort, run.expression, run.manifest.settings, run.model)
    features = model_input.compute_features(np.arange(len(cohort)))
    _, peer_seconds = run_peer(
        python, "CellCharter", features, cohort.positions, cohort.slide_of_cell, PEER_K, [0]
    )
    command = [*COMMAND, "run", cells_path, "--out", Path(directory, "command")]
    seconds = measure_seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    print(
        f"The command takes {seconds:.1f} s, CellCharter {peer_seconds:.1f} s: "
        f"{seconds / peer_seconds:.2f} times."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", type=Path)
    parser.add_argument("clinical", type=Path, nargs="?")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--peers")
    parser.add_argument("--bare", action="store_true")
    options = parser.parse_args()

    timer = StageTimer()
    from nicheboard.analysis import run

    with tempfile.TemporaryDirectory() as directory:
        study_directory = options.keep or Path(directory, "study")
        study = run(options.cells, study_directory, options.clinical, progress=timer)
        cell_count, marker_count = study.cohort.markers.shape
        print(
            f"{cell_count:,} cells, {marker_count:,} markers, {len(study.cohort.slides):,} slides, "
            f"on the {study.read_manifest().device_name}"
        )
        if options.bare:
            print_stages(timer)
        else:
            from stage_baselines import StageBaselines

            baselines = StageBaselines(study, options.cells)
            print_stages(timer, baselines)
            print_rates(timer, baselines)
        if options.peers:
            compare_with_cellcharter(study, options.cells, options.peers, directory)


if __name__ == "__main__":
    main()
