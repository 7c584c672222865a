"""Read cell tables, instrument output and AnnData objects into a cohort.

`discovery` turns the user's paths into `CellSource` objects. Each reads itself into a `CellTable`.
`reader` merges those into one `Cohort`, validates its positions and selects its markers.
"""
