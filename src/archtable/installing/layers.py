"""Throwaway environments on top of the destination, and moving one's packages down into it."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.utils import canonicalize_name

from ..embedded.core.errors import BuildFailed, redacted
from ..files import uninterrupted
from .destination import Destination, own_variables


def pip_for(python: Path) -> list[str]:
    """The tool's own, as an environment of uv's has none."""
    return [sys.executable, "-m", "pip", "--python", str(python), "--disable-pip-version-check"]


def run_quietly(command: Sequence[str | Path], failure: str) -> None:
    done = subprocess.run(
        command,
        env=own_variables() | {"PIP_USER": "0"},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode:
        raise BuildFailed(f"{redacted(done.stdout.decode(errors='replace'))[-3000:]}\n{failure}")


@dataclass(frozen=True)
class Layer:
    """It sees all that the destination has, and pip changes nothing of that through it."""

    below: Destination
    prefix: Path

    @classmethod
    def on(cls, below: Destination, prefix: Path) -> Layer:
        command = [str(below.python), "-m", "venv", "--without-pip", str(prefix)]
        run_quietly(command, f"{below.python} cannot make a virtualenv.")
        layer = cls(below, prefix)
        lines = (f"import site; site.addsitedir({str(each)!a})\n" for each in below.sites)
        (layer.site / "below.pth").write_text("".join(lines))
        return layer

    @property
    def python(self) -> Path:
        return self.prefix / "bin/python"

    @property
    def site(self) -> Path:
        return next(self.prefix.glob("lib/python*/site-packages"))

    def add(self, requirements: Collection[str]) -> None:
        """Asking for this very PyTorch keeps it, and all that it pins."""
        torch = f"torch=={self.below.torch}"
        run_quietly(
            [*pip_for(self.python), "install", "--prefer-binary", torch, *requirements],
            f"pip cannot install {', '.join(requirements)} beside {torch}.",
        )

    def add_alone(self, wanted: Collection[Path | str]) -> None:
        """Whatever the destination has of them."""
        if words := list(map(str, wanted)):
            command = [*pip_for(self.python), "install", "--no-deps", "--ignore-installed", *words]
            run_quietly(command, f"pip cannot install {', '.join(words)}.")

    def show_nvidias_libraries(self) -> None:
        """Where a wheel finds them once it is moved down. Last, as pip would write through it."""
        for folder in self.below.site.glob("nvidia/*/lib"):
            if not (link := self.site / folder.relative_to(self.below.site)).exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(folder)

    def packages(self) -> dict[str, Distribution]:
        found = distributions(path=[str(self.site)])
        return {canonicalize_name(each.metadata["Name"]): each for each in found}

    def move_down(self, wheels: dict[str, Path]) -> None:
        """All or nothing. `wheels` has the files of those that are on no index."""
        new, site = self.packages(), self.below.site
        paths = {site / file for each in new.values() for file in each.files or []}
        for name in new:
            for old in distributions(name=name, path=[str(site)]):
                paths |= {site / file for file in old.files or []}
        wanted = [str(wheels.get(name) or f"{name}=={each.version}") for name, each in new.items()]
        command = [*pip_for(self.below.python), "install", "--no-deps", "--force-reinstall"]
        with _restored_on_failure({Path(os.path.abspath(p)) for p in paths}, self.prefix / "kept"):
            run_quietly([*command, *wanted], "pip failed, and the environment is as it was.")


@contextmanager
def _restored_on_failure(paths: Collection[Path], keep: Path) -> Iterator[None]:
    """pip takes back only the package that it was working on."""
    keep.mkdir()
    held = {path: keep / str(n) for n, path in enumerate(paths) if path.is_file()}
    for path, copy in held.items():
        shutil.copy2(path, copy, follow_symlinks=False)
    new_folders = {folder for path in paths for folder in path.parents if not folder.exists()}
    try:
        yield
    except BaseException:
        with uninterrupted():
            for folder in new_folders:
                shutil.rmtree(folder, ignore_errors=True)
            for path in filter(Path.is_file, paths):
                path.unlink()
            for path, copy in held.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(copy, path)
        raise
