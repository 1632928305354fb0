"""Tool environments inside the checkout. Standard library only: this runs before any exists."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from archtable.core.errors import InputError
from archtable.files import locked

ROOT = Path(__file__).resolve().parents[2]
TOOLS = (ROOT / ".tools").resolve()
CHANNEL = "conda-forge"

_BASE = ["python=3.12", "pip", "pyyaml", "zstandard", "py-rattler>=0.22"]
SPECS = {
    "build": _BASE,
    "test": [
        *_BASE,
        *("pytest", "hypothesis", "ruff=0.16", "mypy", "types-pyyaml", "types-setuptools"),
        *(
            "pytorch=*=cpu_generic*",
            "numpy",
            "matplotlib-base",
            "setuptools>=77",
            "ninja",
            "ccache",
        ),
    ],
    "clients": ["python=3.12", "conda>=25", "micromamba>=2"],
    "mambabuild": ["python=3.12", "boa=0.17", "conda-build"],
    "conda-build": ["python=3.12", "conda-build>=25"],
    "rattler-build": ["rattler-build"],
    "wheels": ["python=3.12", "auditwheel>=6", "patchelf", "wheel>=0.40"],
    "lint": ["actionlint", "conda-smithy>=3.50"],
}

_SETTINGS = """\
channels: [conda-forge]
register_envs: false
notify_outdated_conda: false
conda_build:
  pkg_format: 2
  zstd_compression_level: 12
"""


def isolated(prefix: Path | None = None) -> dict[str, str]:
    """Environment variables under which no conda tool writes outside .tools."""
    home = TOOLS / "home"
    home.mkdir(parents=True, exist_ok=True)
    settings = TOOLS / "condarc.yaml"
    if not settings.is_file() or settings.read_text() != _SETTINGS:
        settings.write_text(_SETTINGS)
    # The user's mirrors, proxies and credentials still apply.
    for name in (".condarc", ".netrc", ".config/pip/pip.conf"):
        if (Path.home() / name).is_file() and not os.path.lexists(home / name):
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).symlink_to(Path.home() / name)
    kept = ("CONDA_OVERRIDE_", "CONDA_SSL_", "MAMBA_SSL_", "CONDA_CHANNEL_ALIAS")
    dropped = ("CONDA", "MAMBA", "_CONDA", "XDG_", "PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")
    variables = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(kept) or not name.startswith(dropped)
    }
    variables |= {
        "HOME": str(home),
        "CONDARC": str(settings),
        "CONDA_PKGS_DIRS": str(TOOLS / "pkgs"),
        "MAMBA_ROOT_PREFIX": str(TOOLS / "mamba"),
    }
    variables.setdefault("CCACHE_DIR", str(TOOLS / "ccache"))
    if prefix:
        variables["PATH"] = f"{prefix / 'bin'}{os.pathsep}{variables.get('PATH', os.defpath)}"
    return variables


def ensure(name: str, specs: Sequence[str] | None = None) -> Path:
    """The environment's prefix. It is made again if it is unfinished, moved or out of date."""
    specs = specs or SPECS[name]
    prefix = TOOLS / "envs" / name
    stamp, wanted = prefix / ".specs", "\n".join([str(prefix), *specs])
    with locked(TOOLS / "envs" / f"{name}.lock"):
        if not stamp.is_file() or stamp.read_text() != wanted:
            print(f"Setting up the {name} environment in .tools (first use only)", flush=True)
            shutil.rmtree(prefix, ignore_errors=True)
            log = TOOLS / "envs" / f"{name}.log"
            with log.open("w") as output:
                for command in _create_commands(prefix, specs):
                    if subprocess.call(command, env=isolated(), stdout=output, stderr=output):
                        raise InputError(
                            f"{tail(log)}\nThe {name} environment could not be made. Check that "
                            f"{CHANNEL} can be reached, and run this again. The log is {log}."
                        )
            stamp.write_text(wanted)
    return prefix


def tail(log: Path, lines: int = 40) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-lines:])


def _create_commands(prefix: Path, specs: Sequence[str]) -> list[list[str]]:
    for client in ("micromamba", "mamba", "conda"):
        if found := shutil.which(client):
            only_forge = ["--override-channels", "--channel", CHANNEL]
            return [[found, "create", "--yes", "--prefix", str(prefix), *only_forge, *specs]]
    site = TOOLS / f"rattler-{sys.implementation.cache_tag}"
    pip = [sys.executable, "-m", "pip", "install", "--upgrade", "--target", str(site), "py-rattler"]
    create = [sys.executable, str(Path(__file__).with_name("rattler_create.py"))]
    create += [str(site), str(TOOLS / "rattler-cache"), CHANNEL, str(prefix), *specs]
    return [create] if (site / "rattler").is_dir() else [pip, create]
