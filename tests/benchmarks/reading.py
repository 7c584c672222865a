"""Compare the time and memory of reading a simulated CSV with those of Arrow's parser alone.

    python tests/benchmarks/reading.py DIRECTORY [--gigabytes 1] [--markers 40] [--digits 4]

Each measurement runs in a new process, and the two readers alternate. The CSV stays in DIRECTORY.
"""

import argparse
import multiprocessing
import re
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from nicheboard.analysis.config.input_options import ColumnOptions
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.readers.input_data import read_input

CELLS_PER_SLIDE = 20_000
CELL_TYPES = ["Tumour", "CD8 T", "CD4 T", "B cell", "Macrophage", "Fibroblast", "Endothelium"]


class Measurement(NamedTuple):
    seconds: float
    added_bytes: int
    matrix_bytes: int


def simulate_slide(index, marker_count, digits):
    random = np.random.default_rng(index)
    numbers = {axis: random.uniform(0, 2_000, CELLS_PER_SLIDE) for axis in "xy"}
    for number in range(1, marker_count + 1):
        numbers[f"CD{number}"] = random.lognormal(3, 1.5, CELLS_PER_SLIDE)
    labels = {
        "slide": [f"simulated_{index}"] * CELLS_PER_SLIDE,
        "patient": [f"P{index // 2}"] * CELLS_PER_SLIDE,
        "cell_id": np.arange(CELLS_PER_SLIDE),
        "cell_type": random.choice(CELL_TYPES, CELLS_PER_SLIDE),
        "area": random.integers(20, 400, CELLS_PER_SLIDE),
    }
    return pa.table(labels | {name: values.round(digits) for name, values in numbers.items()})


def write_cells(path, min_bytes, marker_count, digits):
    with path.open("wb") as file:
        index = 0
        while file.tell() < min_bytes:
            options = pyarrow.csv.WriteOptions(include_header=index == 0, quoting_style="none")
            pyarrow.csv.write_csv(simulate_slide(index, marker_count, digits), file, options)
            index += 1


def read_memory_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measure_reader(path, use_nicheboard):
    initial_bytes = read_memory_bytes("VmRSS")
    start = time.perf_counter()
    matrix_bytes = 0
    if use_nicheboard:
        matrix_bytes = read_input(path, None, ColumnOptions(), Progress()).cohort.markers.nbytes
    else:
        pyarrow.csv.read_csv(path)
    seconds = time.perf_counter() - start
    return Measurement(seconds, read_memory_bytes("VmHWM") - initial_bytes, matrix_bytes)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("directory", type=Path)
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--markers", type=int, default=40)
    parser.add_argument("--digits", type=int, default=4)
    parser.add_argument("--turns", type=int, default=5, help="measurements of each reader")
    options = parser.parse_args()
    name = f"simulated-{options.gigabytes:g}-{options.markers}-{options.digits}.csv"
    path = options.directory / name
    if not path.exists():
        write_cells(path, options.gigabytes * 1e9, options.markers, options.digits)

    arrow_runs, nicheboard_runs = [], []
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for _ in range(options.turns):
            arrow_runs.append(pool.apply(measure_reader, (path, False)))
            nicheboard_runs.append(pool.apply(measure_reader, (path, True)))
    arrow_seconds = statistics.median(run.seconds for run in arrow_runs)
    seconds = statistics.median(run.seconds for run in nicheboard_runs)
    added_bytes = max(run.added_bytes for run in nicheboard_runs)
    matrix_bytes = nicheboard_runs[0].matrix_bytes
    print(f"{name}: {matrix_bytes // 4 // options.markers:,} cells")
    print(f"Arrow {arrow_seconds:.2f} s, ours {seconds:.2f} s: {seconds / arrow_seconds:.2f} times")
    print(f"Adds {added_bytes / 1e6:,.0f} MB: {added_bytes / matrix_bytes:.2f} times the matrix")
    print(f"Arrow adds {max(run.added_bytes for run in arrow_runs) / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
