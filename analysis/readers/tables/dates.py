"""Parse dates in numeric, month-name and spreadsheet formats, and detect their field order."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from datetime import date, timedelta
from typing import Final, get_args

from nicheboard.analysis.config.option_types import DateOrder
from nicheboard.analysis.core.column_names import normalise_name

DATE_ORDERS: Final[tuple[DateOrder, ...]] = get_args(DateOrder)

_TIME_OF_DAY = re.compile(r"[ T,]+\d{1,2}:\d\d.*$")
_NUMERIC_DATE = re.compile(r"(\d{4}|\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)\.?")
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH = r"(?P<month>[^\W\d]{3,})"
_MONTH_NAME_DATES = [
    re.compile(rf"(?:[^\W\d]+,? )?{first}\W*{second}\W*(?P<year>\d{{4}}|\d\d)", re.IGNORECASE)
    for first, second in ((_DAY, _MONTH), (_MONTH, _DAY + r"\b"))
]
# In English, German, French, Spanish and Italian, as `normalise_name` spells them.
_MONTHS = (
    "jan|ene|gen", "fe[bv]", "mar|mrz", "a[pvb]r", "ma[yig]", "jun|juin|giu",
    "jul|juil|lug", "aug|aou|ago", "se[pt]", "o[ckt]t", "nov", "de[cz]|dic",
)  # fmt: skip
_DATE_NAME = re.compile(r"date|datum|fecha")
_CLINICAL_EVENT_NAME = re.compile(r"last|follow|contact|death|died|diagnos|surg|relaps|recur|progr")
_TOO_LARGE_FOR_DAYS = re.compile(r"3[3-9]\d{3}|[45]\d{4}|\d{8}|\D")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_SPREADSHEET_SERIALS = range(10_000, 60_000)


def is_date_column(name: str, entries: Collection[str]) -> bool:
    """Return whether most `entries` of the column `name` are dates.

    A bare number, such as a spreadsheet serial, counts only if `name` has a word for date; or if
    `name` is that of a clinical event and every entry is too large to be a number of days.
    """
    allows_numbers = _DATE_NAME.search(normalise_name(name)) or (
        _CLINICAL_EVENT_NAME.search(normalise_name(name))
        and all(map(_TOO_LARGE_FOR_DAYS.match, entries))
    )
    is_date = (
        (allows_numbers or not entry.replace(".", "", 1).isdigit())
        and any(parse_date(entry, order) for order in DATE_ORDERS)
        for entry in entries
    )
    return sum(is_date) > len(entries) / 2


def parse_date(entry: str, order: DateOrder) -> date | None:
    """Return the date in `entry`, or None. `order` applies only if `entry` is ambiguous."""
    text = _TIME_OF_DAY.sub("", entry)
    with suppress(ValueError, StopIteration):
        if match := _NUMERIC_DATE.fullmatch(text):
            field_order = "ymd" if len(match[1]) == 4 else order
            return _build_date(*(match.group(1, 3, 4)[field_order.index(part)] for part in "ymd"))
        if re.fullmatch(r"(19|20)\d{6}", text):
            return _build_date(text[:4], text[4:6], text[6:])
        if re.fullmatch(r"\d{5}(\.\d+)?", text) and int(text[:5]) in _SPREADSHEET_SERIALS:
            return _SPREADSHEET_EPOCH + timedelta(int(text[:5]))
        if match := next(filter(None, (pattern.fullmatch(text) for pattern in _MONTH_NAME_DATES))):
            month = next(
                number
                for number, month_pattern in enumerate(_MONTHS, 1)
                if re.match(month_pattern, normalise_name(match["month"]))
            )
            return _build_date(match["year"], str(month), match["day"])
    return None


def find_valid_date_orders(entries: Iterable[str]) -> list[DateOrder]:
    """Return the orders of day, month and year under which all dates in `entries` are valid."""
    matches = (_NUMERIC_DATE.fullmatch(_TIME_OF_DAY.sub("", entry)) for entry in entries)
    ambiguous_matches = [match for match in matches if match and len(match[1]) < 4]
    dates = [
        match[0]
        for match in ambiguous_matches
        if any(parse_date(match[0], order) for order in DATE_ORDERS)
    ]
    orders = [order for order in DATE_ORDERS if all(parse_date(text, order) for text in dates)]
    # By convention, points imply that the day is first, and only dashes follow a two-digit year.
    separators = {match[2] for match in ambiguous_matches}
    conventional_orders = {"dmy"} if separators == {"."} else {"dmy", "mdy"}
    if separators == {"-"}:
        conventional_orders.add("ymd")
    return [order for order in orders if order in conventional_orders] or orders


def parse_unambiguous_dates(
    entries: Collection[str], orders: Collection[DateOrder]
) -> Mapping[str, date | None] | None:
    """Return the date of each of `entries`, or None if any depends on the choice among `orders`."""
    results = [{entry: parse_date(entry, order) for entry in entries} for order in orders]
    return results[0] if results and all(result == results[0] for result in results) else None


def _build_date(year: str, month: str, day: str) -> date:
    """Return a date. A two-digit `year` is the most recent one up to next year."""
    if len(year) not in (2, 4) or len(day) > 2:
        raise ValueError(f"Invalid year {year!r} or day {day!r}.")
    max_year = date.today().year + 1
    full_year = int(year) if len(year) == 4 else max_year - (max_year - int(year)) % 100
    return date(full_year, int(month), int(day))
