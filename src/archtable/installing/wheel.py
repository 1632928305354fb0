"""Builds one package's wheel for a destination, audits it, and keeps it for the next time."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from string import Template

from ..audit import wrapped
from ..audit.survey import audit
from ..building import fixed_ptxas
from ..building.logged import run_logged
from ..building.toolbox import tail
from ..description import Description, describe, split_spec
from ..embedded import assembler, sources
from ..embedded.backend.plan import ARCH_LIST
from ..embedded.core.errors import BuildFailed, InputError
from ..embedded.core.targets import Target, spell
from ..embedded.core.versions import Version
from ..embedded.graph import Graph
from ..embedded.recipe import Recipe
from ..embedded.table.load import FILE_NAME
from ..embedded.table.model import Variant
from ..embedded.table.nvcc import ask
from ..files import locked
from ..upstream.draft import Reading
from ..upstream.fetch import Tree, held
from ..upstream.patches import apply_all
from ..upstream.requirements import TORCH
from ..version import VERSION
from . import toolkit
from .destination import Destination, own_variables
from .labels import relabel
from .layers import Layer, pip_for, run_quietly
from .search_paths import settle

_CHANGE_THE_CODE = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "NVCC_CCBIN")
# Of a GPU that got only part of the code, for one.
_REMARK = re.compile(r"(?m)^(?:archtable wrap: (?!CUDA \S+ builds)| *\S+: (?=a kernel group))(.*)")
_KERNEL_BUILD = ["setuptools>=77", "pyyaml", "tomli"]


def description_of(recipe: Recipe) -> Description:
    if recipe.is_described:
        return describe(recipe)
    if recipe.version:
        return Description(recipe.version)
    raise InputError(
        f"{recipe.name} has no {recipe.description_file.name}, and only conda can "
        "follow a recipe that is written by hand. Use `archtable build`."
    )


@dataclass(frozen=True)
class Workshop:
    """What the wheels of one command share."""

    graph: Graph
    place: Destination
    nvcc: Path
    cuda: Version
    cache: Path
    scratch: Path
    say: Callable[[str], None]
    on_step: Callable[[str], None]


@dataclass(frozen=True)
class WheelJob:
    shop: Workshop
    recipe: Recipe
    targets: tuple[Target, ...]
    against: Mapping[str, Path]  # the wheels of the recipes that it is built against

    @cached_property
    def about(self) -> Description:
        return description_of(self.recipe)

    @property
    def variant(self) -> Variant:
        return replace(self.shop.graph.project.table.variant(self.shop.cuda), targets=self.targets)

    @cached_property
    def digest(self) -> str:
        """Of the sources. The same on every machine."""
        return self.shop.graph.digest(self.recipe, self.variant)

    @cached_property
    def folder(self) -> Path:
        shop, place = self.shop, self.shop.place
        facts = [VERSION, self.digest, place.abi, place.torch, place.torch_commit, str(place.cuda)]
        facts += [ask(shop.nvcc, "--version"), str(os.confstr("CS_GNU_LIBC_VERSION"))]
        facts += [place.own_libstdcxx.name if place.own_libstdcxx else ""]
        facts += [
            str(self.recipe.package.build_number(shop.cuda)),
            *map(str, self.against.values()),
        ]
        names = (*_CHANGE_THE_CODE, "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", assembler.VARIABLE)
        facts += [os.environ.get(name, "") for name in names]
        facts += self._settings().values()
        return shop.cache / "wheels" / f"{self.recipe.name}-{sources.digest(facts)[:16]}"

    def wheel(self) -> tuple[Path, bool]:
        """And whether it had to be built."""
        with locked(self.folder / "lock"):
            if kept := next(self.folder.glob("*.whl"), None):
                return kept, False
            with tempfile.TemporaryDirectory(prefix="archtable-build-") as temporary:
                made = self._build(Path(temporary))
                shutil.move(made, pending := self.folder / "pending")
                return pending.replace(self.folder / made.name), True

    def _build(self, scratch: Path) -> Path:
        shop, log = self.shop, self.folder / "build.log"
        if not (shop.place.headers / "Python.h").is_file() and self.recipe.package.is_upstream:
            raise InputError(f"{shop.place.headers} lacks Python.h. Install Python's -dev package.")
        shop.on_step("fetching")
        project, needs = self._source(scratch / "source")
        shop.on_step("installing what the build needs")
        layer = Layer.on(shop.place, scratch / "tools")
        layer.add_alone(list(self.against.values()))
        layer.add([*needs, "ninja", "wheel"])
        pip = [*pip_for(layer.python), "wheel", "-v", "--no-deps", "--no-build-isolation"]
        pip += ["--wheel-dir", str(scratch), *map(self._expanded, self.about.options), str(project)]
        variables = self._variables(layer)
        shop.say(f"compiling for {spell(self.targets)}; the log is {log}")
        if run_logged([*self._wrap(), *pip], variables, log, shop.on_step, cwd=layer.prefix):
            raise BuildFailed(f"{tail(log)}\n\n{self.recipe.name} did not build. See {log}.")
        for remark in dict.fromkeys(_REMARK.findall(log.read_text(errors="replace"))):
            shop.say(remark)
        shop.on_step("auditing")
        (built,) = scratch.glob("*.whl")
        if faults := self._audit(built):
            raise BuildFailed(
                f"{self.recipe.name} fails its audit: {'; '.join(faults)}. See {log}."
            )
        return self._finished(built, layer, scratch)

    def _finished(self, built: Path, tools: Layer, scratch: Path) -> Path:
        def run(*words: str | Path) -> None:
            run_quietly([tools.python, "-m", "wheel", *words], f"{built.name} cannot be repacked.")

        shop, series = self.shop, self.shop.place.torch_series
        run("unpack", built, "--dest", folder := scratch / "finished")
        (tree,) = folder.iterdir()
        settle(tree, tools, temporary=[scratch, shop.scratch])
        undeclared = [*self._neighbours(), *self.about.pip]
        relabel(tree, self.recipe, shop.cuda, series, self.digest, undeclared)
        run("pack", tree, "--dest-dir", folder)
        return next(folder.glob("*.whl"))

    def _source(self, top: Path) -> tuple[Path, list[str]]:
        """A patched copy's project folder, and what pip must install to build that."""
        recipe, about = self.recipe, self.about
        patches = [recipe.folder / each for each in about.patches]
        if not recipe.package.is_upstream:
            project = top / recipe.kernel_folder.relative_to(recipe.root)
            for path in sources.source_files(recipe.kernel_folder):
                (project / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(recipe.kernel_folder / path, project / path)
            shutil.copy(recipe.root / FILE_NAME, top)
            apply_all(patches, top)
            return project, _KERNEL_BUILD
        with held(recipe, about) as tree:
            shutil.copytree(tree.top, top, symlinks=True)
        apply_all(patches, top)
        read = Reading(copy := Tree(top, tree.source))
        if not read.is_python:
            raise InputError(f"{recipe.name} is no Python package. Use `archtable build`.")
        needs = read.to_build + ["cmake"] * ("cmake" in (split_spec(e)[0] for e in about.build))
        ours = ("pip", TORCH, *self.against)
        return copy.project, [n for n in needs if split_spec(n)[0].lower() not in ours]

    def _wrap(self) -> list[str]:
        """A kernel package takes the list as it is."""
        if not self.recipe.package.is_upstream:
            return []
        table = str(self.shop.graph.project.table_file.absolute())
        words = ["--table", table, "wrap", "--archs", spell(self.targets)]
        words += [f"--needs={rule}" for rule in self.recipe.package.files]
        # The build does not inherit PYTHONPATH, by which this tool may have found its modules.
        path = [os.path.abspath(each) for each in sys.path]
        tool = [
            sys.executable,
            "-c",
            f"import sys; sys.path[:] = {path!a}; import archtable.__main__",
        ]
        return [*tool, *words, *["--force"] * self.about.force, "--"]

    def _variables(self, layer: Layer) -> dict[str, str]:
        shop = self.shop
        inherited = {n: v for n, v in own_variables().items() if n not in toolkit.VARIABLES}
        programs = [layer.prefix / "bin", shop.place.python.parent, inherited.get("PATH", "")]
        ptxas = fixed_ptxas.provide(
            shop.graph.project.table, self.variant, shop.cache / "assembler", shop.say
        )
        return {
            "CMAKE_BUILD_PARALLEL_LEVEL": str(len(os.sched_getaffinity(0))),
            **inherited,
            **({assembler.VARIABLE: str(ptxas)} if ptxas else {}),
            "PATH": os.pathsep.join(map(str, programs)),
            "CUDACXX": str(shop.nvcc),
            ARCH_LIST: spell(self.targets),
            "GIT_CEILING_DIRECTORIES": str(layer.prefix.parent),
            "SETUPTOOLS_SCM_PRETEND_VERSION": self.about.version,
            "PYTHONUNBUFFERED": "1",
            **self._settings(),
        }

    def _settings(self) -> dict[str, str]:
        return {name: self._expanded(value) for name, value in self.about.env.items()}

    def _expanded(self, setting: str) -> str:
        """As a recipe's shell would."""
        known = defaultdict(str, os.environ, PREFIX=str(self.shop.place.prefix))
        return Template(setting).substitute(known)

    def _audit(self, wheel: Path) -> list[str]:
        libraries, package = audit(wheel), self.recipe.package
        if not libraries:
            return ["it holds no GPU code"] * (not self.about.compiles_at_run_time)
        if package.is_upstream:
            return wrapped.mismatches(libraries, self.targets, package.files)
        images = self.variant.build_of(package).images
        return [fault for each in libraries for fault in each.mismatches(images)]

    def _neighbours(self) -> list[str]:
        needs = self.shop.graph.needs(self.recipe)
        linked = (self.against[n.recipe.name] for n in needs if "host" in n.sections)
        pins = [re.sub(r"-([^-]+)-.*", r"==\1", wheel.name) for wheel in linked]
        # The source's own metadata may have left one out.
        return pins + [n.recipe.name for n in needs if n.sections & {"host", "run"} == {"run"}]
