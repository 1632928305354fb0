"""Raise the rebuild number of all a recipe's variants, so that `conda update` delivers a fix."""

import argparse
from pathlib import Path

from ..bump import Superseded, raise_numbers
from .common import YES, project_root
from .editing import file_names, save, table_text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE")


def run(options: argparse.Namespace) -> int:
    with table_text(options) as text:
        table = text.table()
        package = table.package(Path(options.recipe).name)  # recipes/NAME/ will do
        superseded = [Superseded(package, toolkit) for toolkit in table.built]
        text = raise_numbers(text, superseded)
        save(options, text)
    rebuilt = text.table().package(package.name)
    for old in superseded:
        names = ", ".join(file_names(project_root(options), old))
        print(f"{rebuilt.build_string(old.toolkit)} supersedes {names}")
    return YES
