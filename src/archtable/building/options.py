"""The options of `build` and `gpu-kit`. The scripts check them before any environment exists."""

import argparse

BUILDERS = ("mambabuild", "conda-build", "rattler-build")


def add_build_options(parser: argparse.ArgumentParser) -> None:
    parser.description = "Build and test recipes into an indexed channel."
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--recipe",
        action="append",
        metavar="NAME",
        help="may be repeated (default: each whose row does not say on_request)",
    )
    which.add_argument("--all", action="store_true", help="those on request too")
    parser.add_argument("--cuda", action="append", metavar="VERSION", help="may be repeated")
    parser.add_argument(
        "--tool", choices=BUILDERS, default=BUILDERS[0], help="default: %(default)s"
    )
    parser.add_argument(
        "--archs",
        metavar="LIST",
        help="a scratch build for these targets, in dist/scratch; `publish` refuses it",
    )
    parser.add_argument("--wheels", action="store_true", help="also write wheels to DIST/wheels")
    parser.add_argument(
        "--channel", help="skip what this channel has, and take dependencies from it"
    )
    parser.add_argument(
        "--no-deps", action="store_true", help="build none of the recipes that --recipe needs"
    )
    parser.add_argument("--force", action="store_true", help="build even what is up to date")
    parser.add_argument(
        "--require-gpu",
        action="store_true",
        help="fail unless each test runs the CUDA kernel (also REQUIRE_GPU=1)",
    )
    parser.add_argument("--dist", help="the folder for channel/, logs/ and wheels/ (default: dist)")


def add_kit_options(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Unpack the channel's packages, and builds for the wrong GPUs, into DIST/gpu-kit, "
        "for a GPU machine that has no conda."
    )
    parser.add_argument("--dist", help="default: dist")
    parser.add_argument(
        "--also",
        action="append",
        default=[],
        metavar="CUDA=LIST",
        help="build every recipe for just this arch list too; may be repeated",
    )
