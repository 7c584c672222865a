"""Concurrent runs and attachments that write to one study lose no data."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from PIL import Image
from quick_runs import run_quickly

from nicheboard.analysis import InputError, Progress, Study, attach, table
from nicheboard.analysis.core.progress import RunStage
from nicheboard.analysis.storage import run_writer

run_baseline = partial(run_quickly, method="mean")


class CallBeforeSaving(Progress):
    """Calls `call` before the run is saved, as another process might."""

    def __init__(self, call):
        self.call = call

    def update(self, stage, done, total):
        if stage is RunStage.SAVING:
            self.call()


def call_before_first_write(monkeypatch, call):
    """Call `call` after a run has found its output directory free, and before it is stored."""
    write_run = run_writer.write_run

    def write_run_later(*arguments):
        monkeypatch.setattr(run_writer, "write_run", write_run)
        call()
        write_run(*arguments)

    monkeypatch.setattr(run_writer, "write_run", write_run_later)


def test_save_run_keeps_the_annotation_columns_of_concurrent_calls(small_study, monkeypatch):
    barrier = threading.Barrier(2)
    read_annotations = run_writer.read_annotations

    def read_simultaneously(directory):
        annotations = read_annotations(directory)
        # Without a lock, both threads get here. With one, the first times out.
        with suppress(threading.BrokenBarrierError):
            barrier.wait(timeout=1)
        return annotations

    def save_column(name):
        annotations = small_study.annotations[[]].assign(**{name: "value"})
        run_writer.save_run(
            small_study.directory, small_study.cohort, annotations, None, small_study.read_run()
        )

    monkeypatch.setattr(run_writer, "read_annotations", read_simultaneously)
    with ThreadPoolExecutor(2) as executor:
        list(executor.map(save_column, ["first", "second"]))
    assert {"first", "second"} <= set(small_study.annotations)


@pytest.mark.parametrize("directory_exists", [False, True])
def test_run_keeps_a_concurrent_run_into_the_same_new_study(
    cells, tmp_path, monkeypatch, directory_exists
):
    if directory_exists:
        (tmp_path / "s").mkdir()
    call_before_first_write(monkeypatch, lambda: run_baseline(cells.assign(b="b"), tmp_path / "s"))
    study = run_baseline(cells.assign(a="a"), tmp_path / "s")
    assert len(study.run_ids) == 2
    assert {"a", "b"} <= set(study.annotations)
    assert [path.name for path in tmp_path.iterdir()] == ["s"]


def test_run_is_saved_beside_a_study_of_other_cells(cells, tmp_path):
    progress = CallBeforeSaving(lambda: run_baseline(cells[:900], tmp_path / "s"))
    with pytest.raises(InputError) as raised:
        run_baseline(cells, tmp_path / "s", progress=progress)
    (directory,) = tmp_path.glob("s-*")
    assert str(directory) in str(raised.value)
    assert len(table(directory, "cells")) == len(cells)
    assert len(Study(tmp_path / "s").cohort) == 900


def test_run_keeps_images_attached_during_its_training(small_study, small_simulation, tmp_path):
    (images := tmp_path / "images").mkdir()
    pixels = np.random.default_rng(0).integers(0, 255, (200, 200), np.uint8)
    Image.fromarray(pixels).save(images / "SIM-001A.png")
    attach_images = partial(attach, small_study, images=images, pixel_size=1, progress=Progress())
    study = run_baseline(
        small_simulation.cells, small_study.directory, progress=CallBeforeSaving(attach_images)
    )
    assert study.imaging.pixel_size == 1
    assert study.read_display_image(study.imaging.pictures["SIM-001A"].file).size == (200, 200)


def test_save_clinical_rejects_a_path_that_another_study_has_taken(small_study, cells):
    small_study.directory.rename(small_study.directory.with_name("moved"))
    clinical = Study(small_study.directory.with_name("moved")).clinical
    new_study = run_baseline(cells, small_study.directory)
    with pytest.raises(InputError, match="replaced"):
        small_study.save_clinical(clinical)
    assert new_study.clinical is None
