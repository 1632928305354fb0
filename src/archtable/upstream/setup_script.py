"""What a setup.py says, as far as that shows without running it."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

from ..embedded.core.errors import InputError
from .imports import foreign_modules, unconditional

# These make a script compile, where it would download a wheel or look for a GPU first.
_BUILD_SWITCH = re.compile(r"(\w+_)?FORCE_(BUILD|(ONLY_)?CUDA)", re.ASCII)
_MAY_ENABLE_CUDA = re.compile(r"(?!\w*(SKIP|NO_|FORCE))\w*(BUILD|USE|WITH|ENABLE)_\w*CUDA\w*")
_CHANGING_METHODS = ("append", "extend", "insert", "remove", "pop", "update", "setdefault", "clear")


class SetupScript:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._nodes = list(ast.walk(_parse(folder / "setup.py")))
        assigned: dict[str, list[ast.expr]] = {}
        for node in self._nodes:
            if isinstance(node, ast.Assign) and isinstance(name := node.targets[0], ast.Name):
                assigned.setdefault(name.id, []).append(node.value)
            elif isinstance(node, ast.AnnAssign) and node.value:
                assigned.setdefault(ast.unparse(node.target), []).append(node.value)
        changed = set(self._changed_names())
        self._constants = {
            name: values[0]
            for name, values in assigned.items()
            if not values[1:] and name not in changed
        }

    def arguments(self) -> dict[str, Any]:
        """Of `setup()`. One that is computed is None, and the key ** stands for unseen ones."""
        calls = [call for call in self._calls() if _last_name(call.func) == "setup"]
        given: dict[str, ast.expr | None] = {}
        for call in calls:
            for key, value in self._entries([(each.arg, each.value) for each in call.keywords]):
                is_same = key not in given or self._value(given[key]) == self._value(value)
                given[key] = value if is_same else None
        found = {key: self._value(value) for key, value in given.items()}
        if "version" in given:
            found["version"] = self._version(given["version"])
        return found if calls or not self._nodes[1:] else {"**": None}

    def runs_git(self) -> bool:
        texts = (node.value for node in self._nodes if isinstance(node, ast.Constant))
        return any(isinstance(text, str) and re.match(r"git($| [a-z])", text) for text in texts)

    def _entries(
        self, pairs: list[tuple[str | None, ast.expr]], depth: int = 0
    ) -> Iterator[tuple[str, ast.expr | None]]:
        for key, value in pairs:
            table = self._resolved(value) if depth < 3 else None
            if key:
                yield key, value
            elif isinstance(table, ast.Dict):
                keys = (str(self._value(each)) if each else None for each in table.keys)
                yield from self._entries(list(zip(keys, table.values, strict=True)), depth + 1)
            elif isinstance(table, ast.Call) and _last_name(table.func) == "dict":
                yield from [("**", None)] * bool(table.args)
                yield from self._entries([(e.arg, e.value) for e in table.keywords], depth + 1)
            else:
                yield "**", None

    def _version(self, node: ast.expr | None) -> str | None:
        """What is computed after a whole release is taken for the suffix of a local build."""
        parts: list[Any] = []
        node = node and self._resolved(node)
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            parts.insert(0, self._value(node.right))
            node = node.left
        parts.insert(0, self._value(node))
        known = list(takewhile(lambda part: isinstance(part, str), parts))
        text = "".join(known)
        is_whole = known == parts or re.fullmatch(r"\d+(\.\d+)+(\.?[a-z]+\d+)*(\+.*)?", text)
        return (text if known == parts else text.partition("+")[0]) if is_whole else None

    def _changed_names(self) -> Iterator[str]:
        """Those that are bound twice in any way, or changed in place."""
        bound: set[str] = set()
        for node in self._nodes:
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                yield from {node.id} & bound
                bound.add(node.id)
            elif isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
                yield _last_name(node.value)
            elif isinstance(node, ast.Attribute) and node.attr in _CHANGING_METHODS:
                is_item = isinstance(node.value, ast.Subscript)
                yield _last_name(node.value.value if is_item else node.value)  # type: ignore[attr-defined]
            elif isinstance(node, ast.ImportFrom):
                yield from (each.asname or each.name for each in node.names)

    def extensions(self) -> list[str]:
        names = (
            self._value(name)
            for call in self._calls()
            if _last_name(call.func).endswith("Extension")
            for name in (*call.args[:1], *(k.value for k in call.keywords if k.arg == "name"))
        )
        return [name for name in names if isinstance(name, str)]

    def imports(self, *, certain: bool = False) -> list[str]:
        """Of other projects' modules. `certain` leaves out those under an `if` or a `try`."""
        nodes = unconditional(self._nodes[0], in_functions=True) if certain else self._nodes
        own = {path.stem for place in ("*", "src/*") for path in self._folder.glob(place)}
        return sorted(foreign_modules(nodes) - own)

    def build_switches(self) -> dict[str, str]:
        """Each variable, with the value that it is compared with."""
        switches = {name: "1" for node in self._nodes for name in _switch_read_by(node)}
        for node in self._nodes:
            if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq):
                value = self._value(node.comparators[0])
                if isinstance(value, str) and value.lower() in ("1", "true", "on", "yes"):
                    reads = (name for n in ast.walk(node.left) for name in _switch_read_by(n))
                    switches |= dict.fromkeys(reads, value)
        # With both on offer, the plain one builds each library again without CUDA, to lie unused.
        plain = {name.replace("FORCE_ONLY_", "FORCE_") for name in switches if "_ONLY_" in name}
        return {name: value for name, value in switches.items() if name not in plain}

    def other_cuda_switches(self) -> list[str]:
        """Variables that it reads, and whose names suggest that they turn CUDA code on."""
        reads = (
            c for c in self._calls() if ast.unparse(c.func).endswith(("getenv", "environ.get"))
        )
        names = {self._value(call.args[0]) for call in reads if call.args} - {None}
        return sorted(name for name in map(str, names) if _MAY_ENABLE_CUDA.fullmatch(name))

    def asks_for_a_gpu(self) -> bool:
        asking = ("cuda.is_available", "get_device_capability", "get_device_properties")
        return any(ast.unparse(call.func).endswith(asking) for call in self._calls())

    def _calls(self) -> Iterator[ast.Call]:
        return (node for node in self._nodes if isinstance(node, ast.Call))

    def _resolved(self, node: ast.expr) -> ast.expr:
        return self._constants.get(node.id, node) if isinstance(node, ast.Name) else node

    def _value(self, node: ast.expr | None) -> Any:
        try:
            return node and ast.literal_eval(self._resolved(node))
        except (ValueError, TypeError):
            return None


def _parse(path: Path) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about its escape sequences
            return ast.parse(path.read_bytes() if path.is_file() else "")
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(
            f"its setup.py is not valid Python: {error}. Use a later release."
        ) from None


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _switch_read_by(node: ast.AST) -> list[str]:
    name = node.value if isinstance(node, ast.Constant) else None
    return [name] if isinstance(name, str) and _BUILD_SWITCH.fullmatch(name) else []
