"""scripts/build: recipes in, an indexed channel out."""

import argparse
import os
import re
import shlex
import signal
import sys
import tempfile
import time
from pathlib import Path

from rattler import Platform

from archtable.channel.index import Index
from archtable.channel.packages import NOARCH, PackageFile, digest_of
from archtable.channel.publish import Refused, replace_in_scratch
from archtable.cli.common import NO, YES, note, reporting_errors
from archtable.core.errors import InputError
from archtable.core.versions import Version
from archtable.generate import stale_files, variant_path
from archtable.table.digest import source_digest
from archtable.table.load import FILE_NAME, load
from archtable.table.model import Package, Table, Variant

from .builders import run_builder
from .environments import CHANNEL, ROOT, TOOLS, tail
from .options import parse_options
from .wheels import make_wheel


def main(options: argparse.Namespace) -> int:
    table = load(ROOT / FILE_NAME)
    if stale_files(table, ROOT):
        raise InputError(
            "The variant files are older than archs.yaml. Run: python scripts/generate_variants.py"
        )
    packages = [table.package(name) for name in dict.fromkeys(options.recipe or table.packages)]
    toolkits = sorted(set(map(Version.parse, options.cuda))) if options.cuda else table.built
    if unbuilt := [toolkit for toolkit in toolkits if toolkit not in table.built]:
        raise InputError(
            f"CUDA {unbuilt[0]} is not built. Use one of {', '.join(map(str, table.built))}, "
            f"or add it with `archtable bump {unbuilt[0]}`."
        )
    if options.require_gpu:
        os.environ["REQUIRE_GPU"] = "1"
    dist = options.dist.absolute()
    jobs = [(package, table.variant(toolkit)) for package in packages for toolkit in toolkits]
    for position, (package, variant) in enumerate(jobs, 1):
        print(f"[{position}/{len(jobs)}] {package.name}, CUDA {variant.toolkit}")
        # A held package may never have met a GPU.
        must_build = options.force or os.environ.get("REQUIRE_GPU", "0") not in ("", "0")
        if not must_build and _current_outputs(package, variant, dist / "channel"):
            print("    up to date: the channel holds a build of these sources")
        elif not _build(table, package, variant, options.tool, dist):
            return NO
        if options.wheels:
            outputs = _current_outputs(package, variant, dist / "channel")
            print(f"    {make_wheel(package.name, variant.toolkit, outputs, dist / 'wheels')}")
    names = " ".join(package.name for package in packages)
    channel = shlex.quote((dist / "channel").as_uri())
    print(f'\nInstall with:\n  conda install -c {channel} -c {CHANNEL} {names} "pytorch=*=cuda*"')
    print("Without an NVIDIA driver, leave the last word out.")
    return YES


def _current_outputs(package: Package, variant: Variant, channel: Path) -> list[Path]:
    """Both outputs, if the channel holds them as built from the present sources."""
    project, recipe = ROOT / "kernels" / package.name, ROOT / "recipes" / package.name
    digest = source_digest(project, recipe, package, variant)
    build = package.build_string(variant.toolkit)

    def is_current(file: PackageFile) -> bool:
        is_named = (file.recipe, file.build) == (package.name, build)
        if not is_named or file.subdir not in (NOARCH, str(Platform.current())):
            return False
        try:
            return digest_of(channel / str(file)) == digest
        except (InputError, FileNotFoundError):
            return False

    outputs = [channel / str(file) for file in Index(channel).records if is_current(file)]
    return outputs if len(outputs) == 2 else []


def _build(table: Table, package: Package, variant: Variant, tool: str, dist: Path) -> bool:
    log = dist / "logs" / f"{package.name}-{variant.toolkit.tag}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    print(f"    building with {tool}; the log is {log}")
    started = time.monotonic()
    # A folder of its own, so that only a package which passed its test reaches the channel.
    with tempfile.TemporaryDirectory(prefix="build-", dir=TOOLS) as scratch:
        config = ROOT / variant_path(variant)
        if not run_builder(tool, package.name, variant, config, Path(scratch), log):
            note(f"{tail(log)}\n\nThe build failed, and the channel is as it was. See {log}.")
            return False
        try:
            replace_in_scratch(table, Path(scratch, "output"), dist / "channel")
        except Refused as refusal:
            note(str(refusal))
            return False
    results = r"(?:cpu|cuda:\d+): backend .*|CUDA kernel NOT RUN: .*"
    for line in dict.fromkeys(re.findall(results, log.read_text(errors="replace"))):
        print(f"    {line}")
    print(f"    built and tested in {time.monotonic() - started:.0f} s")
    return True


if __name__ == "__main__":
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    sys.exit(reporting_errors(lambda: main(parse_options("build"))))
