"""Regenerate the expected tables of a stored study, after a deliberate change of a result.

    python tests/stored/renew_tables.py STUDY CASE...

The commit that renews a table says why the earlier one was wrong.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "support"))

from stored_studies import TABLE_CASES, copy_stored_studies, format_table, get_table_path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=TABLE_CASES)
    parser.add_argument("cases", nargs="+")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        studies_directory = copy_stored_studies(Path(temporary_directory))
        for case in options.cases:
            text = format_table(studies_directory, options.study, case)
            get_table_path(options.study, case).write_text(text, encoding="utf-8", newline="")


if __name__ == "__main__":
    main()
