"""The limits on input sizes and option values."""

from typing import Final

# Input files
MIN_CELLS: Final = 20
MAX_CELLS: Final = 100_000_000
MAX_COLUMNS: Final = 100_000
MAX_CLINICAL_ROWS: Final = 1_000_000
MAX_FILES: Final = 200_000
MAX_UPLOAD_BYTES: Final = 200 * 10**9
MAX_UNPACKED_BYTES: Final = 500 * 10**9
MAX_WORKBOOK_BYTES: Final = 2 * 10**9
MAX_GENE_FILE_BYTES: Final = 10**8

# Images, in pixels
MAX_IMAGE_PIXELS: Final = 1_000_000_000
MAX_DISPLAY_IMAGE_SIDE: Final = 4_096
MAX_STAIN_SIDE: Final = 16_384

# Training and clustering
MAX_BAG_CELLS: Final = 2_000
MAX_MEAN_BAG_CELLS: Final = 50
MAX_STEPS: Final = 1_000_000
MAX_REPLICATES: Final = 10
MAX_K: Final = 100
MAX_GROUPS: Final = 56
MAX_PROGRAMS: Final = 12

# Options and text that users enter. Lengths are in characters.
MAX_OPTION_VALUES: Final = 200
MAX_OPTION_VALUE_LENGTH: Final = 2_000
MAX_NAME_LENGTH: Final = 60
MAX_TITLE_LENGTH: Final = 120
MAX_NOTE_LENGTH: Final = 2_000
MAX_VIEWS: Final = 200
