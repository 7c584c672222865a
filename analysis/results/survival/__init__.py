"""The datasets and models of survival analyses, as a selection defines them."""
