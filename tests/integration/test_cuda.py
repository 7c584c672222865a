"""Runs on a GPU: agreement with the CPU, determinism and errors."""

import numpy as np
import pytest
import torch
from jobs import submit_retraining, wait_for_status
from quick_runs import run_quickly
from sklearn.metrics import adjusted_rand_score
from twins import compute_twin_separation, simulate_twin_cells, write_images

from nicheboard.analysis import InputError, Progress, apply, table
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.config.stage_settings import TrainingSettings
from nicheboard.analysis.models.cellohood.embedding import embed_cells
from nicheboard.analysis.models.cellohood.network import CellohoodNetwork
from nicheboard.analysis.pipeline.run_scope import open_run_scope

pytestmark = pytest.mark.gpu


def test_embed_cells_agrees_between_devices():
    features = np.random.default_rng(0).normal(size=(500, 9)).astype(np.float32)
    network, bag_of_cell = (
        CellohoodNetwork(9, TrainingSettings(anchored=False)),
        np.arange(500) // 5,
    )
    expected = embed_cells(network, features, bag_of_cell)
    embedding = embed_cells(network.cuda(), features, bag_of_cell)
    np.testing.assert_allclose(embedding, expected, atol=1e-3)


def test_cuda_run_recovers_planted_neighbourhoods_deterministically(simulation, tmp_path):
    options = {"device": "cuda", "training": {"steps": 40}}
    first, second = (run_quickly(simulation.cells, tmp_path / name, **options) for name in "ab")
    cells = table(first, "cells", k=5)
    assert first.read_manifest().device == "cuda"
    assert cells.equals(table(second, "cells", k=5))
    planted = simulation.cells["planted_neighbourhood"]
    # The cell types alone score 0.57.
    assert adjusted_rand_score(planted, cells["neighbourhood"]) > 0.65


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_cuda_training_is_unchanged_by_graph_and_chunking(cells, tmp_path, monkeypatch, preset):
    def compute_losses(name):
        settings = RunSettings.from_preset(preset).training.model_copy(update={"steps": 20})
        study = run_quickly(cells, tmp_path / name, preset=preset, device="cuda", training=settings)
        return study.read_manifest().losses.training

    expected = compute_losses("graph")
    assert compute_losses("repeat") == expected
    monkeypatch.setattr(
        "nicheboard.analysis.models.trainer.capture_cuda_graph", lambda step, device: step
    )
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (0, 0))
    assert compute_losses("eager") == pytest.approx(expected, rel=0.01)


def test_cuda_jobs_run_in_sequence(small_study):
    jobs = [submit_retraining(small_study, device="cuda", seed=seed) for seed in (1, 2)]
    run_ids = [wait_for_status(job, "done").run_id for job in jobs]
    assert [small_study.read_manifest(run_id).device for run_id in run_ids] == ["cuda", "cuda"]


def test_apply_on_cuda_reproduces_cpu_labels(simulation, tmp_path):
    source = run_quickly(simulation.cells, tmp_path / "source", device="cpu")
    applied = apply(
        source, simulation.cells, tmp_path / "applied", device="cuda", progress=Progress()
    )
    labellings = (table(study, "cells", k=5)["neighbourhood"] for study in (source, applied))
    # Rounding differs between the devices, which may move a cell on a cluster's border.
    assert np.mean(np.equal(*labellings)) > 0.999


def test_run_scope_reports_exhausted_gpu_memory():
    with pytest.raises(InputError, match="GPU ran out of memory"), open_run_scope(Progress()):
        torch.empty(2**42, device="cuda")


def test_celllens_on_cuda_separates_twins_by_their_image(tmp_path):
    cells = simulate_twin_cells(hosts=("B", "B"))
    images = write_images(cells, tmp_path / "images")
    study = run_quickly(cells, tmp_path / "study", method="celllens", images=images, device="cuda")
    # The same bound as on the CPU. Chance is 0.5.
    assert compute_twin_separation(cells, table(study, "cells")["population"]) > 0.85
