"""The default values and thresholds of the analyses."""

from typing import Final

from .option_types import Unit

# Embeddings
UNITS: Final[tuple[Unit, ...]] = ("cell", "bag")
DEFAULT_UNIT: Final[Unit] = "cell"
LEVELS: Final = {1: "Minimal", 50: "Coarse", 75: "Standard", 100: "Full"}
DEFAULT_LEVEL: Final = 75
# From this number of markers, the markers are treated as genes.
MIN_GENE_PANEL_SIZE: Final = 100
# The quantile of the training cohort's novelty distances above which a cell is unfamiliar.
NOVELTY_QUANTILE: Final = 0.99

# Neighbourhoods
MIN_SUGGESTED_K: Final = 5
KMEANS_SEED_COUNT: Final = 5
MIN_CELL_TYPE_PROPORTION: Final = 0.1
# The proportion of a patient's cells from which a neighbourhood counts as present.
MIN_PRESENCE_PROPORTION: Final = 0.01
# The minimum number of cells for a mean or a proportion to be computed from a set of cells.
MIN_MEAN_CELLS: Final = 10

# Slide groups and patient groups
MIN_SLIDE_CELLS: Final = 50
MIN_SUGGESTED_GROUPS: Final = 3
MAX_SWEPT_GROUPS: Final = 10
MIN_GROUP_PATIENTS: Final = 5
MIN_GROUP_PROPORTION: Final = 0.1

# Variables
MAX_NUMBERS_AS_CATEGORIES: Final = 6
MAX_CATEGORIES: Final = 12
MAX_ANNOTATION_LABELS: Final = 50

# Statistics
ALPHA: Final = 0.05
MIN_EVENTS_PER_TERM: Final = 10
PSEUDO_PROPORTION: Final = 0.001
PSEUDO_COUNT: Final = 1.0
PERMUTATION_COUNT: Final = 2_000
ADDED_VALUE_PERMUTATION_COUNT: Final = 200
FOLD_COUNT: Final = 5

# Cell populations
RESOLUTIONS: Final = (0.25, 0.5, 1.0, 1.5, 2.0)
DEFAULT_RESOLUTION: Final = 1.0
GRAPH_NEIGHBOUR_COUNT: Final = 15
SPATIAL_NEIGHBOUR_COUNT: Final = 20
DEFAULT_PROGRAM_COUNT: Final = 4
MIN_LOG_FOLD_CHANGE: Final = 0.5
PAIR_FDR: Final = 0.1

# Sample sizes, in cells or bags
STORED_SAMPLE_SIZE: Final = 20_000
SUMMARY_SAMPLE_SIZE: Final = 300_000
LATENT_SAMPLE_SIZE: Final = 3_000
