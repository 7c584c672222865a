"""The base classes of `AnalysisContext`, one for each subject."""
