"""The wording of overlap tests, which the enrichment and cross-counts panels share."""

import numpy as np
import pandas as pd

from nicheboard.analysis.config.defaults import ALPHA
from nicheboard.analysis.core.number_formats import format_ratio
from nicheboard.analysis.results.wording import format_p_statement

_SUGGESTIVE_Q = 0.2
_STRONG_Q = 0.01


def format_significance_marks(q: pd.Series, is_published_form: bool) -> pd.Series:
    """Return the stars for each of `q`. The recommended form brackets a merely suggestive one."""
    marks = ["***", "**", "*" if is_published_form else "(*)"]
    return pd.Series(
        np.select([q <= _STRONG_Q, q <= ALPHA, q <= _SUGGESTIVE_Q], marks, ""), q.index
    )


def format_significance_legend(is_published_form: bool) -> str:
    """Return the legend for the result of `format_significance_marks`."""
    if is_published_form:
        suggestive_text = f"* q ≤ {_SUGGESTIVE_Q}"
    else:
        suggestive_text = f"(*) q ≤ {_SUGGESTIVE_Q}, which is not statistically significant"
    return f"*** q ≤ {_STRONG_Q}; ** q ≤ {ALPHA}; {suggestive_text}."


def format_overlap_test(test: pd.Series, counting_unit: str) -> str:
    """Format as "12 of its 14 patients, where chance gives 6.8; odds ratio ..., q = 0.01"."""
    odds_ratio = test[["odds_ratio", "ci_low", "ci_high"]].astype(float)
    odds_text = "" if odds_ratio.isna().any() else f"odds ratio {format_ratio(*odds_ratio)}, "
    return (
        f"{test['both']:,} of its {test['n_first']:,} {counting_unit}s, where chance gives "
        f"{test['expected']:.1f}; {odds_text}{format_p_statement('q', test['q'])}"
    )
