"""Which of other projects' modules some Python code cannot do without."""

from __future__ import annotations

import ast
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from .texts import text_of

_STANDARD = sys.stdlib_module_names | {"distutils", "tomllib", "imp"}
_KERNEL_LOADER = "torch.utils.cpp_extension"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_CONDITIONAL = (ast.If, ast.Try, ast.With, ast.Match)


def unconditional(top: ast.AST, *, in_functions: bool = False) -> Iterator[ast.stmt]:
    waiting = [top]
    while waiting:
        for node in ast.iter_child_nodes(waiting.pop()):
            is_skipped = isinstance(node, _FUNCTIONS) and not in_functions
            if isinstance(node, ast.stmt) and not (is_skipped or isinstance(node, _CONDITIONAL)):
                waiting.append(node)
                yield node


def foreign_modules(nodes: Iterable[ast.AST]) -> set[str]:
    return {name.partition(".")[0] for name in _names(nodes)} - _STANDARD


def needed_to_import(folder: Path, package: str) -> set[str]:
    """It follows the imports from the package's top, and runs nothing."""
    homes = (folder, folder / "src", folder / "python")
    home = next((each for each in homes if (each / package).is_dir()), folder)
    imports_of = cache(partial(_imports_of, home))
    seen, waiting = set[str](), [package]
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            waiting += [*_with_parent(name), *imports_of(name).at_once]
            # The module that loads the kernels is often imported only at their first call.
            late = {module for each in imports_of(name).ever for module in _with_parent(each)}
            waiting += [each for each in late - seen if imports_of(each).loads_kernels]
    own = {path.name.removesuffix(".py") for path in home.iterdir()}
    return {name.partition(".")[0] for name in seen} - own - {package} - _STANDARD


def _with_parent(name: str) -> list[str]:
    return list(filter(None, [name, name.rpartition(".")[0]]))


class _Imports(NamedTuple):
    at_once: list[str]
    ever: list[str]  # with those in functions

    @property
    def loads_kernels(self) -> bool:
        return any(each.startswith(_KERNEL_LOADER) for each in self.at_once)


def _imports_of(home: Path, name: str) -> _Imports:
    parent, place = name.rpartition(".")[0], home.joinpath(*name.split("."))
    files = {name: place / "__init__.py", parent: place.with_name(f"{place.name}.py")}
    found = _Imports([], [])
    for within, path in files.items():
        tree = _parsed(path)
        found.at_once.extend(_names(unconditional(tree), within))
        found.ever.extend(_names(unconditional(tree, in_functions=True), within))
    return found


def _parsed(path: Path) -> ast.Module:
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about its escape sequences
        return ast.parse(text_of(path))
    return ast.Module([], [])


def _names(nodes: Iterable[ast.AST], within: str = "") -> Iterator[str]:
    """What comes after `from X import` may be a module too."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and (within or not node.level):
            above = [within.rsplit(".", node.level - 1)[0]] if node.level else []
            base = ".".join([*above, *filter(None, [node.module])])
            yield from (f"{base}.{each.name}" for each in node.names)
