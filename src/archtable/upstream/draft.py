"""Decides all that a new description says, and what it must leave open."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from ..addresses import storable
from ..description import Description, checked, fits, split_spec
from ..embedded.core.errors import InputError
from ..embedded.core.versions import Version
from ..embedded.project import Project
from ..embedded.table.model import Table, module_name
from ..embedded.table.values import package_name
from . import row
from .fetch import Tree, release_in
from .forge import Forge, Unreachable
from .imports import needed_to_import
from .licence import bundled_licence_files, licence_files, spdx_name
from .metadata import Metadata, read_metadata
from .native import read_native
from .requirements import TORCH, Needs
from .setup_script import SetupScript
from .solving import obstacles
from .texts import text_of

# PyTorch's CUDA headers include theirs.
_PYTORCH_HEADERS = ["libcublas-dev", "libcusolver-dev", "libcusparse-dev"]


@dataclass(frozen=True)
class Choices:
    """The maintainer's, which overrule the source's."""

    name: str | None = None
    version: str | None = None
    pytorch: Version | None = None
    needs: Sequence[str] = ()


@dataclass(frozen=True)
class Draft:
    name: str
    description: Description
    row: row.Row
    remarks: list[str]
    doubts: list[str]


class Reading:
    """What a source's files state."""

    def __init__(self, tree: Tree) -> None:
        self.tree, folder = tree, tree.project
        self.script, self.native = SetupScript(folder), read_native(tree.top, folder)
        self.about: Metadata = read_metadata(folder, self.script)
        own = licence_files(tree.top, folder, self.about.licence_patterns)
        self.licence = spdx_name(self.about, own)
        self.licence_files = list(dict.fromkeys([*own, *bundled_licence_files(folder)]))
        # A new year in a copyright line changes no terms.
        self.licence_texts = [re.sub(r"[\d\W]+", "", text_of(each)) for each in self.licence_files]
        self.is_python = (
            (folder / "setup.py").is_file()
            or bool(self.about.build_requires)
            or not self.native.uses_cmake
        )
        uses_torch = TORCH in self.script.imports() or self.native.includes_pytorch
        used = [*self.script.imports(certain=True), *[TORCH] * uses_torch]
        to_build = ["pip", *(self.about.build_requires or ["setuptools"]), *used]
        listed = self.about.listed_requires if self.about.requires is None else self.about.requires
        self.to_build, self.to_run = (to_build, listed or []) if self.is_python else ([], [])

    @property
    def version(self) -> str | None:
        stated = release_in(self.about.version or "") or self.tree.release
        return str(stated) if stated else None

    @property
    def pythons(self) -> SpecifierSet:
        try:
            return SpecifierSet(self.about.requires_python or "")
        except InvalidSpecifier:
            return SpecifierSet()

    def pytorches(self, platforms: Sequence[str]) -> SpecifierSet | None:
        """None unless it is built against PyTorch."""
        if TORCH not in Needs(platforms).add(self.to_build).limits:
            return None
        return Needs(platforms).add([*self.to_build, *self.to_run]).everywhere(TORCH)

    def requirements(
        self, table: Table, python: Version | None, forge: Forge, doubts: list[str]
    ) -> dict[str, list[str]]:
        """By section. All but PyTorch, which the row decides."""
        native = self.native
        host = Needs(table.platforms, doubts).add(self.to_build, python)
        run = Needs(table.platforms, doubts).add(self.to_run, python)
        if has_pytorch := host.limits.pop(TORCH, None) is not None:
            run.limits.pop(TORCH, None)
        # These run on the builder, so they are not for the host environment.
        tools = {"ninja", *["git"] * self.script.runs_git()}
        tools |= {"cmake", "make"} if native.uses_cmake or "cmake" in host.limits else set()
        for tool in tools:
            host.limits.pop(tool, None)
        libraries = sorted(["cuda-cudart-dev", *native.libraries])
        folder, modules = self.tree.project, self.about.modules or []
        imported = {each for name in modules for each in needed_to_import(folder, name)}

        def specs(stated: Needs, modules: Iterable[str]) -> tuple[list[str], dict[str, str]]:
            """What the source declares; and by pip's names, what it only imports."""
            guessed = Needs(table.platforms).add(sorted(modules if self.is_python else []))
            for name in (*stated.limits, TORCH, *tools):
                guessed.limits.pop(name, None)
            known = stated.specs(forge, table.packages)
            names = {split_spec(each)[0] for each in known}
            found = guessed.found_specs(forge, table.packages)
            return known, {name: spec for name, spec in found.items() if spec not in names}

        to_build, also_to_build = specs(host, self.script.imports())
        to_run, also_to_run = specs(run, imported)
        return {
            "build": sorted(tools),
            "host": [*libraries, *to_build, *also_to_build.values()],
            "headers_only": [e for e in _PYTORCH_HEADERS if has_pytorch and e not in libraries],
            "run": [*to_run, *also_to_run.values()],
            "pip": [
                name
                for name, spec in also_to_run.items()
                # pip has some modules under several names, such as cupy and cupy-cuda12x.
                if spec not in table.packages
                and not any(each.startswith(f"{name}-") for each in run.limits)
            ],
        }


