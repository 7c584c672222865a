"""Describe a rank test whose direction is opposite to the difference of the means."""

import pandas as pd

from nicheboard.analysis.stats.differential import is_opposed_to_means


def format_rank_direction(test: pd.Series, group_phrases: tuple[str, str]) -> str:
    """Return a clause that names the group with the higher ranks, or "" if the means agree.

    `test` has `mean`, `mean_against` and `superiority`. `group_phrases` describe its two groups,
    as in "in stage 3".
    """
    if not is_opposed_to_means(test["superiority"], test["mean"] - test["mean_against"]):
        return ""
    focus_phrase, other_phrase = group_phrases
    higher_phrase = other_phrase if test["superiority"] < 0.5 else focus_phrase
    return f", but the ranks, which are tested, are higher {higher_phrase}"
