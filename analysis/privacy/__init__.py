"""Disclosure control for reports and links that must not reveal patient-level data.

This package removes identifiers from a study and tracks what a document has disclosed.
`panels.public` applies it to each panel.
"""
