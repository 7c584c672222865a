"""The published settings of each method, which the `paper` preset selects."""

from collections.abc import Mapping

from .method_specs import METHOD_SPECS, Method
from .stage_settings import (
    CellLensSettings,
    FeatureSettings,
    KSweepSettings,
    TrainingSettings,
    build_celllens_training,
)

_CELLOHOOD_PAPER: Mapping[str, object] = {
    "max_fit_cells": None,
    "smoothing": "radius",
    "bag_thresholds": (25, 50, 75, 100),
    "grid_steps": 5,
    "features": FeatureSettings(cofactor=5, count_total=1e6, components=5, clip=None, sample=None),
    "training": TrainingSettings(
        steps=None,
        epochs=1_000,
        replicate_count=1,
        context_weight=0,
        batch_rows=512,
        grid_batch_rows=256,
        row_width=None,
        optimiser="adam",
        learning_rate=1e-4,
        decay=False,
        pre_norm=False,
        anchored=False,
        encoder_learning_rate_scale=1,
        encoder_decay_to_init=0,
        sort_temperature=1,
        mixed_precision=False,
    ),
    "k_sweep": KSweepSettings(min_k=5, max_k=56, sample=None, iterations=300, search=False),
}
# This paper stops at populations, so the neighbourhoods built on them use the default settings.
_CELLLENS_PAPER: Mapping[str, object] = {
    "features": FeatureSettings(components=30, clip=None, sample=None),
    "celllens": CellLensSettings(
        published=True,
        exact=True,
        sample=None,
        fan_out=None,
        replicate_count=5,
        training=build_celllens_training(
            steps=None, epochs=10_000, learning_rate=1e-3, decay=False
        ),
        encoder=build_celllens_training(
            steps=None, epochs=400, batch_rows=64, learning_rate=1e-4, decay=False
        ),
        patch=512,
        patch_cells=25,
        score_samples=5,
        score_cells=10_000,
    ),
}


def get_paper_preset(method: Method) -> Mapping[str, object]:
    """Return the published `RunSettings` fields of `method`. Baselines use those of Cellohood."""
    return _CELLLENS_PAPER if METHOD_SPECS[method].settings_key == "lens" else _CELLOHOOD_PAPER
