"""Take a build out of a channel's index: both outputs, on all platforms. Its files stay."""

import argparse
import shlex
from pathlib import Path

from ..channel.yank import yank
from .common import YES


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help="NAME=VERSION=BUILD, with * as in conda")
    parser.add_argument("--from", dest="channel", required=True, type=Path, metavar="CHANNEL")
    parser.add_argument("--undo", action="store_true", help="put it back")


def run(options: argparse.Namespace) -> int:
    result = yank(options.spec, options.channel, undo=options.undo)
    for file in result.files:
        print("restored" if options.undo else "yanked", file)
    channel = shlex.quote(options.channel.absolute().as_uri())
    for bad, good in result.replacements.items():
        print(f"\nTo repair an environment that has {'='.join(bad.release)}:")
        if good:
            print(
                f"  conda install -c {channel} -c conda-forge {shlex.quote('='.join(good.release))}"
            )
        else:
            print(
                f"  no other build suits its driver, so publish a fix, or: conda remove {bad.name}"
            )
    return YES
