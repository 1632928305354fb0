"""Write the variant files, the recipes' configurations and the support table."""

import argparse
from collections.abc import Sequence

from .. import generate
from .common import NO, YES, note, project_root, read_table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--check", action="store_true", help="write nothing; exit 1 with a diff if a file is stale"
    )


def run(options: argparse.Namespace) -> int:
    root = project_root(options)
    changes = generate.stale_files(read_table(options), root)
    if not changes:
        print("The generated files are up to date.")
        return YES
    if options.check:
        print("\n".join(change.diff() for change in changes))
        note("The generated files are stale. Run this again without --check.")
        return NO
    generate.apply(changes, root)
    report(changes)
    return YES


def report(changes: Sequence[generate.Change]) -> None:
    for change in changes:
        kept = f" (the file that was there is now {change.backup})" if change.backup else ""
        print(f"{'wrote' if change.new else 'removed'} {change.path}{kept}")
