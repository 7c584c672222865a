"""Keep patient data private to the operating system account that owns it."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Final

PRIVATE_DIRECTORY_MODE: Final = 0o700
PRIVATE_FILE_MODE: Final = 0o600

_GROUP_AND_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def restrict_permissions(directory: Path) -> None:
    """Remove all group and other permissions from `directory` and its contents.

    Another account's directory is left unchanged, so that its owner can still read what root or a
    group member has written there. On Windows, contents inherit the directory's access list.
    """
    if sys.platform == "win32" or directory.stat().st_uid != os.geteuid():
        return
    for path in (directory, *directory.rglob("*")):
        # The file may have just been replaced, and read-only, FAT and SMB mounts refuse chmod.
        with suppress(OSError):
            mode = path.lstat().st_mode
            if mode & _GROUP_AND_OTHERS and not stat.S_ISLNK(mode):
                path.chmod(stat.S_IMODE(mode) & ~_GROUP_AND_OTHERS)
