"""Panels: each turns a study and a selection into a sentence, a table and usually a figure.

Pages, reports, the command line and the Python API all build the same panels. A panel is a module
in the package of its page, with a `build_panel` function and a `PanelSpec`; `catalogue` finds it.
"""
