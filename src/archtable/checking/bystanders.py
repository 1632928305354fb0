"""The modules that a conda environment holds only because archtable is in it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..description import split_spec

_TOP_MODULE = re.compile(r"(?:^|/)site-packages/(\w+)(?:/|\.py$|(?:\.[\w-]+)?\.so$)")

Records = dict[str, dict[str, Any]]


def bystanders(prefix: Path, package: str) -> list[str]:
    """A recipe's test has them, and those who install the package do not."""
    loaded = (json.loads(path.read_bytes()) for path in prefix.glob("conda-meta/*.json"))
    records = {record["name"]: record for record in loaded}
    if package not in records:
        return []
    idle = _with_needs(records, "archtable") - _with_needs(records, package)
    return sorted(_modules(records, idle) - _modules(records, records.keys() - idle))


def _with_needs(records: Records, name: str) -> set[str]:
    found, waiting = set[str](), [name]
    while waiting:
        if (name := waiting.pop()) in records and name not in found:
            found.add(name)
            waiting += (split_spec(spec)[0] for spec in records[name].get("depends", []))
    return found


def _modules(records: Records, names: Iterable[str]) -> set[str]:
    files = (file for name in names for file in records[name].get("files", []))
    return {match[1] for match in map(_TOP_MODULE.search, files) if match}
