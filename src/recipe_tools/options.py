"""The command lines of the scripts."""

import argparse
from pathlib import Path

from .environments import ROOT

TOOLS = ("mambabuild", "conda-build", "rattler-build")


def parse_options(command: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=f"scripts/{command.replace('_', '-')}")
    {"build": _build_options, "test": _test_options, "gpu_kit": _kit_options}[command](parser)
    return parser.parse_args()


def _build_options(parser: argparse.ArgumentParser) -> None:
    parser.description = "Build and test recipes into an indexed channel. No options builds all."
    parser.add_argument("--recipe", action="append", metavar="NAME", help="may be repeated")
    parser.add_argument("--cuda", action="append", metavar="VERSION", help="may be repeated")
    parser.add_argument("--tool", choices=TOOLS, default=TOOLS[0], help="default: %(default)s")
    parser.add_argument("--wheels", action="store_true", help="also write wheels to DIST/wheels")
    parser.add_argument("--force", action="store_true", help="build even what is up to date")
    parser.add_argument(
        "--require-gpu",
        action="store_true",
        help="fail unless each test runs the CUDA kernel (also REQUIRE_GPU=1)",
    )
    parser.add_argument(
        "--dist",
        type=Path,
        default=ROOT / "dist",
        help="the folder for channel/, logs/ and wheels/ (default: dist)",
    )


def _test_options(parser: argparse.ArgumentParser) -> None:
    parser.description = "Lint, unit tests, and a real build, install and run of each recipe."
    depth = parser.add_mutually_exclusive_group()
    depth.add_argument("--quick", action="store_true", help="skip the conda builds")
    depth.add_argument("--all", action="store_true", help="add every toolkit and the slow tests")


def _kit_options(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Unpack the channel's packages, and builds for the wrong GPUs, into DIST/gpu-kit, "
        "for a GPU machine that has no conda."
    )
    parser.add_argument("--dist", type=Path, default=ROOT / "dist", help="default: dist")
    parser.add_argument(
        "--also",
        action="append",
        default=[],
        metavar="CUDA=LIST",
        help="build every recipe for just this arch list too; may be repeated",
    )
