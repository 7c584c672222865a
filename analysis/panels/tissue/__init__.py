"""The panels of the Tissue page: single slides, galleries and annotations."""
