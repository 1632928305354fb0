"""Where a wheel's libraries look for others, once the folders of its build are gone."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..doctor.dynamic import SharedObject
from ..embedded.core.errors import InputError
from .layers import Layer, run_quietly


def libraries_in(tree: Path) -> Iterator[SharedObject]:
    for path in tree.rglob("*.so*"):
        with suppress(InputError, IsADirectoryError):
            yield SharedObject(path)


def settle(tree: Path, tools: Layer, temporary: Sequence[Path]) -> None:
    """`tree` is the unpacked wheel. Anyone could later make a temporary folder of the same name."""
    site = tools.below.torch_folder.parent
    folders = {e.name: tree / e.parent.relative_to(site) for e in site.glob("nvidia/*/lib/*.so.*")}
    libraries, changes = list(libraries_in(tree)), {}
    inherits = _suffices(tools.below.own_libstdcxx, libraries)
    for library in libraries:
        old = list(filter(None, (library.runpath or library.rpath).split(":")))
        new = [each for each in old if not any(map(Path(each).is_relative_to, temporary))]
        is_rpath = bool(library.rpath)
        if not any(name.startswith(("libtorch", "libc10")) for name in library.needed):
            # Nothing has imported PyTorch before it, which would have loaded these.
            needed = (folders[name] for name in library.needed if name in folders)
            new += [f"$ORIGIN/{os.path.relpath(each, library.path.parent)}" for each in needed]
            # A RUNPATH hides Python's own folder. The system's older libstdc++ would then load,
            # and break Python's other modules.
            is_rpath |= inherits and bool(new)
        if (new, is_rpath) != (old, bool(library.rpath)):
            path = ":".join(dict.fromkeys(new))
            changes[library] = ["--force-rpath"] * is_rpath + ["--set-rpath", path]
    if changes:
        tools.add_alone(["patchelf"])
    for library, options in changes.items():
        failure = f"The search path of {library.path.name} cannot be set."
        run_quietly([tools.prefix / "bin/patchelf", *options, library.path], failure)


def _suffices(libstdcxx: Path | None, libraries: Sequence[SharedObject]) -> bool:
    if not libstdcxx:
        return False
    own = SharedObject(libstdcxx)
    needed = {e.name for one in libraries for e in one.needed_versions if e.library == own.soname}
    return needed <= own.defined_versions
