"""What `bump` and `rebuild` share: saving the table together with the files that follow from it."""

import argparse
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import generate
from ..bump import Superseded
from ..files import folder_locked
from ..table import document, load
from ..table.edit import TableText
from .common import project_root, table_path
from .generate import report


@contextmanager
def table_text(options: argparse.Namespace) -> Iterator[TableText]:
    with folder_locked(project_root(options)):
        path = table_path(options)
        yield TableText(document.read_text(path), str(path))


def save(options: argparse.Namespace, text: TableText) -> None:
    root, source = project_root(options), table_path(options)
    destination = root / load.FILE_NAME if source is load.BUNDLED else source
    changes = generate.stale_files(text.table(), root)
    data = text.text.encode(document.encoding_of(source.read_bytes()))
    generate.apply(changes, root, also={destination.resolve(): data})
    print(f"wrote {destination}")
    report(changes)


def file_names(root: Path, old: Superseded) -> list[str]:
    name, build = old.package.name, old.package.build_string(old.toolkit)
    project = root / "kernels" / name / "pyproject.toml"
    settings = project.read_text() if project.is_file() else ""
    version = re.search(r"^version\s*=\s*[\"'](.+?)[\"']", settings, re.MULTILINE)
    return [
        f"{each}-{version[1] if version else '*'}-{build}.conda" for each in (name, f"lib{name}")
    ]