def draft(tree: Tree, table: Table, forge: Forge, choices: Choices) -> Draft:
    read = Reading(tree)
    about, native, name = read.about, read.native, _name(read, choices)
    version = checked["version"](choices.version) if choices.version else read.version
    if not version:
        raise InputError(f"{name}'s version is not plainly stated in any file. Give --version.")
    chosen, overrules = _row(read, table, forge, choices)
    if read.version and release_in(version) != release_in(read.version):
        overrules.append("version")
    has_pytorch, doubts = "pytorch" in chosen.lists, _doubts(read, choices)
    own = replace(table, platforms=tuple(map(str, chosen.lists.get("platforms", table.platforms))))
    needs = read.requirements(own, chosen.python, forge, doubts)

    env, options = read.script.build_switches(), list[str]()
    remarks = [f"{key}={value} is set, so that it compiles" for key, value in env.items()]
    remarks += [
        f"it imports {each} without declaring it, so that is added" for each in needs["pip"]
    ]
    reasons = {f"-D{each}=OFF": "it runs on other CPUs" for each in native.host_cpu_options}
    if len(native.cuda_options) == 1:
        reasons = {f"-D{native.cuda_options[0]}=ON": "it builds its CUDA code", **reasons}
    if native.uses_cmake and reasons:
        remarks += [f"{option} is set, so that {reason}" for option, reason in reasons.items()]
        if read.is_python:
            env["CMAKE_ARGS"] = " ".join(["$CMAKE_ARGS", *reasons])
        else:
            options += reasons

    modules = [each for each in about.modules or [] if read.is_python and fits("module", each)]
    # Many also install a stray folder, or an extension that only their own module can load.
    imports = [each for each in modules if each.lower() == module_name(name)] or modules
    files = (str(path.relative_to(tree.top)) for path in read.licence_files)
    description = Description(
        version=version,
        source=tree.source,
        summary=about.summary and " ".join(about.summary.split()),
        home=_home(about.home or ""),
        license=read.licence,
        license_files=[each for each in files if fits("path", each)],
        build=needs["build"],
        host=needs["host"],
        headers_only=needs["headers_only"],
        run=needs["run"],
        pip=needs["pip"],
        env=env,
        options=options,
        imports=[TORCH] * has_pytorch + imports,
        entry_points=[each for each in about.scripts or [] if fits("entry_point", each)],
        overrules=overrules,
    )
    return Draft(name, description, chosen, chosen.reasons + remarks, list(dict.fromkeys(doubts)))


