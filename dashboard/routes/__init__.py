"""Plain Flask routes. Each module has a `register_routes`, which server/app.py calls."""
