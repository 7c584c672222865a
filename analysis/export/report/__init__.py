"""A self-contained HTML report with panels, their methods, and commands that reproduce them."""
