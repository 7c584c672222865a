"""Rename and delete studies, with everything that refers to them."""
