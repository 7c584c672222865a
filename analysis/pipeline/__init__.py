"""The workflows that compute a run: `create_study`, `retrain_study` and `apply_run`.

The first two call `fit_run`, which lists the stages of a run in order. The third calls `inference`.
Both of those import PyTorch through `models/`, so they are imported only after input validation.
"""
