"""The labels of the controls of selection fields, shared by the controls and by error messages.

A field whose label depends on the page, such as `focus`, is labelled where its control is built.
"""

from typing import Final

CONTROL_LABELS: Final = {
    # Clustering
    "run": "Run",
    "level": "Level of detail",
    "unit": "Cluster",
    "k": "Neighbourhoods",
    "groups": "Slide groups",
    "resolution": "Resolution",
    "types": "Cell types",
    "cell_type": "Markers in cell type",
    "form": "Form of the analyses",
    "profile": "Group slides by",
    # Filters and the coding of clinical variables
    "subset": "Only slides with",
    "where": "Only patients with",
    "batch": "Batches",
    "cuts": "Cut-points",
    "numbers": "Count per unit",
    "categories": "Take as categories",
    "tracks": "Clinical tracks",
    "traits": "Traits to test",
    # Patient groups
    "by": "Split patients by",
    "set_a": "Those with",
    "set_b": "Against those with",
    "split": "Cut at",
    "features": "Look at",
    "within": "Within",
    # Survival
    "event": "Endpoint",
    "deaths": "Deaths without the event",
    "death_window": "Count deaths up to this long after the last assessment",
    "covariates": "Adjust for",
    "strata": "Within strata of",
    "references": "Reference levels",
    "models": "Cox models",
    "horizon": "Restricted mean up to",
    # Tissue and latent space
    "slide": "Slide",
    "neighbourhood": "Look at",
    "colour": "Colour by",
    "beside": "Second view",
    "only": "Show only",
    "outline": "Outline",
    "layers": "Layers",
    "group": "Group",
    "sheet": "Sheet",
    "across": "Across",
    "up": "Up",
    # Populations
    "genes": "Genes of a module",
    "gene_set": "Or a gene set",
    "programs": "Programs",
    # Comparison with another study
    "versus_study": "Study",
    "same_patients": "Same id, same patient",
    "per": "Count",
}
