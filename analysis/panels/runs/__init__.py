"""The panels of the Runs page: comparisons of runs, and runs applied to another cohort."""
