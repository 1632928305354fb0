"""Repacks a recipe's two conda outputs as one wheel, for those whose PyTorch came from pip."""

import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from archtable import archives
from archtable.core.errors import InputError
from archtable.core.versions import Version
from archtable.files import replace_all
from archtable.table.digest import DIGEST_FILE

from .environments import ensure, isolated

_INSTALL_RECORDS = {"RECORD", "INSTALLER", "REQUESTED", "direct_url.json"}


def make_wheel(name: str, toolkit: Version, outputs: Sequence[Path], folder: Path) -> Path:
    if not outputs:
        raise InputError(f"the sources of {name} changed during the build. Run this again.")
    module, local = name.replace("-", "_"), f"cu{toolkit.major}{toolkit.minor}"
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        tree = scratch / "tree"
        for output in outputs:
            _unpack(output, module, tree)
        _describe(tree, module, local)
        # conda's search path means nothing in site-packages; PyTorch is loaded by then.
        _run("patchelf", "--remove-rpath", tree / module / f"lib{module}.so")
        _run("wheel", "pack", tree, "--dest-dir", scratch)
        # This finds the oldest manylinux that the library's symbols allow, and tags it so.
        leave_torch = ["--exclude", "libtorch*.so", "--exclude", "libc10*.so"]
        _run("auditwheel", "repair", *leave_torch, "-w", scratch / "out", *scratch.glob("*.whl"))
        (wheel,) = (scratch / "out").glob("*.whl")
        replace_all({folder / wheel.name: wheel.read_bytes()})
    for older in folder.glob(f"{module}-*+{local}-*{platform.machine()}.whl"):
        if older.name != wheel.name:
            older.unlink()
    return folder / wheel.name


def _unpack(output: Path, module: str, tree: Path) -> None:
    with archives.members(output) as members:
        for name, content in members:
            if name.parts[0] == "site-packages" and name.name not in _INSTALL_RECORDS:
                place = PurePosixPath(*name.parts[1:])
            elif name.parts[0] in ("lib", "share") and name.name != DIGEST_FILE:
                place = PurePosixPath(module, name.name)
            else:
                continue
            (tree / place).parent.mkdir(parents=True, exist_ok=True)
            with (tree / place).open("wb") as file:
                shutil.copyfileobj(content, file)


def _describe(tree: Path, module: str, local: str) -> None:
    (info,) = tree.glob("*.dist-info")
    version = f"{info.stem.rpartition('-')[2]}+{local}"
    info = info.rename(tree / f"{module}-{version}.dist-info")
    metadata = (info / "METADATA").read_text()
    (info / "METADATA").write_text(re.sub(r"(?m)^Version: .*", f"Version: {version}", metadata))
    (info / "WHEEL").write_text(
        "Wheel-Version: 1.0\nGenerator: archtable\nRoot-Is-Purelib: false\n"
        f"Tag: py3-none-linux_{platform.machine()}\n"
    )


def _run(program: str, *arguments: str | Path) -> None:
    prefix = ensure("wheels")
    done = subprocess.run(
        [prefix / "bin" / program, *arguments], env=isolated(prefix), capture_output=True, text=True
    )
    if done.returncode:
        raise InputError(f"{done.stderr}\n{program} failed, so no wheel was written.")
