"""Dash callbacks. Each module has a `register_callbacks`, which server/app.py calls."""
