"""`study.json`, which marks a directory as a study and holds its format version and uid."""

import json
from pathlib import Path
from typing import Final

FORMAT_VERSION: Final = 1
IDENTITY_FILE_NAME: Final = "study.json"


def write_identity(directory: Path, format_version: int, uid: str) -> None:
    """Write the file that makes `directory` a study."""
    (directory / IDENTITY_FILE_NAME).write_text(json.dumps({"format": format_version, "uid": uid}))


def read_identity(path: Path) -> tuple[int, str]:
    """Return the format version and the uid in the file `path`."""
    identity = json.loads(path.read_bytes())
    # The uid is optional here, so that any later format is reported as too new, not as damaged.
    return int(identity["format"]), str(identity.get("uid"))
