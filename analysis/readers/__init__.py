"""Read input files into a cohort, its clinical table and its images."""
