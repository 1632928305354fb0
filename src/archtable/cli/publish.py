"""Audit builders' output and merge it into a channel. A published file is never replaced."""

import argparse
from pathlib import Path

from ..channel.publish import Refused, publish
from .common import NO, YES, note, read_table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", type=Path, metavar="SOURCE", help="an output folder")
    parser.add_argument("--to", required=True, type=Path, metavar="CHANNEL", help="a folder")
    parser.add_argument(
        "--allow-partial",
        action="store_true",
        help="accept a release that lacks a toolkit or platform",
    )


def run(options: argparse.Namespace) -> int:
    try:
        result = publish(
            read_table(options), options.sources, options.to, allow_partial=options.allow_partial
        )
    except Refused as refusal:
        note(f"{refusal}\nNothing was published.")
        return NO
    for verb, files in (
        ("published", result.added),
        ("skipped, already published:", result.skipped),
        ("still yanked:", result.still_yanked),
    ):
        for file in files:
            print(verb, file)
    return YES
