"""Reads archs.yaml, and refuses a wrong one with its line, the cause and the fix."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from ..core.errors import InputError, quoted, suggest
from ..core.rules import Rules
from ..core.targets import Target
from ..core.versions import Capability, Version
from . import document
from .document import Node
from .lists import refuse_clashes
from .model import REBUILDS_PER_TOOLKIT, Feature, GroupSpec, Package, Table, Toolkit

FORMAT = "1"
FILE_NAME = "archs.yaml"
BUNDLED = Path(__file__).parent.parent / FILE_NAME

T = TypeVar("T")


def load(path: Path = BUNDLED) -> Table:
    return parse(document.read_text(path), str(path))


def parse(text: str, file: str) -> Table:
    root = document.parse(text, file)
    # A later format may have other keys, so this comes before any complaint about them.
    if (format_node := root.entries(str).get("format")) and format_node.value(str) != FORMAT:
        raise format_node.error(
            f"the format is {quoted(format_node.text)}, but this archtable reads format {FORMAT}. "
            f"Update archtable, or write `format: {FORMAT}`."
        )
    top = root.fields(
        ["format", "build", "packages", "toolkits"], ["features", "gpus", "jetson", "generations"]
    )
    build = top["build"].fields(["toolkits", "targets", "platforms", "gcc", "glibc"])
    features = {name: _feature(node) for name, node in _entries(top, "features", _label).items()}
    jetson = _entries(top, "jetson", Capability.parse)
    table = Table(
        built=tuple(sorted(_some(build["toolkits"], Version.parse, "toolkit to build"))),
        targets=tuple(sorted(_some(build["targets"], Target.parse, "target to build"))),
        platforms=_some(build["platforms"], _platform, "platform"),
        gcc=build["gcc"].value(_number),
        glibc=build["glibc"].value(Version.parse),
        packages={
            name: _package(name, node, features)
            for name, node in top["packages"].entries(_package_name).items()
        },
        toolkits=_toolkits(top["toolkits"]),
        gpus=_gpus(top),
        generations={
            name: _some(node, Target.parse, "target")
            for name, node in _entries(top, "generations", lambda t: _label(t).lower()).items()
        },
        rules=Rules({gpu: node.value(_version_or_never) for gpu, node in jetson.items()}),
    )
    _check_build(table, build)
    _check_groups(table, top["packages"])
    return table


def _matching(pattern: str, what: str) -> Callable[[str], str]:
    """Names reach YAML, Jinja, shells and C macros, so they are held to plain characters."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise InputError(f"{quoted(text)} is not allowed here. Write {what}.")
        return text

    return check


_package_name = _matching(
    r"[a-z][a-z0-9]{0,30}(-[a-z0-9]{1,30}){0,5}", "lower-case words joined by hyphens"
)
_group_name = _matching(r"[a-z][a-z0-9_]{0,40}", "lower-case letters, digits and underscores")
_label = _matching(r"[A-Za-z0-9][\w .-]{0,60}", "letters, digits, spaces, dots and hyphens")
_platform = _matching(r"linux-[a-z0-9]{1,12}", "a Linux conda platform, such as linux-64")
_driver = _matching(r"\d{3,4}(\.\d{1,3}){0,2}", "a driver release, such as 580.65")
_digits = _matching(r"\d{1,3}", f"a whole number below {REBUILDS_PER_TOOLKIT}")


def _number(text: str) -> int:
    return int(_digits(text))


def _cubin(text: str) -> Target:
    return Target.parse(text).cubin


def _version_or_never(text: str) -> Version | None:
    return None if text.lower() == "never" else Version.parse(text)


def _entries(fields: Mapping[str, Node], key: str, parse: Callable[[str], T]) -> dict[T, Node]:
    return fields[key].entries(parse) if key in fields else {}


def _items(fields: Mapping[str, Node], key: str, parse: Callable[[str], T]) -> dict[T, Node]:
    return fields[key].items(parse) if key in fields else {}


def _optional(fields: Mapping[str, Node], key: str, parse: Callable[[str], T]) -> T | None:
    return fields[key].value(parse) if key in fields else None


