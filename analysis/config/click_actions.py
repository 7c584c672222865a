"""Click actions: the changes to the selection that a click in a figure or table makes."""

from urllib.parse import urlencode


def encode_click_action(**changes: object) -> str:
    """Encode `changes` to selection fields as a query string, for a point's `customdata`.

    A value of None or [] resets the field to its default.
    """
    query = {field: "" if value in (None, []) else value for field, value in changes.items()}
    return urlencode(query, doseq=True)
