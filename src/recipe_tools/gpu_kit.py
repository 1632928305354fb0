"""scripts/gpu-kit: conda-built files laid out as prefixes, for a GPU machine without conda."""

import argparse
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from rattler import Platform

from archtable import archives
from archtable.channel.packages import NOARCH, packages_in
from archtable.cli.common import YES, reporting_errors
from archtable.core.errors import InputError
from archtable.core.versions import Version
from archtable.generate import variant_config
from archtable.table.lists import check_list, parse_list
from archtable.table.load import FILE_NAME, load
from archtable.table.model import Table

from .builders import run_builder
from .environments import ROOT, TOOLS, tail
from .options import parse_options

SITE = Path("lib/python/site-packages")


def main(options: argparse.Namespace) -> int:
    table, kit = load(ROOT / FILE_NAME), options.dist / "gpu-kit"
    shutil.rmtree(kit, ignore_errors=True)
    for file, path in packages_in(options.dist / "channel").items():
        if file.subdir in (NOARCH, str(Platform.current())):
            _unpack(path, kit / file.toolkit_tag)
    for request in options.also:
        _build_for(table, request, kit)
    for prefix in sorted(kit.glob("*")):
        print(f"PYTHONPATH={prefix / SITE}")
    return YES


def _build_for(table: Table, request: str, kit: Path) -> None:
    toolkit, _, arch_list = request.partition("=")
    variant = replace(table.variant(Version.parse(toolkit)), targets=parse_list(table, arch_list))
    check_list(table, variant.targets, variant.toolkit)
    name = "-".join([variant.toolkit.tag, *map(str, variant.targets)])
    for recipe in table.packages:
        print(f"building {recipe} as {name}")
        with tempfile.TemporaryDirectory(prefix="build-", dir=TOOLS) as folder:
            scratch = Path(folder)
            config, log = scratch / "variant.yaml", scratch / "log"
            config.write_text(variant_config(table.packages.values(), [variant]))
            if not run_builder("rattler-build", recipe, variant, config, scratch, log):
                raise InputError(f"{tail(log)}\n{recipe} did not build for {request}.")
            for path in packages_in(scratch / "output").values():
                _unpack(path, kit / name)


def _unpack(package: Path, prefix: Path) -> None:
    with archives.members(package) as members:
        for name, content in members:
            if name.parts[0] in ("lib", "site-packages") and ".." not in name.parts:
                place = prefix / (name if name.parts[0] == "lib" else SITE.parent / name)
                place.parent.mkdir(parents=True, exist_ok=True)
                place.write_bytes(content.read())


if __name__ == "__main__":
    sys.exit(reporting_errors(lambda: main(parse_options("gpu_kit"))))
