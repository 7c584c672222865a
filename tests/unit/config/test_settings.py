"""Overrides of a preset's settings."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from quick_runs import NoticeRecorder
from stored_studies import RELEASED_DIRECTORY

from nicheboard.analysis import InputError, run
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.config.stage_settings import TrainingSettings
from nicheboard.dashboard.cli.run_settings import parse_settings_json

presets = st.sampled_from(["default", "paper"])
methods = st.sampled_from(["cellohood", "celllens"])
counts = st.integers(1, 20_000)
training_overrides = st.fixed_dictionaries(
    {}, optional={"steps": counts | st.none(), "epochs": counts, "decay": st.booleans()}
)


def test_from_preset_keeps_the_values_that_a_nested_override_omits():
    settings = RunSettings.from_preset("paper", training={"repeats": 2}, scan={"max_k": 9})
    paper = RunSettings.from_preset("paper")
    assert settings.training == paper.training.model_copy(update={"replicate_count": 2})
    assert settings.k_sweep == paper.k_sweep.model_copy(update={"max_k": 9})


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_from_preset_keeps_the_celllens_values_that_an_override_omits(preset):
    settings = RunSettings.from_preset(
        preset, method="celllens", lens={"training": {"batch_rows": 7}}
    )
    celllens = RunSettings.from_preset(preset, method="celllens").celllens
    training = celllens.training.model_copy(update={"batch_rows": 7})
    assert settings.celllens == celllens.model_copy(update={"training": training})


@given(presets, counts, st.integers(1, 10**6))
def test_from_preset_does_not_cap_overridden_steps_by_epochs(preset, steps, row_count):
    training = RunSettings.from_preset(preset, training={"steps": steps}).training
    assert training.compute_step_count(row_count) == steps


def test_from_preset_does_not_cap_overridden_epochs_by_steps():
    training = RunSettings.from_preset(training={"epochs": 200}).training
    assert training.compute_step_count(3 * training.batch_rows) == 600


def test_from_preset_keeps_both_limits_if_both_are_overridden():
    training = RunSettings.from_preset(training={"steps": 100, "epochs": 10}).training
    step_counts = [training.compute_step_count(count * training.batch_rows) for count in (1, 50)]
    assert step_counts == [10, 100]


def test_from_preset_removes_an_optional_limit_for_null():
    settings = RunSettings.from_preset(**parse_settings_json('{"survey": null, "seed": null}', {}))
    assert (settings.max_fit_cells, settings.seed) == (None, 0)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"training": {"stepz": 5}}, 'no option "training.stepz"'),
        ({"training": {"steps": "many"}}, "training.steps cannot be 'many'"),
        ({"training": 5}, "training cannot be 5"),
        ({"seed": {"value": 1}}, "seed cannot be"),
    ],
)
def test_from_preset_names_an_invalid_override(overrides, message):
    with pytest.raises(InputError, match=message):
        RunSettings.from_preset("paper", **overrides)


@given(presets, methods, training_overrides, training_overrides, counts | st.none())
def test_compute_overrides_round_trips_through_json(preset, method, training, encoder, cell_limit):
    settings = RunSettings.from_preset(
        preset, method=method, training=training, lens={"encoder": encoder}, survey=cell_limit
    )
    overrides = parse_settings_json(json.dumps(settings.compute_overrides()), {})
    assert RunSettings.from_preset(preset, method=method, **overrides) == settings


def test_compute_overrides_reproduces_a_stored_run_that_epochs_capped():
    stored = RunSettings(preset="paper", training=TrainingSettings(steps=2_000))
    assert RunSettings.from_preset("paper", **stored.compute_overrides()) == stored


def test_paper_preset_fits_on_all_cells():
    assert RunSettings.from_preset("paper").max_fit_cells is None
    assert RunSettings.from_preset("paper", seed=1, batch=None).max_fit_cells is None


def test_paper_preset_accepts_a_limit_on_the_fitted_cells():
    assert RunSettings.from_preset("paper", survey=1_000).max_fit_cells == 1_000


def test_run_settings_serialise_with_the_released_keys():
    (path, *_) = sorted(RELEASED_DIRECTORY.rglob("manifest.json"))
    stored = json.loads(path.read_bytes())["settings"]
    assert RunSettings.model_validate(stored).model_dump(mode="json") == stored


def test_model_copy_rejects_a_name_that_is_no_field():
    with pytest.raises(TypeError, match="survey"):
        RunSettings().model_copy(update={"survey": 1})


def test_run_reports_settings_that_its_method_does_not_use(small_simulation, tmp_path):
    notices = NoticeRecorder()
    run(
        small_simulation.cells,
        tmp_path / "study",
        method="mean",
        training={"steps": 5},
        progress=notices,
    )
    assert 'The "training" settings are not used' in notices.text
    assert '"lens"' not in notices.text
