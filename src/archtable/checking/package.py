"""One installed package's files, by conda's record or pip's."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from ..audit.survey import Audited, read_file
from ..doctor.dynamic import SharedObject
from ..doctor.import_path import import_path, own_sites
from ..doctor.installed import LIBRARY
from ..embedded.core.errors import InputError, quoted
from ..embedded.core.manifest import SUFFIX, Manifest
from ..embedded.recipe import CHECK_FILE
from ..embedded.table.model import module_name
from .script import IN_A_WHEEL


@dataclass(frozen=True)
class Installed:
    name: str
    prefix: Path
    files: list[Path]
    hidden: tuple[str, ...] = ()  # modules that it must do without

    @classmethod
    def find(cls, prefix: Path, name: str) -> Installed:
        # pip leaves conda's record behind when it replaces a package, but not conda's files.
        files = list(_by_conda(prefix, name))
        if not files or not all(map(Path.exists, files)):
            files = list(_by_pip(prefix, name)) or files
        if not files:
            raise InputError(
                f"{quoted(name)} is not installed in {prefix}. Activate its environment, or name "
                "that with --prefix."
            )
        return cls(name, prefix, files)

    @property
    def script(self) -> Path | None:
        by_conda = self.prefix / "share" / self.name / CHECK_FILE
        return next((f for f in self.files if f == by_conda or f.name == IN_A_WHEEL), None)

    @property
    def manifest(self) -> Manifest | None:
        """A kernel package has one."""
        own = (f for f in self.files if f.name == f"lib{module_name(self.name)}{SUFFIX}")
        return next(map(Manifest.read, own), None)

    @property
    def libraries(self) -> list[Path]:
        return [f for f in self.files if LIBRARY.search(f.name) and not f.is_symlink()]

    @property
    def programs(self) -> list[Path]:
        return [f for f in self.files if f.parent == self.prefix / "bin"]

    def linked_to(self) -> set[str]:
        needed = set()
        for path in self.libraries:
            with suppress(InputError, OSError):  # loading it will say what is wrong
                needed |= set(SharedObject(path).needed)
        return needed

    def gpu_code(self) -> list[Audited]:
        found = []
        for path in (*self.libraries, *self.programs):
            with suppress(InputError, OSError):  # a script
                found.append(read_file(path, str(path)))
        return [each for each in found if each.library.loadable()]

    def package_of(self, library: Path) -> list[str]:
        """The top-level one that holds it, if any."""
        sites = (s for s in own_sites(self.prefix) if library.resolve().is_relative_to(s))
        folders = (library.resolve().relative_to(site).parts[:-1] for site in sites)
        return [name for parts in folders for name in parts[:1] if name.isidentifier()]


def _by_conda(prefix: Path, name: str) -> Iterator[Path]:
    for record in prefix.glob("conda-meta/*.json"):
        if record.name.rsplit("-", 2)[0] == name:
            files = json.loads(record.read_bytes()).get("files", [])
            yield from (prefix / file for file in files if not file.endswith(".pyc"))
    # A kernel package's library is a conda package of its own.
    yield from prefix.glob(f"lib/lib{module_name(name)}{SUFFIX}")


def _by_pip(prefix: Path, name: str) -> Iterator[Path]:
    folders = [str(entry.path) for entry in import_path(prefix)]
    for found in list(distributions(name=name, path=folders))[:1]:
        yield from (Path(str(found.locate_file(file))).resolve() for file in found.files or [])
