"""The panels of the Populations page: CellLENS populations and the analyses that use them."""
