"""Every command rejects degenerate positions, and accepts tissue of unusual shape."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paths import COHORTS_DIRECTORY
from quick_runs import read_tables, run_quickly

from nicheboard.analysis import InputError, Progress, apply, inspect


def build_square(count=400, side=1_000, origin=(0, 0)):
    return np.random.default_rng(count).uniform(0, side, (count, 2)) + origin


def build_line(slope, count=400):
    x = np.linspace(0, 300, count)
    return np.column_stack([x, slope * x + 7])


def build_grid(column_count, row_count):
    return np.mgrid[:column_count, :row_count].reshape(2, -1).T


def build_table(**slide_positions):
    tables = [
        pd.DataFrame(np.asarray(positions, float), columns=["x", "y"]).assign(slide=name)
        for name, positions in slide_positions.items()
    ]
    table = pd.concat(tables, ignore_index=True)
    return table.assign(CD3=np.random.default_rng(0).random(len(table)))


DEGENERATE = {
    "point": (np.full((400, 2), 5), "all 400 cells are at one position"),
    "small point": (np.zeros((3, 2)), "all 3 cells are at one position"),
    "missing as zero": (np.r_[build_square(), np.zeros((30, 2))], "30 of 430 cells are at one"),
    "tile indices": (build_grid(3, 3).repeat(100, axis=0), "100 of 900 cells are at one"),
    "horizontal": (build_line(0), "on one line"),
    "vertical": (build_line(0)[:, ::-1], "on one line"),
    "diagonal": (build_line(1), "on one line"),
    "rounded line": (build_line(0.37).round(), "on one line"),
    "far cell": (np.r_[build_square(), [[1e12, 5]]], "1 cell of 401 is over 100 times"),
    "far negative cell": (np.r_[build_square(), [[5, -1e30]]], "1 cell of 401"),
    "sentinel": (np.r_[build_square(), [[99_999, 99_999]] * 2], "2 cells of 402 are"),
    "far group": (np.r_[build_square(), build_square(100, origin=(1e9, 0))], "100 cells of 500"),
    "far cell of a small slide": ([[1, 2], [5, 9], [1e12, 3]], "1 cell of 3"),
}
PLAUSIBLE = {
    "needle biopsy": build_square() * [25, 0.3],
    "two distant cores": np.r_[build_square(900, 600), build_square(50, 600, (50_000, 0))],
    "debris beside a core": np.r_[build_square(), [[15_000, 9_000]]],
    "array indices": build_grid(30, 4),
    "cells at their spots": build_grid(10, 10).repeat(np.arange(100) % 30 + 1, axis=0),
    "a few duplicates": np.r_[build_square(), build_square()[:20]],
    "stage coordinates": build_square(origin=(1e9, -1e9)),
    "one cell": [[3, 4]],
    "three cells": [[0, 0], [1, 1], [900, 900]],
}
scales = st.sampled_from([1e-6, 1e-3, 0.37, 1, 1e3])


@pytest.mark.parametrize("case", DEGENERATE)
def test_read_input_names_degenerate_slide(case):
    positions, expected = DEGENERATE[case]
    with pytest.raises(InputError, match=f'On the slide "B", .*{expected}'):
        read_tables(build_table(A=build_square(), B=positions, C=build_square(300)))


@pytest.mark.parametrize("case", PLAUSIBLE)
def test_read_input_accepts_unusual_tissue(case):
    table = build_table(A=build_square(), B=PLAUSIBLE[case], C=build_square(300))
    assert len(read_tables(table, pixel_sizes=["same"]).cohort) == len(table)


@given(st.sampled_from(sorted(DEGENERATE)), scales)
def test_read_input_rejects_degenerate_positions_in_any_unit(case, scale):
    positions, expected = DEGENERATE[case]
    with pytest.raises(InputError, match=expected):
        read_tables(build_table(A=scale * np.asarray(positions)))


def test_read_input_reports_row_of_overflowing_coordinate():
    table = build_table(A=np.r_[build_square(), [[np.finfo(float).max, 0]]])
    with pytest.raises(InputError, match="position in row 401 is beyond"):
        read_tables(table.assign(fov=table.index % 2))


def test_read_input_lists_all_degenerate_slides():
    table = build_table(A=build_line(1), B=build_square(), C=np.zeros((50, 2)))
    with pytest.raises(InputError, match=r'slide "A".*Other slides with such errors: C\.'):
        read_tables(table)


def test_read_input_rejects_collinear_small_slides():
    table = build_table(**{f"S{index}": [[index, 0], [index + 0.5, 0]] for index in range(20)})
    with pytest.raises(InputError, match="Over all slides, all 40 cells lie on one line"):
        read_tables(table)


@pytest.mark.parametrize("command", ["inspect", "run", "apply"])
@pytest.mark.parametrize("defect", ["one position", "times as far"])
def test_command_rejects_degenerate_positions(command, defect, cells, small_study, tmp_path):
    cells = cells.astype({"x": float, "y": float})
    if defect == "one position":
        cells[["x", "y"]] = 0.0
    else:
        cells.loc[0, "x"] = 1e12
    cells.to_csv(path := tmp_path / "cells.csv", index=False)
    commands = {
        "inspect": lambda: inspect(path),
        "run": lambda: run_quickly(path, tmp_path / "new", method="mean"),
        "apply": lambda: apply(small_study, path, tmp_path / "new", progress=Progress()),
    }
    with pytest.raises(InputError, match=defect):
        commands[command]()
    assert not (tmp_path / "new").exists()


@pytest.mark.real_data
@pytest.mark.parametrize(("name", "slide_count"), [("ki67_breast", 645), ("vectra_lung", 761)])
def test_read_input_accepts_real_sparse_slides(name, slide_count):
    assert len(read_tables(COHORTS_DIRECTORY / name / "cells.parquet").cohort.slides) == slide_count
