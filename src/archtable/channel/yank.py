"""Takes builds out of a channel's index, or puts them back. Their files stay."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import rattler
from rattler.exceptions import InvalidMatchSpecError

from ..core.errors import InputError, quoted
from ..table.model import REBUILDS_PER_TOOLKIT
from .index import REPODATA, Index, editing, stage
from .packages import NOARCH, PackageFile


@dataclass(frozen=True)
class Yanked:
    files: list[PackageFile]
    replacements: dict[PackageFile, PackageFile | None]  # for each noarch output


def yank(spec: str, channel: Path, *, undo: bool = False) -> Yanked:
    if not (channel / NOARCH / REPODATA).is_file():
        raise InputError(f"{channel} is not a channel: it has no {NOARCH}/{REPODATA}.")
    with editing(channel) as (index, staging):
        files = _matching(spec, index)
        if undo:
            back = {file: channel / str(file) for file in files if file in index.yanked}
            index.records |= stage(back, staging)
            index.yanked -= set(back)
        else:
            index.yanked |= set(files)
            index.records = {f: r for f, r in index.records.items() if f not in index.yanked}
        index.save(noarch_first=not undo)
    outputs = [] if undo else [file for file in files if file.subdir == NOARCH]
    return Yanked(files, {file: _replacement(file, index.records) for file in outputs})


def _matching(spec: str, index: Index) -> list[PackageFile]:
    known = {*index.records, *index.yanked}
    releases = {f.release for f in known if Path(spec).name == f.file_name}
    if not releases:
        try:
            wanted = rattler.MatchSpec(spec)
        except InvalidMatchSpecError as error:
            raise InputError(
                f"{quoted(spec)} is not a conda spec ({error}). Write NAME=VERSION=BUILD."
            ) from None
        releases = {
            f.release
            for f in known
            if wanted.matches(
                rattler.PackageRecord(f.name, f.version, f.build, f.build_number, f.subdir)
            )
        }
    if not releases:
        held = sorted({"=".join(file.release) for file in known})
        raise InputError(f"nothing matches {quoted(spec)}. The channel has: {', '.join(held)}.")
    return sorted(file for file in known if file.release in releases)


def _replacement(bad: PackageFile, live: Collection[PackageFile]) -> PackageFile | None:
    """The best build left that suits every driver and PyTorch that the bad one did."""
    rank = bad.build_number // REBUILDS_PER_TOOLKIT
    major = rank // 100
    candidates = [
        file
        for file in live
        if (file.subdir, file.name) == (NOARCH, bad.name)
        and major * 100 <= file.build_number // REBUILDS_PER_TOOLKIT <= rank
    ]
    return max(
        candidates,
        key=lambda f: (
            f.toolkit_tag == bad.toolkit_tag,
            rattler.Version(f.version),
            f.build_number,
        ),
        default=None,
    )
