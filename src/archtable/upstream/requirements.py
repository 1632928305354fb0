"""Python requirements as conda specs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion
from packaging.version import Version as Release

from ..embedded.core.errors import quoted
from ..embedded.core.versions import Version
from .forge import Forge

TORCH = "torch"
# Modules that a setup.py imports, and whose distribution has another name.
_MODULES = {"yaml": "pyyaml", "skbuild": "scikit-build", "pkg-resources": "setuptools"}
# On PyPI too, these are programs and no modules.
_PROGRAMS = ("cmake", "ninja", "patchelf", "swig", "pybind11-global")


@dataclass
class Needs:
    """Each distribution's limits, on each platform that needs it."""

    platforms: Sequence[str]
    notes: list[str] = field(default_factory=list)
    limits: dict[str, dict[str, SpecifierSet]] = field(default_factory=dict)

    def add(self, lines: Iterable[str], python: Version | None = None) -> Needs:
        """Without a Python, lines that depend on its version are judged for this one."""
        for line in lines:
            try:
                wanted = Requirement(line)
                platforms = [each for each in self.platforms if _applies(wanted, python, each)]
            except (
                InvalidRequirement,
                InvalidVersion,
                UndefinedComparison,
                UndefinedEnvironmentName,
            ):
                self.notes.append(f"the requirement {quoted(line)} is not valid, and is left out")
                continue
            if platforms and (wanted.url or wanted.extras):
                self.notes.append(f"conda has no URLs or extras: check {wanted.name}")
            name = _MODULES.get(canonicalize_name(wanted.name), canonicalize_name(wanted.name))
            for platform in platforms:
                held = self.limits.setdefault(name, {})
                held[platform] = held.get(platform, SpecifierSet()) & wanted.specifier
        return self

    def everywhere(self, name: str) -> SpecifierSet:
        return SpecifierSet(",".join(map(str, self.limits.get(name, {}).values())))

    def specs(self, forge: Forge, neighbours: Collection[str]) -> list[str]:
        """`neighbours` are the collection's own packages."""
        specs = []
        for name, by_platform in sorted(self.limits.items()):
            if found := self._conda_name(name, forge, neighbours):
                lines = {p: f"{found} {bounds(each)}".strip() for p, each in by_platform.items()}
                is_alike = len(lines) == len(self.platforms) and len(set(lines.values())) == 1
                limited = [f"{line}; {platform}" for platform, line in lines.items()]
                specs += [*set(lines.values())] if is_alike else limited
        return specs

    def found_specs(self, forge: Forge, neighbours: Collection[str]) -> dict[str, str]:
        """Of those that a Python package is known to give: a module's name is only a guess."""
        found = {}
        for name, limits in self.limits.items():
            alone = Needs(self.platforms, limits={name: limits})
            specs = alone.specs(forge, neighbours)
            if specs and not alone.notes:
                found[name] = specs[0]
        return found

    def _conda_name(self, name: str, forge: Forge, neighbours: Collection[str]) -> str | None:
        """A C library often has the plain name, and its binding a longer one."""
        if own := [each for each in neighbours if canonicalize_name(each) == name]:
            return own[0]
        if name in _PROGRAMS:
            return name
        plain = [*forge.names_for(name), *spellings(name)]
        known = forge.which_are_python([*plain, *bindings(name)])
        if found := next((each for each in plain if known.get(each)), None):
            return found
        if not any(each in known for each in plain):
            self.notes.append(f"conda-forge has no {name}: rename it, or add it to the collection")
            return name
        if known.get(f"python-{name}"):
            return f"python-{name}"
        guesses = " or ".join(each for each in known if known[each]) or "its binding"
        self.notes.append(
            f"conda-forge's {name} is no Python package, and is left out: add {guesses}"
        )
        return None


def spellings(name: str) -> list[str]:
    return [name, name.replace("-", "_"), name.replace("-", ".")]


def bindings(name: str) -> list[str]:
    return [f"python-{name}", f"{name}-python", f"py-{name}", f"{name}-py", f"py{name}"]


def bounds(limits: SpecifierSet) -> str:
    return ",".join(dict.fromkeys(_bounds(limits)))


def _bounds(limits: SpecifierSet) -> Iterator[str]:
    for each in sorted(limits, key=str, reverse=True):
        is_series = each.version.endswith(".*")
        try:
            # A local part such as +cu128 names a wheel's build.
            version = Release(each.version.removesuffix(".*")).public + ".*" * is_series
        except InvalidVersion:  # only === takes such text, and conda has no such version
            continue
        is_equal = each.operator in ("==", "===")
        yield ("" if is_series else "==") + version if is_equal else each.operator + version


def _applies(wanted: Requirement, python: Version | None, platform: str) -> bool:
    machine = platform.replace("-64", "-x86_64").partition("-")[2]
    system = {"sys_platform": "linux", "platform_system": "Linux", "platform_machine": machine}
    if python:
        system |= {"python_version": str(python), "python_full_version": f"{python}.99"}
    return not wanted.marker or wanted.marker.evaluate(system | {"extra": ""})
