"""The environment that a package is built for, as its own Python describes it."""

from __future__ import annotations

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ..doctor.import_path import interpreter_in
from ..embedded.core.errors import InputError
from ..embedded.core.versions import Version

# Importing PyTorch would take seconds.
_QUESTIONS = """\
import importlib.metadata, importlib.util, json, os, runpy, sys, sysconfig
sys.path.remove("")
found = importlib.util.find_spec("torch")
folder = found and found.origin and os.path.dirname(found.origin)
stated = runpy.run_path(f"{folder}/version.py") if folder else {}
print(json.dumps({
    "abi": sysconfig.get_config_var("SOABI"),
    "paths": sysconfig.get_paths(),
    "sites": [path for path in sys.path if path.endswith("-packages")],
    "is_virtual": sys.prefix != sys.base_prefix,
    "torch": folder and importlib.metadata.version("torch"),
    "folder": folder,
    "cuda": stated.get("cuda"),
    "commit": stated.get("git_version"),
}))
"""


@dataclass(frozen=True)
class Destination:
    prefix: Path
    python: Path
    abi: str
    headers: Path  # Python's
    site: Path  # where pip installs
    sites: list[Path]
    is_the_systems: bool
    torch: str  # its whole version
    torch_commit: str
    torch_folder: Path
    cuda: Version

    @classmethod
    def at(cls, prefix: Path) -> Destination:
        if not (python := interpreter_in(prefix)):
            raise InputError(
                f"{prefix} has no bin/python. Activate an environment, or use --prefix."
            )
        done = subprocess.run([python, "-c", _QUESTIONS], capture_output=True, env=own_variables())
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()[-500:]
            raise InputError(f"{said}\n{python} cannot say what it has. See `archtable doctor`.")
        facts = json.loads(done.stdout.splitlines()[-1])
        if not facts["cuda"]:
            has = f"PyTorch {facts['torch']}, without CUDA" if facts["torch"] else "no PyTorch"
            raise InputError(
                f"{prefix} has {has}. Install a CUDA PyTorch there, or name another environment "
                "with --prefix."
            )
        paths = {name: Path(path) for name, path in facts["paths"].items()}
        is_managed = not facts["is_virtual"] and (paths["stdlib"] / "EXTERNALLY-MANAGED").is_file()
        return cls(
            prefix,
            python,
            facts["abi"],
            paths["include"],
            paths["platlib"],
            list(map(Path, facts["sites"])),
            is_managed,
            facts["torch"],
            facts["commit"] or "",
            Path(facts["folder"]),
            Version.parse(facts["cuda"]),
        )

    @property
    def torch_series(self) -> str:
        return ".".join(self.torch.split(".")[:2])

    @property
    def own_libstdcxx(self) -> Path | None:
        """A Python of conda's has one. Its whole name holds its version."""
        path = self.headers.parents[1] / "lib/libstdc++.so.6"
        return path.resolve() if path.is_file() else None

    def refuse_if_closed(self) -> None:
        """Before anything is compiled."""
        existing = next(each for each in (self.site, *self.site.parents) if each.is_dir())
        if self.is_the_systems or not os.access(existing, os.W_OK):
            raise InputError(
                f"pip may not install into {self.site}. Use a virtualenv, or keep the wheel with "
                "--wheel-dir."
            )


def own_variables() -> dict[str, str]:
    """Without those by which a Python or its pip would see, or write to, another environment."""
    dropped = ("PYTHONPATH", "PYTHONHOME", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON")
    return {name: value for name, value in os.environ.items() if name not in dropped}
