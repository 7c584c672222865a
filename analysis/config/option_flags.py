"""The command-line flag of each Python keyword."""

# The keywords whose flag is not simply the keyword with hyphens.
_IRREGULAR_FLAGS = {"classes": "--class", "file": "--output", "names": "--name"}


def format_flag(option: str) -> str:
    """Return the command-line flag of the Python keyword `option`, such as `--cell-type`."""
    return _IRREGULAR_FLAGS.get(option) or "--" + option.replace("_", "-")