def leave_out_unsolvable(plan: Draft, project: Project, forge: Forge) -> None:
    """`project` has the draft's row. Where no toolkit solves, the description is at fault."""
    recipe = project.recipe(plan.name)
    try:
        reasons = dict(obstacles(None, project, recipe, forge, plan.description))
    except Unreachable as error:
        plan.doubts.append(f"{error} Whether its requirements can be installed is not checked.")
        return
    if kept := [e for e in project.table.narrowed_to(recipe.package).built if e not in reasons]:
        plan.remarks.extend(f"CUDA {each}: left out, as {why}" for each, why in reasons.items())
        plan.row.lists |= {"toolkits": kept} if reasons else {}
    else:
        plan.doubts.append(reasons[max(reasons)])


def _row(read: Reading, table: Table, forge: Forge, choices: Choices) -> tuple[row.Row, list[str]]:
    """And what of the source's own limits it overrules."""
    limits = read.pytorches(table.platforms)
    if choices.pytorch:
        if limits is None:
            raise InputError("nothing shows that it is built against PyTorch. Leave --pytorch out.")
        overrules = [TORCH] * (not row.allows(limits, choices.pytorch))
        limits = SpecifierSet(f"=={choices.pytorch}.*")
    else:
        overrules = []
    if limits is not None:
        chosen = row.with_pytorch(table, forge.cuda_pytorches(), read.pythons, limits)
    else:
        chosen = row.without_pytorch(table, read.pythons) if read.is_python else row.Row()
    chosen.lists |= {"needs": choices.needs} if choices.needs else {}
    return chosen, overrules


def _name(read: Reading, choices: Choices) -> str:
    source = read.tree.source
    place = (source.subdirectory or source.git or source.url or source.path or "").rstrip("/")
    file = re.sub(r"(-v?\d.*)?(\.tar.*|\.tgz|\.zip|\.git)?$", "", place.rpartition("/")[2])
    try:
        return package_name(re.sub(r"[ .]", "-", (choices.name or read.about.name or file).lower()))
    except InputError as error:
        raise InputError(f"its name will not do for conda: {error} Give --name.") from None


def _home(url: str) -> str | None:
    try:
        return storable(url) if re.fullmatch(r"https?://\w\S*", url) else None
    except InputError:
        return None


def _doubts(read: Reading, choices: Choices) -> list[str]:
    about, script, native, is_python = read.about, read.script, read.native, read.is_python
    source, switches = read.tree.source, ", ".join(script.other_cuda_switches())
    stated = f" (it states {about.licence[:40]!r})" if about.licence else ""
    doubts = {
        f"setup.py reads {switches}: set it in `build.env`, if the CUDA code needs that": switches,
        f"CMake's {', '.join(native.cuda_options)} are off: turn on what the CUDA code needs": (
            native.uses_cmake and native.cuda_options[1:]
        ),
        "it has no .cu file: if it compiles its kernels later, set `build.compiles_at_run_time`": (
            not native.has_cuda
        ),
        f"it uses {' and '.join(native.features)}: if it cannot do without, add that to the row's "
        "`needs`": native.features and not choices.needs,
        f"its licence has no clear SPDX name{stated}: fill in `license`": not read.licence,
        "it has no licence file: add one to `license_files`": not read.licence_files,
        "its requirements are computed: `build` will say what `run` lacks": (
            is_python and about.requires is None
        ),
        "its name is not plainly stated: if this one is wrong, start again with --name": (
            not choices.name and not about.name
        ),
        "its module's name is unknown: add it to `imports`": is_python and not about.modules,
        "it includes PyTorch's headers: add `libtorch` to `host`": native.includes_pytorch
        and not is_python,
        "setup.py asks for a GPU: on a builder without one, it may fail or skip the CUDA code": (
            script.asks_for_a_gpu() and not script.build_switches()
        ),
        f"it lacks the submodules {', '.join(native.empty_submodules)}: name its repository": (
            native.empty_submodules and not source.git
        ),
    }
    return [text for text, holds in doubts.items() if holds]
