"""The stability and confidence that a whole run reports for its neighbourhoods."""

import pytest
from quick_runs import run_quickly

from nicheboard.analysis import InputError, panel, table


def test_trainings_panel_rates_planted_clusters_above_surplus_ones(study):
    planted_overlaps = table(study, "trainings", k=5)["overlap"]
    surplus_overlaps = table(study, "trainings", k=30)["overlap"]
    # The panel calls a cluster stable from a Jaccard index of 0.75.
    assert planted_overlaps.min() > 0.75 > surplus_overlaps.min()
    assert "5 of 5 neighbourhoods are reproduced" in panel(study, "trainings", k=5).sentence


def test_trainings_panel_suggests_another_seed_without_replicates(cells, tmp_path):
    study = run_quickly(cells, tmp_path / "study", method="mean")
    with pytest.raises(InputError, match="another seed"):
        panel(study, "trainings")


def test_cell_confidence_predicts_correct_labels(study, simulation):
    cells, planted = table(study, "cells", k=5), simulation.cells["planted_neighbourhood"]
    majority = planted.groupby(cells["neighbourhood"]).transform(lambda labels: labels.mode()[0])
    is_correct = planted == majority
    is_confident = cells["confidence"] > 0.95
    # An uninformative confidence would give a difference near 0, with an error under 0.01.
    assert is_correct[is_confident].mean() > is_correct[~is_confident].mean() + 0.2
