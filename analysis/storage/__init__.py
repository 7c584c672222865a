"""Read and write the study directory, whose format `docs/study-format.md` describes."""
