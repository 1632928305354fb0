"""scripts/test: static checks, then the tests from the fastest to the slowest."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from archtable.cli.common import NO, YES, note, reporting_errors

from .environments import ROOT
from .options import parse_options


def main(options: argparse.Namespace) -> int:
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for title, command in _steps(options):
        print(f"== {title}")
        started = time.monotonic()
        if subprocess.call([sys.executable, *command], cwd=ROOT):
            note(f"FAILED: {title}")
            return NO
        print(f"== {title}: {time.monotonic() - started:.0f} s")
    return YES


def _steps(options: argparse.Namespace) -> Iterator[tuple[str, list[str]]]:
    yield "ruff", ["-m", "ruff", "check"]
    yield "ruff format", ["-m", "ruff", "format", "--check"]
    modules = [str(path.parent) for path in sorted(ROOT.glob("kernels/*/*/__main__.py"))]
    yield "mypy", ["-m", "mypy", "src", "kernels/common/kernel_build", "benchmarks", *modules]
    yield "generated files", ["scripts/generate_variants.py", "--check"]
    # tests/conda builds the packages, and runs the kernels' own tests where it installs them.
    folders = ["tests/unit"] if options.quick else ["tests/unit", "tests/conda"]
    yield "tests", ["-m", "pytest", *folders, *(["--all"] if options.all else []), "--durations=8"]


if __name__ == "__main__":
    sys.exit(reporting_errors(lambda: main(parse_options("test"))))
