"""The build script of each recipe's two outputs, for every conda builder.

In a package's folder: python -m kernel_build.conda TOOLKIT TARGETS
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from .compile import build_library
from .core.errors import InputError
from .core.versions import Version
from .plan import ARCH_LIST
from .table.digest import DIGEST_FILE, source_digest, source_files
from .table.lists import parse_list
from .table.load import load

NVIDIA_LICENSE = "LICENSE-NVIDIA"


def main(toolkit: str, targets: str) -> None:
    project, prefix, output = Path.cwd(), Path(os.environ["PREFIX"]), os.environ["PKG_NAME"]
    table = load()
    package = table.package(project.name)
    variant = replace(table.variant(Version.parse(toolkit)), targets=parse_list(table, targets))
    _check_version(project)
    digest = source_digest(project, Path(os.environ["RECIPE_DIR"]), package, variant)
    share = prefix / "share" / output
    share.mkdir(parents=True, exist_ok=True)
    (share / DIGEST_FILE).write_text(digest + "\n")

    if output == package.name:
        _install_python(project)
        return
    os.environ[ARCH_LIST] = targets
    build_library(project, package.name, project.parent / "objects", prefix / "lib")
    licence = _cudart_licence()
    for folder in (Path(os.environ["SRC_DIR"]), share):
        shutil.copyfile(licence, folder / NVIDIA_LICENSE)


def _check_version(project: Path) -> None:
    version = os.environ["PKG_VERSION"]
    stated = rf"^version\s*=\s*[\"']{re.escape(version)}[\"']"
    if not re.search(stated, (project / "pyproject.toml").read_text(), re.MULTILINE):
        raise InputError(
            f"the recipe's version is {version}, and kernels/{project.name}/pyproject.toml has "
            "another. Give both the same."
        )


def _install_python(project: Path) -> None:
    """From a copy without setup.py, which compiles, or what a developer's own build left."""
    with tempfile.TemporaryDirectory() as clean:
        for path in source_files(project):
            if path.parts[0] not in ("setup.py", "MANIFEST.in"):
                (clean / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(project / path, clean / path)
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", clean]
        subprocess.run(pip, check=True)


def _cudart_licence() -> Path:
    """cudart is linked in, so its licence ships. Its package keeps that in the package cache."""
    for prefix in ("PREFIX", "BUILD_PREFIX"):
        for record in Path(os.environ[prefix], "conda-meta").glob("cuda-cudart-static*.json"):
            unpacked = Path(json.loads(record.read_text()).get("extracted_package_dir", ""))
            for licence in unpacked.glob("info/licenses/LICENSE*"):
                return licence
    raise InputError("cuda-cudart-static's licence was not found. Clean conda's package cache.")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except InputError as error:
        sys.exit(f"error: {error}")
