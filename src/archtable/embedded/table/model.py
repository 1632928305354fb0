"""The table's contents, and the variants that follow from them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from ..core.builds import Build, Group
from ..core.errors import InputError, quoted, suggest
from ..core.rules import Rules
from ..core.targets import Target
from ..core.versions import Capability, Release, Version

REBUILDS_PER_TOOLKIT = 1000
# Taken off a build number, it ranks that build below those of every toolkit from 11.0 to 20.9.
NO_DRIVER_GAP = 1000 * REBUILDS_PER_TOOLKIT
_FIRST_NVCC_PATCH = 10  # a toolkit has fewer updates


def module_name(package: str) -> str:
    """Also the start of its variant keys."""
    return package.replace("-", "_")


@dataclass(frozen=True)
class Toolkit:
    version: Version
    targets: frozenset[Target]  # as cubins; each has PTX too
    driver: str | None = None
    ptx: Version | None = None
    gcc: int | None = None
    updates: tuple[int, ...] = ()  # the last number of nvcc's release in X.Y.0, X.Y.1 and so on

    def has(self, target: Target) -> bool:
        return target.cubin in self.targets

    def nvcc_of(self, release: Release) -> Release:
        """For an update of the toolkit, as 13.2.2, or nvcc's own release, as 13.2.86."""
        *version, patch = release.numbers
        if patch < len(self.updates):
            return Release((*version, self.updates[patch]))
        if patch < _FIRST_NVCC_PATCH:
            raise InputError(
                f"the table does not know which nvcc CUDA {release} has. Give the release that its "
                "`nvcc --version` shows after the V."
            )
        return release


@dataclass(frozen=True)
class AssemblerFault:
    from_toolkit: Version
    from_gpu: Capability
    fixed_in: Release

    def is_in(self, image: Target, ptxas: Release) -> bool:
        is_hit = not image.is_ptx and image.capability >= self.from_gpu
        return is_hit and self.from_toolkit <= ptxas.toolkit and ptxas < self.fixed_in

    def needs_fix(self, image: Target, ptxas: Release) -> bool:
        """Only within a major: a later one's cubins would not load on this toolkit's drivers."""
        return self.is_in(image, ptxas) and ptxas.toolkit.major == self.fixed_in.toolkit.major


@dataclass(frozen=True)
class DriverSpan:
    """The driver branches that know a GPU."""

    first: int
    last: int | None = None


@dataclass(frozen=True)
class TorchWheel:
    """What `pip install torch==VERSION` gives."""

    version: str
    cuda: Version
    targets: tuple[Target, ...]
    companions: Mapping[str, str]  # the versions of the packages that are built against it


@dataclass(frozen=True)
class Torch:
    wheels: tuple[TorchWheel, ...]  # newest first
    # Capabilities that its extension builder rejects -> the first release to take them, if any.
    late_targets: Mapping[Capability, Version | None]
    lists: Mapping[str, tuple[Target, ...]]  # All and Common


@dataclass(frozen=True)
class Feature:
    first: Capability | None
    only: frozenset[Target]

    def is_in(self, target: Target) -> bool:
        return target.capability >= self.first if self.first else target.cubin in self.only

    def __str__(self) -> str:
        return str(self.first) if self.first else "/".join(map(str, sorted(self.only)))


@dataclass(frozen=True)
class FileRule:
    """What some source files of an upstream package need of a GPU."""

    pattern: str
    needs: tuple[Feature, ...]

    def matches(self, source: str) -> bool:
        return PurePath(source).match(self.pattern)

    def select(self, targets: Iterable[Target]) -> set[Target]:
        return {t for t in targets if all(need.is_in(t) for need in self.needs)}

    def __str__(self) -> str:
        """As `--needs` takes it, with any table."""
        return f"{self.pattern}={','.join(map(str, self.needs))}"


@dataclass(frozen=True)
class GroupSpec:
    name: str
    needs: tuple[Feature, ...]
    tuned_for: tuple[Capability, ...]
    adds_to: str | None = None
    first_toolkit: Version | None = None
    flags: tuple[str, ...] = ()

    def select(self, targets: Iterable[Target]) -> Group:
        images = (t for t in sorted(targets) if all(need.is_in(t) for need in self.needs))
        return Group(self.name, tuple(images), self.tuned_for, self.adds_to)


