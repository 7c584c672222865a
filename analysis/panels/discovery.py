"""Find the `PanelSpec` declarations in a package, and import each module only when it is used.

The modules are parsed rather than imported, so that a command that needs one panel does not load
the libraries of all the others, such as statsmodels.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from .spec import PanelSpec


class _SpecLocation(NamedTuple):
    module_name: str
    constant_name: str


class PanelRegistry(Mapping[str, PanelSpec]):
    """The specs that `package` declares, by panel name.

    Iteration follows `order`. Panels that are missing from `order` come last, alphabetically.
    """

    def __init__(self, package: str, order: Sequence[str]) -> None:
        self._package = package
        self._order = order

    def __getitem__(self, name: str) -> PanelSpec:
        location = self._locations[name]
        spec: PanelSpec = getattr(import_module(location.module_name), location.constant_name)
        return spec

    def __contains__(self, name: object) -> bool:
        return name in self._locations

    def __iter__(self) -> Iterator[str]:
        yield from (name for name in self._order if name in self._locations)
        yield from sorted(self._locations.keys() - self._order)

    def __len__(self) -> int:
        return len(self._locations)

    @cached_property
    def _locations(self) -> dict[str, _SpecLocation]:
        directory = Path(import_module(self._package).__path__[0])
        locations: dict[str, _SpecLocation] = {}
        for path in sorted(directory.rglob("*.py")):
            parts = path.relative_to(directory).with_suffix("").parts
            module_name = ".".join((self._package, *parts))
            for panel_name, constant_name in _iter_declarations(path):
                if panel_name in locations:
                    raise ValueError(
                        f'The panel "{panel_name}" is declared in both '
                        f"{locations[panel_name].module_name} and {module_name}."
                    )
                locations[panel_name] = _SpecLocation(module_name, constant_name)
        return locations


def _iter_declarations(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the panel name and constant name of each top-level `X = PanelSpec(...)` in `path`."""
    source = path.read_text("utf-8")
    if PanelSpec.__name__ not in source:
        return
    for statement in ast.parse(source, path).body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(constant_name)], value=ast.Call() as call)
                | ast.AnnAssign(target=ast.Name(constant_name), value=ast.Call() as call)
            ) if ast.unparse(call.func) == PanelSpec.__name__:
                yield _get_panel_name(call, path), constant_name


def _get_panel_name(call: ast.Call, path: Path) -> str:
    arguments = [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg == "name")]
    match arguments:
        case [ast.Constant(str(name))]:
            return name
        case _:
            raise ValueError(
                f"{path}:{call.lineno}: the name of a PanelSpec must be a string literal."
            )
