"""Reads package.yaml: what a maintainer decides about a package, but for its needs of a GPU."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .addresses import refuse_secrets, storable
from .embedded import sources
from .embedded.core.errors import InputError
from .embedded.recipe import FETCHED_FOLDER, Recipe
from .embedded.table import document
from .embedded.table.document import Node
from .embedded.table.values import Fields, entries, matching, optional, switch

FORMAT = "1"

# The builders render a recipe again after they have parsed it, so no escape lasts. What would
# start Jinja, a selector or a comment is therefore refused, or made inert where it is prose.
_PLAIN = r"""[^\x00-\x1f\x7f"'`#{}\[\]\\$]"""
_PIP_LIMIT = r"([=!]= *\d+(\.\d+)*(\.\*)?|[<>]=? *\d+(\.\d+)*)"
PATTERNS = {
    "version": (r"[0-9][\w.!]{0,60}", "a version without hyphens, such as 1.2 or 1.2rc1"),
    "sha256": (r"[0-9a-fA-F]{64}", "64 hexadecimal digits, as sha256sum prints"),
    "url": (r"(https?|ftp|file)://\S+", "an address that starts with https://"),
    "repository": (r"(https?|ssh|git|file)://\S+", "an address such as https://HOST/PATH"),
    "ref": (r"\w[\w./+-]*", "a tag, a branch or a commit"),
    "commit": (r"[0-9a-f]{40}|[0-9a-f]{64}", "a whole hash, as `git rev-parse` prints it"),
    "name": (r"[A-Za-z0-9][\w.-]*", "a name, such as flash-attn"),
    "subfolder": (
        rf"(?!/|(.*/)?\.\.(/|$))((?!: ){_PLAIN})+",
        "a folder inside the source, without quotes, brackets, # or $",
    ),
    "path": (f"{_PLAIN}+", "a path without quotes, brackets, # or $"),
    "spec": (r"\w[\w.*+!<>=~,| -]*(; *linux-\w+)?", "a conda spec, such as numpy >=2"),
    "pip": (
        rf"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?( *{_PIP_LIMIT}( *, *{_PIP_LIMIT})*)?",
        "a name on pip's index with any limits, such as numpy>=2",
    ),
    "module": (r"[A-Za-z_]\w*(\.\w+)*", "a module, as `import` takes it"),
    "entry_point": (r"[\w.-]+ *= *[\w.]+:[\w.]+", "command = module:function"),
    "variable": (r"[A-Za-z_]\w*", "a variable's name: letters, digits and underscores"),
    "setting": (rf"((?!: ){_PLAIN}|\$[A-Za-z_])*", 'text without quotes, brackets, # or ": "'),
}
checked = {kind: matching(*rule) for kind, rule in PATTERNS.items()}

_KEYS = ["summary", "home", "license", "license_files", "patches", "requirements", "build"]
_KEYS += ["imports", "entry_points", "overrules"]
_UPSTREAM_KEYS = ["version", "source"]
# The keys that each kind of source must and may have, besides its own and `subdirectory`.
_SOURCE_KEYS = {
    "index": (["sha256"], []),
    "url": (["sha256"], []),
    "git": (["commit"], ["ref", "submodules"]),
    "path": ([], ["sha256"]),
}


@dataclass(frozen=True)
class Source:
    index: str | None = None  # its name there
    git: str | None = None
    url: str | None = None
    path: str | None = None  # from the recipe's folder
    sha256: str | None = None  # a folder has none
    ref: str | None = None  # for `update` to follow
    commit: str | None = None
    submodules: Sequence[str] | None = None  # None is all of them
    subdirectory: str | None = None

    def __str__(self) -> str:
        if address := self.git or self.url:
            return storable(address) + (f" at {self.commit[:12]}" if self.commit else "")
        return self.path or f"{self.index} on pip's index"

    def kept_at(self, recipe: Recipe, version: str) -> Path | None:
        """Named after all that decides its contents. A folder is read where it is."""
        if not (pin := self.commit or self.sha256):
            return None
        chosen = ["*"] if self.submodules is None else sorted(self.submodules)
        key = sources.digest([pin, *chosen])[:16]
        return recipe.root / FETCHED_FOLDER / f"{recipe.name}-{version}-{key}.tar.gz"


@dataclass(frozen=True)
class Description:
    version: str
    source: Source | None = None  # a kernel package's is its folder under kernels/
    summary: str | None = None
    home: str | None = None
    license: str | None = None
    license_files: Sequence[str] = ()
    patches: Sequence[str] = ()
    build: Sequence[str] = ()
    host: Sequence[str] = ()
    headers_only: Sequence[str] = ()
    run: Sequence[str] = ()
    pip: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    options: Sequence[str] = ()
    force: bool = False
    compiles_at_run_time: bool = False
    imports: Sequence[str] = ()
    entry_points: Sequence[str] = ()
    overrules: Sequence[str] = ()


def describe(recipe: Recipe, text: str | None = None) -> Description:
    """`text` stands in for the file's."""
    path = recipe.description_file
    root = document.parse(text or document.read_text(path), str(path))
    document.check_format(root, FORMAT)
    is_upstream = recipe.package.is_upstream
    top = root.fields(["format", *_UPSTREAM_KEYS * is_upstream], [*_KEYS, *_UPSTREAM_KEYS])
    needs = _section(top, "requirements", ["build", "host", "headers_only", "run", "pip"])
    switches = _section(top, "build", ["env", "options", "force", "compiles_at_run_time"])
    if not is_upstream:
        _refuse_for_kernels(recipe, {**top, **needs, **switches})

    def existing(text: str) -> str:
        if not (recipe.folder / checked["path"](text)).is_file():
            raise InputError(f"{recipe.folder / text} is not a file. Name it from {recipe.folder}.")
        return text

    return Description(
        version=top["version"].value(checked["version"])
        if is_upstream
        else _kernel_version(recipe),
        source=_source(top["source"]) if is_upstream else None,
        summary=optional(top, "summary", str),
        home=optional(top, "home", _public("url")),
        license=optional(top, "license", str),
        license_files=_listed(top, "license_files", checked["path"]),
        patches=_listed(top, "patches", existing),
        build=_listed(needs, "build", checked["spec"]),
        host=_listed(needs, "host", checked["spec"]),
        headers_only=_listed(needs, "headers_only", checked["spec"]),
        run=_listed(needs, "run", checked["spec"]),
        pip=_listed(needs, "pip", checked["pip"]),
        env={
            name: node.value(checked["setting"])
            for name, node in entries(switches, "env", checked["variable"]).items()
        },
        options=_listed(switches, "options", checked["setting"]),
        force=bool(optional(switches, "force", switch)),
        compiles_at_run_time=bool(optional(switches, "compiles_at_run_time", switch)),
        imports=_listed(top, "imports", checked["module"]),
        entry_points=_listed(top, "entry_points", checked["entry_point"]),
        overrules=_listed(top, "overrules", checked["name"]),
    )


def compiles_at_run_time(recipe: Recipe) -> bool:
    # Most descriptions need no parsing for this.
    is_named = "compiles_at_run_time" in sources.text_of(recipe.description_file)
    return is_named and describe(recipe).compiles_at_run_time


def fits(kind: str, text: str) -> bool:
    return bool(re.fullmatch(PATTERNS[kind][0], text, re.ASCII))


def split_spec(line: str) -> tuple[str, str, str]:
    """A requirement's name, its limits, and the one platform that it is for, if any."""
    spec, _, platform = line.partition(";")
    name = re.split(r"[^\w.-]", spec)[0]
    return name, spec.removeprefix(name).strip(), platform.strip()


def _public(kind: str) -> Callable[[str], str]:
    return lambda text: refuse_secrets(checked[kind](text))


def _section(top: Fields, key: str, known: list[str]) -> Fields:
    return top[key].fields([], known) if key in top else {}


def _listed(fields: Fields, key: str, parse: Callable[[str], str]) -> list[str]:
    return fields[key].values(parse) if key in fields else []


def _refuse_for_kernels(recipe: Recipe, fields: Fields) -> None:
    reasons = {
        "version": f"its version is in {recipe.kernel_folder / 'pyproject.toml'}",
        "source": f"its source is {recipe.kernel_folder}",
        "pip": f"pip reads its requirements in {recipe.kernel_folder / 'pyproject.toml'}",
        "force": "the table gives each group its targets",
        "options": "a group's `flags` in the table go to nvcc",
        "compiles_at_run_time": "it holds GPU code",
        "overrules": "it has no one else's metadata",
    }
    for key, reason in reasons.items():
        if key in fields:
            raise fields[key].error(f"{recipe.name} has `groups`, so {reason}. Remove `{key}`.")


def _kernel_version(recipe: Recipe) -> str:
    if not recipe.version:
        raise InputError(
            f"{recipe.kernel_folder / 'pyproject.toml'} is missing, and {recipe.name} takes its "
            "version from there. Restore it, or take `groups` out of the package's row."
        )
    return recipe.version


def _source(node: Node) -> Source:
    fields = node.fields([], vars(Source()))
    if len(kinds := [kind for kind in _SOURCE_KEYS if kind in fields]) != 1:
        raise node.error(f"a source has one of {', '.join(_SOURCE_KEYS)}. Give exactly one.")
    required, allowed = _SOURCE_KEYS[kinds[0]]
    for key in required:
        if key not in fields:
            raise node.error(f"a source with `{kinds[0]}` needs its `{key}`. Add it.")
    for key in fields.keys() - {*kinds, *required, *allowed, "subdirectory"}:
        raise fields[key].error(f"a source with `{kinds[0]}` has no `{key}`. Remove it.")
    sha256, chosen = optional(fields, "sha256", checked["sha256"]), fields.get("submodules")
    return Source(
        index=optional(fields, "index", checked["name"]),
        git=optional(fields, "git", _public("repository")),
        url=optional(fields, "url", _public("url")),
        path=optional(fields, "path", checked["path"]),
        sha256=sha256 and sha256.lower(),
        ref=optional(fields, "ref", checked["ref"]),
        commit=optional(fields, "commit", checked["commit"]),
        submodules=chosen.values(checked["subfolder"]) if chosen else None,
        subdirectory=optional(fields, "subdirectory", checked["subfolder"]),
    )
