"""The settings of a run, and how a user's overrides are applied to a preset."""

from collections.abc import Mapping
from types import NoneType
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, PositiveFloat, PositiveInt

from .frozen_model import FrozenModel, define_key
from .method_specs import METHOD_SPECS, Method, MethodSpec
from .option_types import DeviceName, Preset, TransformName
from .presets import get_paper_preset
from .stage_settings import (
    CellLensSettings,
    FeatureSettings,
    KSweepSettings,
    TrainingSettings,
)


class RunSettings(FrozenModel):
    """Everything except the input data that determines the result of a run.

    Attributes:
        slides: the slides to train on; all if empty. The other slides are still labelled.
        batch: the slide-level column of batches, whose effects are removed from the model's input.
        max_fit_cells: the approximate maximum number of cells on which the network and the
            smoothing are fitted, or None for all.
        bag_thresholds: the candidate Ward thresholds, in the unit of the positions; any if empty.
            The one that comes closest to `mean_bag_size` cells per bag is used.
        grid_steps: for spots on a regular grid, the Ward threshold as a multiple of their spacing.
    """

    method: Method = "cellohood"
    preset: Preset = "default"
    transform: TransformName = "auto"
    seed: int = Field(default=0, ge=0, lt=2**32)
    device: DeviceName = "auto"
    slides: tuple[str, ...] = ()
    batch: str | None = None
    max_fit_cells: Annotated[PositiveInt | None, define_key("survey")] = 250_000
    smoothing: Literal["adaptive", "radius"] = "adaptive"
    mean_bag_size: PositiveFloat = 5.0
    bag_thresholds: tuple[PositiveFloat, ...] = ()
    grid_steps: PositiveFloat | None = None
    features: FeatureSettings = FeatureSettings()
    training: TrainingSettings = TrainingSettings()
    k_sweep: Annotated[KSweepSettings, define_key("scan")] = KSweepSettings()
    celllens: Annotated[CellLensSettings, define_key("lens")] = CellLensSettings()

    @property
    def method_spec(self) -> MethodSpec:
        """The description of `method`."""
        return METHOD_SPECS[self.method]

    @property
    def active_training(self) -> TrainingSettings:
        """The training settings that `method` uses."""
        return self.celllens.training if self.method_spec.settings_key == "lens" else self.training

    def with_steps(self, steps: int) -> Self:
        """Return the settings under which the method's network trains for exactly `steps` steps."""
        changes = {"training": self.active_training.with_steps(steps)}
        if self.method_spec.settings_key == "lens":
            return self.model_copy(update={"celllens": self.celllens.model_copy(update=changes)})
        return self.model_copy(update=changes)

    @classmethod
    def from_preset(cls, preset: object = None, **overrides: object) -> Self:
        """Return the settings of `preset` with `overrides` applied.

        A nested mapping overrides only the keys that it has. None is a value where the field
        accepts it, as in `survey=None`, and otherwise selects the preset's value.
        """
        method = cls.parse({"method": overrides.get("method")}).method
        preset_fields = get_paper_preset(method) if preset == "paper" else {}
        base = cls.parse({"preset": preset}).model_copy(update=preset_fields)
        applicable = {
            key: value
            for key, value in overrides.items()
            if value is not None or key in cls._get_optional_keys()
        }
        values = _merge_overrides(base, applicable)
        # `parse` would replace these by the fields' defaults.
        null_fields = {name: None for name, key in cls.get_keys().items() if values[key] is None}
        settings = cls.parse(values).model_copy(update=null_fields)
        return _remove_implicit_limits(settings, applicable)

    def compute_overrides(self) -> dict[str, Any]:
        """Return the overrides from which `from_preset` rebuilds these settings.

        The preset and the method are not among them.
        """
        return _compute_differences(self, self.from_preset(self.preset, method=self.method))

    @classmethod
    def _get_optional_keys(cls) -> set[str]:
        """Return the names and keys of the fields that accept None."""
        return {
            key
            for name, field in cls.model_fields.items()
            if NoneType in get_args(field.annotation)
            for key in (name, field.alias or name)
        }


def _merge_overrides(base: FrozenModel, overrides: Mapping[str, object]) -> dict[str, object]:
    """Return the values of `base` by key, with `overrides` applied recursively and unvalidated."""
    keys = base.get_keys()
    values = {keys[name]: value for name, value in base}
    for name, value in overrides.items():
        key = keys.get(name, name)
        if isinstance(nested := values.get(key), FrozenModel) and isinstance(value, Mapping):
            values[key] = _merge_overrides(nested, value)
        else:
            values[key] = value
    return values


def _remove_implicit_limits[Model: FrozenModel](
    settings: Model, overrides: Mapping[str, object]
) -> Model:
    """Where `overrides` set only `steps` or only `epochs`, stop the other from capping it."""
    if not isinstance(settings, TrainingSettings):
        nested_settings = {
            name: _remove_implicit_limits(getattr(settings, name), value)
            for name, key in settings.get_keys().items()
            if isinstance(value := overrides.get(key, overrides.get(name)), Mapping)
        }
        return settings.model_copy(update=nested_settings)
    if "steps" in overrides and "epochs" not in overrides and settings.steps:
        return settings.with_steps(settings.steps)
    if "epochs" in overrides and "steps" not in overrides:
        return settings.model_copy(update={"steps": None})
    return settings


def _compute_differences(settings: FrozenModel, base: FrozenModel) -> dict[str, Any]:
    """Return, by key, the values of `settings` that differ from `base`, recursively."""
    differences: dict[str, Any] = {}
    for name, key in settings.get_keys().items():
        value, base_value = getattr(settings, name), getattr(base, name)
        if value != base_value:
            is_nested = isinstance(value, FrozenModel)
            differences[key] = _compute_differences(value, base_value) if is_nested else value
    # Either limit alone would lift the other.
    if isinstance(settings, TrainingSettings) and differences.keys() & {"steps", "epochs"}:
        differences |= {"steps": settings.steps, "epochs": settings.epochs}
    return differences
