"""Compute what panels show: clusterings, abundances, variables, patient groups and models.

Start at `context.AnalysisContext`, which resolves a selection against a study. Nothing in this
package builds a `Panel` or a figure.
"""
