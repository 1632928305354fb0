"""Reads archs.yaml, and refuses a wrong one with its line, the cause and the fix."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import TypeVar

from ..core.errors import InputError, quoted, suggest
from ..core.targets import Target
from ..core.versions import Capability, Release, Version
from ..sources import EMBEDDED, refuse_flattened_link
from . import document
from .arch_lists import refuse_clashes
from .document import Node
from .facts import SECTIONS, Facts
from .file_rules import parse_need, parse_pattern
from .model import Feature, FileRule, GroupSpec, Package, Table, Toolkit, module_name
from .values import (
    Fields,
    entries,
    items,
    matching,
    number,
    optional,
    package_name,
    series,
    some,
    switch,
)

FORMAT = "1"
FILE_NAME = "archs.yaml"
BUNDLED = EMBEDDED / FILE_NAME

T = TypeVar("T")

_group_name = matching(r"[a-z][a-z0-9_]{0,40}", "lower-case letters, digits and underscores")
_platform = matching(r"linux-[a-z0-9]{1,12}", "a Linux conda platform, such as linux-64")
_flag = matching(r"[ -~]{1,200}", "one nvcc argument, such as --use_fast_math")
_page = matching(r"(\w[\w .-]*/)*\w[\w .-]*\.md", "a path to a .md file below the table's folder")


def load(path: Path = BUNDLED) -> Table:
    return parse(read(path), str(path))


def read(path: Path) -> str:
    refuse_flattened_link(path)
    try:
        return document.read_text(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Name the table with --table.") from None


def parse(text: str, file: str) -> Table:
    top = _sections(text, file)
    facts = Facts(_bundled_sections(), top)
    build = top["build"].fields(["toolkits", "targets", "platforms", "gcc", "glibc"], ["minimum"])
    features, toolkits = facts.features(), facts.toolkits()
    table = Table(
        built=tuple(sorted(some(build["toolkits"], Version.parse, "toolkit to build"))),
        targets=tuple(sorted(some(build["targets"], Target.parse, "target to build"))),
        platforms=some(build["platforms"], _platform, "platform"),
        gcc=build["gcc"].value(number),
        glibc=build["glibc"].value(Version.parse),
        oldest_nvcc=_oldest_nvcc(build, toolkits),
        packages={
            name: _package(name, node, features)
            for name, node in top["packages"].entries(package_name).items()
        },
        support_page=optional(top, "support_page", _page) or "docs/support.md",
        toolkits=toolkits,
        features=features,
        gpus=facts.gpus(),
        generations=facts.generations(),
        rules=facts.rules(),
        datacenter=facts.datacenter(),
        compat_branches=facts.compat_branches(),
        choosers=facts.choosers(),
        drivers=facts.drivers(),
        pytorch=facts.pytorch(),
        assembler_fault=facts.assembler_fault(),
        concat_from=facts.concat_from(),
    )
    _check_build(table, build)
    for name, node in top["packages"].entries(str).items():
        _check_package(table, table.packages[name], node)
    return table


def _sections(text: str, file: str) -> Fields:
    root = document.parse(text, file)
    document.check_format(root, FORMAT)
    return root.fields(["format", "build", "packages"], ["support_page", *SECTIONS])


@cache
def _bundled_sections() -> Fields:
    return _sections(read(BUNDLED), str(BUNDLED))


def _oldest_nvcc(build: Fields, toolkits: Mapping[Version, Toolkit]) -> dict[Version, Release]:
    def nvcc(text: str) -> Release:
        release = Release.parse(text)
        if release.toolkit not in toolkits:
            raise InputError(f"CUDA {release.toolkit} has no row under `toolkits`. Add one.")
        return toolkits[release.toolkit].nvcc_of(release)

    return {release.toolkit: release for release in sorted(items(build, "minimum", nvcc))}


def _package(name: str, node: Node, features: Mapping[str, Feature]) -> Package:
    own = ["toolkits", "targets", "needs", "files", "platforms", "python", "pytorch"]
    fields = node.fields([], ["groups", "rebuilds", "support_note", "on_request", *own])

    def listed(key: str, parse: Callable[[str], T]) -> tuple[T, ...]:
        return some(fields[key], parse, f"item under `{key}`") if key in fields else ()

    for key in ("python", "pytorch"):
        if key in fields and "groups" in fields:
            raise fields[key].error(
                f"{name} has kernel groups, so one binary serves every Python and PyTorch. "
                f"Remove `{key}`."
            )
    if "files" in fields and "groups" in fields:
        raise fields["files"].error(f"{name} has kernel groups. Give those the `needs` instead.")
    if "pytorch" in fields and "python" not in fields:
        raise fields["pytorch"].error(f"{name} names a PyTorch but no Python. Add `python`.")
    rebuilds = entries(fields, "rebuilds", Version.parse)
    return Package(
        name,
        _groups(name, fields["groups"], features) if "groups" in fields else (),
        rebuilds={version: count.value(number) for version, count in rebuilds.items()},
        toolkits=tuple(sorted(listed("toolkits", Version.parse))),
        targets=tuple(sorted(listed("targets", Target.parse))),
        platforms=listed("platforms", _platform),
        needs=_needs(fields, features),
        files=tuple(
            _file_rule(pattern, rule, features)
            for pattern, rule in entries(fields, "files", parse_pattern).items()
        ),
        pythons=tuple(sorted(listed("python", series))),
        pytorches=tuple(sorted(listed("pytorch", series))),
        support_note=optional(fields, "support_note", str.strip),
        on_request=bool(optional(fields, "on_request", switch)),
    )


def _groups(name: str, parent: Node, features: Mapping[str, Feature]) -> tuple[GroupSpec, ...]:
    nodes = parent.entries(_group_name)
    groups = tuple(_group(group, node, features) for group, node in nodes.items())
    if not groups:
        raise parent.error(f"{name} has no kernel group, so no target. Add a group.")
    alternatives = [group.name for group in groups if not group.adds_to]
    for group in groups:
        if group.adds_to and group.adds_to not in alternatives:
            raise nodes[group.name].error(
                f"{group.name} adds to {group.adds_to}, but {name} has no such group that stands "
                "alone. Name a group without `adds_to`."
            )
    return groups


def _needs(fields: Fields, features: Mapping[str, Feature]) -> tuple[Feature, ...]:
    def feature_name(text: str) -> str:
        if text not in features:
            raise InputError(f"{quoted(text)} is not under `features`. {suggest(text, features)}")
        return text

    return tuple(features[need] for need in items(fields, "needs", feature_name))


def _file_rule(pattern: str, node: Node, features: Mapping[str, Feature]) -> FileRule:
    needs = node.fields(["needs"])["needs"]
    return FileRule(pattern, some(needs, lambda text: parse_need(text, features), "need"))


def _group(name: str, node: Node, features: Mapping[str, Feature]) -> GroupSpec:
    fields = node.fields([], ["needs", "tuned_for", "adds_to", "first_toolkit", "flags"])
    return GroupSpec(
        name,
        needs=_needs(fields, features),
        tuned_for=tuple(items(fields, "tuned_for", Capability.parse)),
        adds_to=optional(fields, "adds_to", _group_name),
        first_toolkit=optional(fields, "first_toolkit", Version.parse),
        flags=tuple(fields["flags"].values(_flag)) if "flags" in fields else (),
    )


def _check_build(table: Table, build: Fields) -> None:
    """`build` is the table's, or a package's own row."""
    for version, node in items(build, "toolkits", Version.parse).items():
        if version not in table.toolkits:
            raise node.error(
                f"CUDA {version} has no row under `toolkits`. "
                f"Add one, or use `archtable bump {version} --nvcc PATH`."
            )
    targets = items(build, "targets", Target.parse)
    for target, node in targets.items():
        if not any(toolkit.has(target) for toolkit in table.toolkits.values()):
            raise node.error(table.why_not(target, table.built[-1]))
    try:
        refuse_clashes(targets)
    except InputError as error:
        raise build["targets"].error(str(error)) from None


def _check_package(table: Table, package: Package, node: Node) -> None:
    name, fields = package.name, node.entries(str)
    first = next(each for each in table.packages if module_name(each) == module_name(name))
    if first != name:
        raise node.error(f"{name} and {first} would share their variant keys. Rename one.")
    _check_build(table, fields)
    narrowed = table.narrowed_to(package)
    if not narrowed.built:
        reasons = dict.fromkeys(table.why_not_built(package, each) for each in table.built)
        raise node.error(
            f"{name} is built with none of `build.toolkits`: {'; '.join(reasons)}. "
            "Give it another toolkit or target, or remove its row."
        )
    if package.groups:
        _check_groups(narrowed, package, fields["groups"])


def _check_groups(table: Table, package: Package, node: Node) -> None:
    for variant in table.variants:
        for group in package.groups_for(variant.toolkit):
            if not group.select(variant.targets).images:
                raise node.entries(str)[group.name].error(
                    f"the group {group.name} of {package.name} has no target with CUDA "
                    f"{variant.toolkit}. Add a target with the features that it needs to "
                    "`build.targets`, give the group a later `first_toolkit`, "
                    "or remove the group or the toolkit."
                )
        if not variant.build_of(package).groups:
            raise node.error(
                f"{package.name} needs CUDA {package.first_toolkit} or later, so it has no target "
                f"with {variant.toolkit}. Remove that toolkit, or add a group that it can build."
            )
