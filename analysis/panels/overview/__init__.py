"""The panels of the Overview page: the cohort, its quality checks, its findings and the run."""
