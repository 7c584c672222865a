"""The components of the Runs page: the run list, job cards, and the retrain and apply forms."""