@dataclass(frozen=True)
class Abi:
    """What an upstream package is compiled against, besides CUDA."""

    python: Version | None = None
    pytorch: Version | None = None

    @property
    def tags(self) -> list[str]:
        parts = {"py": self.python, "torch": self.pytorch}
        return [f"{name}{each.major}{each.minor}" for name, each in parts.items() if each]


@dataclass(frozen=True)
class Package:
    name: str
    groups: tuple[GroupSpec, ...] = ()  # an upstream package has none
    rebuilds: Mapping[Version, int] = field(default_factory=dict)
    # Where one of these is empty, the table's `build` decides.
    toolkits: tuple[Version, ...] = ()
    targets: tuple[Target, ...] = ()
    platforms: tuple[str, ...] = ()
    needs: tuple[Feature, ...] = ()
    files: tuple[FileRule, ...] = ()
    pythons: tuple[Version, ...] = ()
    pytorches: tuple[Version, ...] = ()
    support_note: str | None = None
    on_request: bool = False

    @property
    def is_upstream(self) -> bool:
        return not self.groups

    @property
    def abis(self) -> list[Abi]:
        """A kernel package has the one that binds it to nothing."""
        return [
            Abi(python, pytorch)
            for pytorch in self.pytorches or [None]
            for python in self.pythons or [None]
        ]

    def groups_for(self, toolkit: Version) -> list[GroupSpec]:
        return [group for group in self.groups if (group.first_toolkit or toolkit) <= toolkit]

    @property
    def first_toolkit(self) -> Version:
        return min(g.first_toolkit or Version(0, 0) for g in self.groups if not g.adds_to)

    def flags(self, group: str) -> tuple[str, ...]:
        return next((each.flags for each in self.groups if each.name == group), ())

    def build_number(self, toolkit: Version) -> int:
        """Rises with the toolkit, so that the solver takes the newest that the driver allows."""
        rank = toolkit.major * 100 + toolkit.minor
        return rank * REBUILDS_PER_TOOLKIT + self.rebuilds.get(toolkit, 0)

    def build_string(self, toolkit: Version, abi: Abi | None = None) -> str:
        return "_".join([toolkit.tag, *(abi.tags if abi else ()), str(self.build_number(toolkit))])

    def build_pattern(self, toolkit: Version) -> str:
        """Matches the build strings of all its ABIs."""
        between = "*_" if self.pythons else ""
        return f"{toolkit.tag}_{between}{self.build_number(toolkit)}"


@dataclass(frozen=True)
class Variant:
    toolkit: Version
    targets: tuple[Target, ...]
    driver_floor: Version
    gcc: int
    glibc: Version
    oldest_nvcc: Release | None = None

    def build_of(self, package: Package) -> Build:
        if package.is_upstream:
            return Build(self.toolkit, self.driver_floor, (Group(package.name, self.targets),))
        selected = (spec.select(self.targets) for spec in package.groups_for(self.toolkit))
        groups = {group.name: group for group in selected if group.images}
        usable = (group for group in groups.values() if (group.adds_to or group.name) in groups)
        return Build(self.toolkit, self.driver_floor, tuple(usable))


