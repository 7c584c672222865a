"""Plotly figures as pure functions of results. Nothing here fits a model or accesses a file.

Sizes are in pixels unless a docstring says otherwise. A clickable point carries a click action from
`encode_click_action`, in its `customdata` or in its trace's `meta`.

Plotly interprets markup in text, so these functions escape the names in their data. Most do not
escape an axis or colour bar title: the caller passes user-supplied text in one through
`escape_text` or `format_label`.
"""
