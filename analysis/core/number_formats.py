"""Rounding and formatting of p-values, ratios and confidence intervals."""

import math
from collections.abc import Iterable


def round_down(value: float) -> float:
    """Round a positive `value` down to 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return power * next((step for step in (5, 2) if step * power <= value), 1)


def format_p_value(p: float) -> str:
    """Format `p` to two significant digits, or to four decimals if it would round to 0.05."""
    if math.isnan(p):
        return "–"
    if f"{p:.2g}" == "0.05" and p != 0.05:
        return f"{p:.4f}"
    return "< 0.0001" if p < 0.0001 else f"{p:#.2g}"


def format_ratio(estimate: float, low: float, high: float) -> str:
    """Format a ratio and its confidence interval as "5.01 (1.62 to 15.5)".

    If the interval lies between 0.9 and 1.1, values of 1 or more get a fourth significant digit.
    """
    digit_count = 4 if low > 0.9 and high < 1.1 else 3

    def format_value(ratio: float) -> str:
        if ratio in (0, math.inf):
            return "infinite" if ratio else "0"
        if not 0.001 <= ratio <= 1_000:
            return "< 0.001" if ratio < 1 else "> 1,000"
        if ratio >= 99.95:
            return f"{ratio:,.0f}"
        return f"{ratio:#.{digit_count if ratio >= 1 else 3}g}"

    estimate_text = f"{estimate:.2f}" if 10 <= estimate < 99.95 else format_value(estimate)
    return f"{estimate_text} ({format_value(low)} to {format_value(high)})"


def format_interval(numbers: Iterable[float], sign: str = "") -> str:
    """Format `numbers`, an estimate and its lower and upper bounds, as "12.5 (3.1 to 21.9)".

    The decimals resolve two significant digits of the interval's width. `sign` is the sign option
    of a format specification, such as "+".
    """
    estimate, low, high = numbers
    width = high - low if high > low else abs(estimate) or 1
    format_spec = f"{sign},.{max(0, 1 - math.floor(math.log10(width)))}f"
    interval = "" if math.isnan(low) else f" ({low:{format_spec}} to {high:{format_spec}})"
    return f"{estimate:{format_spec}}{interval}".replace("-", "−")