@dataclass(frozen=True)
class Table:
    built: tuple[Version, ...]
    targets: tuple[Target, ...]
    platforms: tuple[str, ...]
    gcc: int
    glibc: Version
    oldest_nvcc: Mapping[Version, Release]  # from `build.minimum`
    packages: Mapping[str, Package]
    support_page: str
    features: Mapping[str, Feature]
    toolkits: Mapping[Version, Toolkit]  # oldest first
    gpus: Mapping[Capability, tuple[str, ...]]
    generations: Mapping[str, tuple[Target, ...]]  # by lower-case name
    rules: Rules
    datacenter: tuple[str, ...]  # GPU names
    compat_branches: tuple[int, ...]  # of the driver
    choosers: tuple[str, ...]  # patterns for the end of a library's path
    drivers: Mapping[Capability, DriverSpan]
    pytorch: Torch
    assembler_fault: AssemblerFault
    concat_from: Version | None  # the first toolkit, and so driver, that knows nvcc's --concat

    def toolkit(self, version: Version) -> Toolkit:
        if version not in self.toolkits:
            raise InputError(
                f"the table does not know CUDA {version}. Use one of "
                f"{', '.join(map(str, self.toolkits))}, or add it with "
                f"`archtable bump {version} --nvcc PATH`."
            )
        return self.toolkits[version]

    def knowing(self, compiler: Toolkit) -> Table:
        """With a row for an nvcc that is newer than the table."""
        rows = {compiler.version: compiler, **self.toolkits}
        return replace(self, toolkits=dict(sorted(rows.items())))

    def package(self, name: str) -> Package:
        if name not in self.packages:
            fix = suggest(name, self.packages) if self.packages else "Add it with `archtable new`."
            raise InputError(f"the table has no package {quoted(name)}. {fix}")
        return self.packages[name]

    @property
    def all_platforms(self) -> list[str]:
        own = (platform for package in self.packages.values() for platform in package.platforms)
        return list(dict.fromkeys([*self.platforms, *own]))

    def narrowed_to(self, package: Package) -> Table:
        """With that package's own toolkits, targets and platforms as what is built."""
        targets = tuple(
            target
            for target in package.targets or self.targets
            if all(need.is_in(target) for need in package.needs)
        )
        built = [each for each in self.built if each in (package.toolkits or self.built)]
        if package.is_upstream or package.targets or package.needs:
            built = [each for each in built if any(map(self.toolkit(each).has, targets))]
        platforms = package.platforms or self.platforms
        return replace(self, built=tuple(built), targets=targets, platforms=platforms)

    def only_for(self, targets: tuple[Target, ...]) -> Table:
        """With these in place of the list. A row with a list of its own keeps what both have."""

        def narrowed(package: Package) -> Package:
            both = Feature(None, frozenset(target.cubin for target in package.targets))
            return replace(package, targets=(), needs=(*package.needs, both))

        rows = {name: narrowed(p) if p.targets else p for name, p in self.packages.items()}
        return replace(self, targets=targets, packages=rows)

    def why_not_built(self, package: Package, toolkit: Version) -> str:
        if package.toolkits and toolkit not in package.toolkits:
            return f"its row lists the toolkits {', '.join(map(str, package.toolkits))}"
        return f"CUDA {toolkit} has none of its targets"

    def variant(self, version: Version) -> Variant:
        toolkit = self.toolkit(version)
        # Cubins run on any driver of their major, so its oldest build serves all older drivers.
        has_older = any(other.major == version.major and other < version for other in self.built)
        return Variant(
            version,
            tuple(filter(toolkit.has, self.targets)),
            version if has_older else Version(version.major, 0),
            min(self.gcc, toolkit.gcc or self.gcc),
            self.glibc,
            self.oldest_nvcc.get(version),
        )

    @property
    def variants(self) -> tuple[Variant, ...]:
        return tuple(map(self.variant, self.built))

    def builds_of(self, package: Package) -> tuple[Build, ...]:
        return tuple(variant.build_of(package) for variant in self.narrowed_to(package).variants)

    def driver_for(self, cuda: Version) -> str:
        """The first driver release that supports this CUDA version, in words."""
        toolkit = self.toolkits.get(cuda)
        return toolkit.driver if toolkit and toolkit.driver else f"one for CUDA {cuda}"

    def why_not(self, target: Target, version: Version) -> str:
        """Explain a target that a toolkit lacks."""
        having = [each.version for each in self.toolkits.values() if each.has(target)]
        if having and version < having[0]:
            return (
                f"{target} needs CUDA {having[0]} or later, but {version} was asked for. "
                f"Use CUDA {having[0]}, or drop the target."
            )
        if having and (new := self.rules.renamed.get(target.capability)):
            return (
                f"{target.capability} is now called {new}: the last toolkit for {target} is CUDA "
                f"{having[-1]}, but {version} was asked for. Write {new}{target.suffix} instead."
            )
        if having:
            return (
                f"the last toolkit for {target} is CUDA {having[-1]}, but {version} was asked for. "
                f"Use CUDA {having[-1]}, or drop the target."
            )
        capability = target.capability
        if Version(capability.major, capability.minor) in self.toolkits and not target.suffix:
            return (
                f"{capability} is a CUDA version, not a GPU architecture. "
                "List the GPUs' compute capabilities instead."
            )
        return f"no toolkit in the table has {target}. Check its number and its suffix."