def _some(node: Node, parse: Callable[[str], T], what: str) -> tuple[T, ...]:
    if not (items := node.items(parse)):
        raise node.error(f"there is no {what}. List at least one.")
    return tuple(items)


def _feature(node: Node) -> Feature:
    fields = node.fields([], ["from", "only"])
    if len(fields) != 1:
        raise node.error("a feature has either `from` or `only`. Give exactly one.")
    return Feature(
        _optional(fields, "from", Capability.parse), frozenset(_items(fields, "only", _cubin))
    )


def _package(name: str, node: Node, features: Mapping[str, Feature]) -> Package:
    def feature_name(text: str) -> str:
        if text not in features:
            raise InputError(f"{quoted(text)} is not under `features`. {suggest(text, features)}")
        return text

    fields = node.fields(["groups"], ["rebuilds"])
    groups = []
    for group, group_node in fields["groups"].entries(_group_name).items():
        spec = group_node.fields([], ["needs", "tuned_for"])
        needs = tuple(features[need] for need in _items(spec, "needs", feature_name))
        groups.append(GroupSpec(group, needs, tuple(_items(spec, "tuned_for", Capability.parse))))
    if not groups:
        raise fields["groups"].error(f"{name} has no kernel group, so no target. Add a group.")
    rebuilds = _entries(fields, "rebuilds", Version.parse)
    return Package(name, tuple(groups), {v: count.value(_number) for v, count in rebuilds.items()})


def _toolkits(node: Node) -> dict[Version, Toolkit]:
    toolkits = {}
    targets: frozenset[Target] = frozenset()
    for version, row in sorted(node.entries(Version.parse).items(), key=lambda entry: entry[0]):
        fields = row.fields([], ["driver", "ptx", "gcc", "adds", "drops"])
        adds, drops = _items(fields, "adds", _cubin), _items(fields, "drops", _cubin)
        for target, item in drops.items():
            if target not in targets:
                raise item.error(
                    f"CUDA {version} drops {target}, which the toolkit before it lacks. "
                    "Remove it from `drops`."
                )
        targets = targets.union(adds).difference(drops)
        toolkits[version] = Toolkit(
            version,
            targets,
            _optional(fields, "driver", _driver),
            _optional(fields, "ptx", Version.parse),
            _optional(fields, "gcc", _number),
        )
    return toolkits


def _gpus(top: Mapping[str, Node]) -> dict[Capability, tuple[str, ...]]:
    gpus = {}
    owners: dict[str, Capability] = {}
    for capability, node in _entries(top, "gpus", Capability.parse).items():
        gpus[capability] = _some(node, _label, "GPU name")
        for name in gpus[capability]:
            if (owner := owners.setdefault(name.lower(), capability)) != capability:
                raise node.error(f"{name} is also listed under {owner}. Keep one of them.")
    return dict(sorted(gpus.items()))


def _check_build(table: Table, build: Mapping[str, Node]) -> None:
    for version, node in build["toolkits"].items(Version.parse).items():
        if version not in table.toolkits:
            raise node.error(
                f"CUDA {version} has no row under `toolkits`. "
                f"Add one, or use `archtable bump {version} --nvcc PATH`."
            )
    for target, node in build["targets"].items(Target.parse).items():
        if not any(toolkit.has(target) for toolkit in table.toolkits.values()):
            raise node.error(table.why_not(target, table.built[-1]))
    try:
        refuse_clashes(table.targets)
    except InputError as error:
        raise build["targets"].error(str(error)) from None


def _check_groups(table: Table, packages: Node) -> None:
    if not table.packages:
        raise packages.error("there is no package. List at least one.")
    variants = table.variants
    for name, node in packages.entries(str).items():
        group_nodes = node.entries(str)["groups"].entries(str)
        for group in table.packages[name].groups:
            for variant in variants:
                if not group.select(variant.targets).images:
                    raise group_nodes[group.name].error(
                        f"the group {group.name} of {name} has no target with CUDA "
                        f"{variant.toolkit}. Add a target with the features that it needs to "
                        "`build.targets`, or remove the group or the toolkit."
                    )
