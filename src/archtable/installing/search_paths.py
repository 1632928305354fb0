"""Where a wheel's libraries look for NVIDIA's, once the folders of its build are gone."""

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
    changes = {}
    for library in libraries_in(tree):
        old = list(filter(None, (library.runpath or library.rpath).split(":")))
        new = [each for each in old if not any(map(Path(each).is_relative_to, temporary))]
        if not any(name.startswith(("libtorch", "libc10")) for name in library.needed):
            # Nothing has imported PyTorch before it, which would have loaded these.
            needed = (folders[name] for name in library.needed if name in folders)
            new += [f"$ORIGIN/{os.path.relpath(each, library.path.parent)}" for each in needed]
        if new != old:
            changes[library] = ":".join(dict.fromkeys(new))
    if changes:
        tools.add_alone(["patchelf"])
    for library, path in changes.items():
        options = ["--force-rpath"] * bool(library.rpath) + ["--set-rpath", path]
        failure = f"The search path of {library.path.name} cannot be set."
        run_quietly([tools.prefix / "bin/patchelf", *options, library.path], failure)
