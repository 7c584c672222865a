"""Assemble the Dash app, secure it, and run it under Waitress."""
