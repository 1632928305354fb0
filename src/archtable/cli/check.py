"""Load an installed package with every symbol bound, and run its kernels against a reference."""

import argparse
from dataclasses import replace
from pathlib import Path

from ..checking.bystanders import bystanders
from ..checking.package import Installed
from ..checking.trial import Report, try_package
from ..description import checked
from ..embedded.core.switches import REQUIRE_GPU, is_on
from ..embedded.core.versions import Version
from .common import NO, YES, add_prefix_option, any_project, prefix_of


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    add_prefix_option(parser)
    test = parser.add_argument_group("for a recipe's test")
    test.add_argument(
        "--built-with",
        metavar="CUDA",
        help=f"pass where the kernels cannot be run, unless {REQUIRE_GPU} is set",
    )
    test.add_argument("--imports", metavar="MODULES", default="", help="comma-separated")


def run(options: argparse.Namespace) -> int:
    project, name = any_project(options), checked["name"](Path(options.name).name)
    # In a collection, the check that its maintainer is writing.
    own = project.recipe(name).check_file if name in project.table.packages else None
    package = Installed.find(prefix_of(options), name)
    if options.built_with:
        package = replace(package, hidden=tuple(bystanders(package.prefix, name)))
    report = try_package(
        package,
        project.table.rules,
        script=own if own and own.is_file() else None,
        imports=[checked["module"](each) for each in options.imports.split(",") if each],
        toolkit=Version.parse(options.built_with) if options.built_with else None,
    )
    passes = show(report, must_run=not options.built_with or is_on(REQUIRE_GPU))
    if passes:
        print("OK, but no kernel was run" if report.not_run else "OK")
    return YES if passes else NO


def show(report: Report, *, must_run: bool, indent: str = "") -> bool:
    """Whether it passes."""
    faults = report.faults + ["a GPU run is required"] * bool(must_run and report.not_run)
    lines = [*report.passed, *(f"CUDA kernel NOT RUN: {reason}" for reason in report.not_run)]
    for line in (*lines, *(f"FAILED: {fault}" for fault in faults)):
        print(indent + line, flush=True)
    return not faults
