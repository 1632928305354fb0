"""The files that follow from the table: variants, recipe configurations and the support table."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .core.targets import spell
from .files import replace_all
from .support import support_page
from .table.model import Package, Table, Variant

NOTICE = "Generated from archs.yaml. Edit that, then run: python scripts/generate_variants.py"
_GENERATED_PATTERNS = ("variants/*.yaml", "recipes/*/conda_build_config.yaml")


@dataclass(frozen=True)
class Change:
    path: Path  # relative to the table's folder
    old: bytes | None
    new: bytes | None

    @property
    def backup(self) -> Path | None:
        """Where a file that we did not write is kept, before it is replaced."""
        if self.old is None or NOTICE.encode() in self.old:
            return None
        return self.path.with_name(self.path.name + ".orig")

    def diff(self) -> str:
        old, new = (
            (data or b"").decode(errors="replace").splitlines() for data in (self.old, self.new)
        )
        lines = difflib.unified_diff(old, new, f"a/{self.path}", f"b/{self.path}", lineterm="")
        return "\n".join(lines)


def variant_path(variant: Variant) -> Path:
    return Path("variants", f"{variant.toolkit.tag}.yaml")


def stale_files(table: Table, root: Path) -> list[Change]:
    wanted = {path: text.encode() for path, text in _render(table).items()}
    present = {path.relative_to(root) for glob in _GENERATED_PATTERNS for path in root.glob(glob)}
    changes = []
    for path in sorted(present | set(wanted)):
        # A checkout with Windows line ends is not stale.
        old = (
            (root / path).read_bytes().replace(b"\r\n", b"\n") if (root / path).is_file() else None
        )
        is_ours = path in wanted or (old is not None and NOTICE.encode() in old)
        if is_ours and old != wanted.get(path):
            changes.append(Change(path, old, wanted.get(path)))
    return changes


def apply(changes: Sequence[Change], root: Path, also: Mapping[Path, bytes] | None = None) -> None:
    backups = {root / c.backup: c.old for c in changes if c.backup and c.old}
    replace_all({**backups, **(also or {}), **{root / c.path: c.new for c in changes if c.new}})
    for change in changes:
        if change.new is None:
            (root / change.path).unlink()


def _render(table: Table) -> dict[Path, str]:
    files = {variant_path(v): variant_config(table.packages.values(), [v]) for v in table.variants}
    # Every recipe gets every package's keys: -m narrows a zipped group only if its keys match.
    for name in table.packages:
        path = Path("recipes", name, "conda_build_config.yaml")
        files[path] = variant_config(table.packages.values(), table.variants)
    files[Path("docs/support.md")] = f"<!-- {NOTICE} -->\n{support_page(table)}"
    return files


def variant_config(packages: Iterable[Package], variants: Sequence[Variant]) -> str:
    shared = {
        "c_stdlib": "sysroot",
        "c_stdlib_version": str(variants[0].glibc),
        "cxx_compiler": "gxx",
        "cuda_compiler": "cuda-nvcc",
    }
    rows = [_toolkit_keys(packages, variant) for variant in variants]
    # Block lists and quotes: conda-build reads `[...]` as a selector, and YAML 13.10 as 13.1.
    lines = [f"# {NOTICE}"]
    for key, value in shared.items():
        lines += [f"{key}:", f"  - {json.dumps(value)}"]
    for key in rows[0]:
        lines += [f"{key}:", *(f"  - {json.dumps(row[key])}" for row in rows)]
    lines += ["zip_keys:", "  -", *(f"    - {key}" for key in rows[0])]
    return "\n".join(lines) + "\n"


def _toolkit_keys(packages: Iterable[Package], variant: Variant) -> dict[str, str]:
    floor = variant.driver_floor
    keys = {
        "cuda_compiler_version": str(variant.toolkit),
        "cxx_compiler_version": str(variant.gcc),
        "cuda_archs": spell(variant.targets),
        "cuda_driver_floor": str(floor if floor.minor else floor.major),
    }
    for package in packages:
        prefix = package.name.replace("-", "_")
        keys[f"{prefix}_images"] = spell(variant.build_of(package).images)
        keys[f"{prefix}_build_number"] = str(package.build_number(variant.toolkit))
    return keys
