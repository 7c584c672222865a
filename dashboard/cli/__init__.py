"""The `nicheboard` command line: `app` assembles it from one module for each group of commands.

Each command imports what it needs in its body, so that `--help` is instant.
"""

from .app import main

__all__ = ["main"]
