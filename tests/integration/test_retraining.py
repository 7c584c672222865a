"""Retraining a study, and comparing and deleting its runs."""

import shutil

import numpy as np
import pytest
from quick_runs import run_quickly
from sklearn.metrics import adjusted_rand_score

from nicheboard.analysis import InputError, Progress, Study, panel, rename, retrain, table

HOSTILE_NAME = "<a href='x'>%{y}</a>"


def retrain_silently(study, **options):
    """Retrain `study`, and return the new run's manifest."""
    return study.read_manifest(retrain(study, progress=Progress(), **options))


def test_retrain_without_changes_reproduces_the_run(small_study):
    retrain_silently(small_study)
    assert set(table(small_study, "agreement")["ari"]) == {1}
    assert panel(small_study, "runs").sentence == "Run 2 has the settings of Run 1."


@pytest.fixture(scope="module")
def retrained_study(shared_small_study, tmp_path_factory):
    """The small study with a second run, in which several settings differ."""
    directory = tmp_path_factory.mktemp("retrained") / "study"
    study = Study(shutil.copytree(shared_small_study.directory, directory))
    changes = {"bag_size": 8, "steps": 4, "transform": "rank-gauss", "ignore": ["cd3"], "seed": 9}
    retrain_silently(study, name=HOSTILE_NAME, **changes)
    return study


def test_retrain_uses_changed_settings(retrained_study):
    original, retrained = map(retrained_study.read_manifest, retrained_study.run_ids)
    assert set(original.markers) - set(retrained.markers) == {"CD3"}
    assert (retrained.transform, len(retrained.losses.training)) == ("rank-gauss", 4)
    assert np.bincount(retrained_study.read_run().bag_of_cell).mean() == pytest.approx(8, abs=0.1)


def test_runs_panel_lists_changed_settings(retrained_study):
    differences = {item.title: item.text for item in panel(retrained_study, "runs").items}
    assert list(differences) == ["Model sees", "Transform", "Bag size", "Steps", "Seed"]
    assert differences["Model sees"] == "5 markers, against 6 markers. Without CD3."


def test_losses_panel_warns_of_different_inputs(retrained_study):
    assert "not comparable" in panel(retrained_study, "losses").caveats[1]


def test_agreement_panel_matches_scikit_learn(retrained_study):
    first, second = (
        table(retrained_study, "cells", run=run_id, k=4)["neighbourhood"]
        for run_id in retrained_study.run_ids
    )
    agreement = table(retrained_study, "agreement", k=4)
    assert agreement["ari"].iloc[0] == pytest.approx(adjusted_rand_score(first, second))
    cell_counts = agreement.set_index(["neighbourhood", "other_neighbourhood"])["cells"]
    assert cell_counts.to_dict() == second.groupby([second, first]).size().to_dict()


@pytest.mark.parametrize("name", ["agreement", "losses"])
def test_run_figures_escape_the_run_name(retrained_study, name):
    assert "\\u003ca" not in panel(retrained_study, name).figure.to_json()


def test_retrain_subset_labels_excluded_slide_without_training_on_it(cells, tmp_path):
    is_excluded = cells["slide"] == "SIM-001A"
    corrupted_cells = cells.assign(
        CD3=cells["CD3"].mask(is_excluded, 1e6), CD20=cells["CD20"].mask(is_excluded)
    )

    def compute_labels(cell_table, name):
        study = run_quickly(cell_table, tmp_path / name, method="mean")
        options = {"markers": study.cohort.marker_names, "transform": "arcsinh"}
        manifest = retrain_silently(study, method="cellohood", subset="slide!=SIM-001A", **options)
        assert len(manifest.settings.slides) == 11
        return table(study, "cells", k=4)["neighbourhood"]

    expected, labels = compute_labels(cells, "clean"), compute_labels(corrupted_cells, "corrupted")
    assert labels[~is_excluded].equals(expected[~is_excluded])
    assert labels[is_excluded].between(1, 4).all()


def test_retrain_subset_is_inherited_narrowed_and_cleared(small_study):
    expected_counts = [
        ("slide!=SIM-001A", 11),
        (None, 11),
        (["same", "slide!=SIM-002A"], 10),
        ("all", 0),
    ]
    for subset, slide_count in expected_counts:
        manifest = retrain_silently(small_study, method="mean", subset=subset)
        assert len(manifest.settings.slides) == slide_count


def test_retrain_switches_between_cell_types_and_markers(small_study):
    assert retrain_silently(small_study, sees="cell-types").markers == ()
    assert len(retrain_silently(small_study, sees="markers").markers) == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"markers": ["CD33"]}, "Did you mean CD3"),
        ({"markers": ["CD3"], "ignore": ["CD3"]}, "No marker is left"),
        ({"subset": "cells>9999"}, "No slide"),
        ({"bag_size": 500}, "bag_size cannot be 500"),
        ({"run": "none"}, 'has no run "none"'),
    ],
)
def test_retrain_rejects_invalid_option(small_study, options, message):
    with pytest.raises(InputError, match=message):
        retrain_silently(small_study, **options)


def test_earlier_run_keeps_names_and_notes_until_deleted(small_study):
    (old_id,) = small_study.run_ids
    rename(small_study, {1: "Nest"}, k=4)
    small_study.describe_run(old_id, name="First")
    small_study.describe_run(old_id, note="Too coarse")
    new_id = retrain_silently(small_study, method="mean").id
    assert table(small_study, "names", run=old_id, k=4)["name"][0] == "CN 1 · Nest"
    assert list(table(small_study, "runs").iloc[0][["name", "note"]]) == ["First", "Too coarse"]

    small_study.delete_run(old_id)
    assert small_study.run_numbers == {new_id: 2}
    assert not list(small_study.directory.rglob(f"{old_id}*"))
    for run_id, message in ((new_id, "only run"), ("../cohort", "has no run")):
        with pytest.raises(InputError, match=message):
            small_study.delete_run(run_id)
