"""Declarative descriptions of the export formats of instruments and segmentation tools.

To support a new format, add a module with an `Instrument` and list it in `catalogue`.
"""
