"""The directories that tests read from."""

from pathlib import Path

TESTS_DIRECTORY = Path(__file__).resolve().parent.parent
REPOSITORY_DIRECTORY = TESTS_DIRECTORY.parent
SHARED_DIRECTORY = REPOSITORY_DIRECTORY.parent / "shared"
COHORTS_DIRECTORY = SHARED_DIRECTORY / "data"
