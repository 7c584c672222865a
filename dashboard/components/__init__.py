"""Functions that build the Dash components of pages. Their callbacks are in callbacks/."""
