"""Chooses the Python, PyTorch, toolkits and platforms of a new row, from what conda-forge has."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import mode

from packaging.specifiers import SpecifierSet

from ..embedded.core.errors import InputError
from ..embedded.core.versions import Version
from ..embedded.table.model import Package, Table
from .forge import TorchBuild

_RUNNING = Version(*sys.version_info[:2])


@dataclass
class Row:
    python: Version | None = None
    lists: dict[str, Sequence[object]] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)


def _usual_python(table: Table) -> Version:
    """That of the other rows, so that the packages can share an environment."""
    return mode([each for row in table.packages.values() for each in row.pythons] or [_RUNNING])


def without_pytorch(table: Table, pythons: SpecifierSet) -> Row:
    near = (Version(3, _usual_python(table).minor + step) for step in (0, 1, -1, 2, -2, 3, -3))
    python = next((each for each in near if allows(pythons, each)), None)
    if python is None:
        raise InputError(f"it needs Python {pythons}. Run this with such a Python.")
    return Row(python, {"python": [python]})


def with_pytorch(
    table: Table, builds: Iterable[TorchBuild], pythons: SpecifierSet, pytorches: SpecifierSet
) -> Row:
    """The newest PyTorch, and one Python: each more is a whole build more."""
    fitting = [b for b in builds if allows(pytorches, b.series) and allows(pythons, b.python)]
    usable = [build for build in fitting if build.toolkit in table.built]
    if not usable:
        toolkits = _listed(sorted({build.toolkit for build in fitting}))
        and_python = f"Python{pythons} and " if pythons else ""
        raise InputError(
            f"conda-forge has no CUDA build of PyTorch{pytorches} for {and_python}CUDA "
            f"{_listed(table.built)}. "
            + (
                f"Add one of {toolkits} with `archtable bump`."
                if toolkits
                else "Try another release, or overrule its limits with --pytorch."
            )
        )
    series = max(build.series for build in usable)
    offered = sorted({build.python for build in usable if build.series == series})
    python = usual if (usual := _usual_python(table)) in offered else offered[-1]
    chosen = [each for each in fitting if (each.series, each.python) == (series, python)]
    has = {p: {each.toolkit for each in chosen if each.platform == p} for p in table.platforms}
    toolkits_had = max(has.values(), key=lambda each: len(each.intersection(table.built)))
    built = toolkits_had.intersection(table.built)
    platforms = [platform for platform in table.platforms if has[platform] >= built]

    row = Row(python, {"python": [python], "pytorch": [series]})
    lacks = f"conda-forge has no CUDA PyTorch {series} for"
    if left_out := [toolkit for toolkit in table.built if toolkit not in built]:
        # With those that are not built yet, so that a bump to one reaches this package.
        row.lists["toolkits"] = sorted(toolkits_had.intersection(table.toolkits))
        row.reasons.append(f"CUDA {_listed(left_out)}: left out, as {lacks} that")
    if others := [platform for platform in table.platforms if platform not in platforms]:
        row.lists["platforms"] = platforms
        row.reasons.append(f"{_listed(others)}: left out, as {lacks} that")
    if more := [each for each in offered if each != python]:
        row.reasons.append(f"Python {_listed(more)}: can be added to the row's `python`")
    return row


def pytorch_gap(
    table: Table, package: Package, toolkit: Version, builds: Collection[TorchBuild]
) -> str | None:
    """Why conda-forge's PyTorch keeps a package from that toolkit, if it does."""
    has = {(b.series, b.python, b.platform) for b in builds if b.toolkit == toolkit}
    for abi in package.abis:
        for platform in table.narrowed_to(package).platforms:
            if abi.pytorch and (abi.pytorch, abi.python, platform) not in has:
                others = sorted({series for series, _, _ in has} - {abi.pytorch})
                return (
                    f"conda-forge has no CUDA {toolkit} build of PyTorch {abi.pytorch} for Python "
                    f"{abi.python} on {platform}"
                    + (f" (it has PyTorch {_listed(others)})" if others else "")
                )
    return None


def allows(limits: SpecifierSet, series: Version) -> bool:
    """Some release of that series, whatever local part such as +cu128 a limit has."""
    public = SpecifierSet(re.sub(r"\+[^,]*", "", str(limits)))
    return any(f"{series}.{patch}" in public for patch in range(100))


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
