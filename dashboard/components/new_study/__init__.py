"""The New study page, which also replaces a study's clinical table."""
