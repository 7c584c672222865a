"""The sweep over the number of slide groups."""

import numpy as np

from nicheboard.analysis.stats.slide_groups import run_slide_group_sweep


def test_run_slide_group_sweep_suggests_no_groups_too_small_to_test():
    profiles = np.repeat(np.eye(5), [15, 15, 15, 2, 2], axis=0)
    profiles += np.random.default_rng(0).uniform(0, 0.01, profiles.shape)
    sweep = run_slide_group_sweep(profiles, np.arange(49), 0, False)
    # The most stable count separates a group of two slides, so it must not be the suggestion.
    assert max(sweep.stability, key=sweep.stability.get) >= 4
    assert np.bincount(sweep.labels[sweep.suggested_count]).min() >= 5
