"""Pages show the text of the analysis package, so it must not name a command-line flag."""

import ast
import re
from pathlib import Path

import nicheboard.analysis

ANALYSIS_DIRECTORY = Path(nicheboard.analysis.__file__).parent
FLAG_PATTERN = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
# These modules produce commands or terminal output.
TERMINAL_MODULES = {"config/option_flags.py", "export/report/reproduction.py"}


def iter_string_literals(source):
    """Yield the string nodes of `source`, except docstrings and the `--help` text of options."""
    tree = ast.parse(source)
    excluded_nodes = set()
    for node in ast.walk(tree):
        match node:
            case ast.Expr(value=ast.Constant() as docstring):
                excluded_nodes.add(docstring)
            case ast.Call(func=ast.Name("define_option")):
                excluded_nodes.update(ast.walk(node))
    for node in ast.walk(tree):
        is_string = isinstance(node, ast.Constant) and isinstance(node.value, str)
        if is_string and node not in excluded_nodes:
            yield node


def find_flags(source):
    return [
        (node.lineno, flag)
        for node in iter_string_literals(source)
        for flag in FLAG_PATTERN.findall(node.value)
    ]


def test_find_flags_detects_a_flag_in_a_formatted_message():
    assert find_flags('raise InputError(f"No {name}. Set --cell-type.")') == [(1, "--cell-type")]


def test_analysis_text_names_no_flag():
    """Reading the source also covers the errors and notices that no other test triggers."""
    flags_by_module = {}
    for path in ANALYSIS_DIRECTORY.rglob("*.py"):
        module = path.relative_to(ANALYSIS_DIRECTORY).as_posix()
        if module not in TERMINAL_MODULES and (flags := find_flags(path.read_text("utf-8"))):
            flags_by_module[module] = flags
    assert flags_by_module == {}
