"""A channel's repodata.json files. They alone decide what a solver sees."""

from __future__ import annotations

import asyncio
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rattler.index import index_fs

from ..core.errors import InputError
from ..files import locked, replace_all
from .packages import NOARCH, SUBDIR, PackageFile

REPODATA = "repodata.json"
_SECTIONS = {".conda": "packages.conda", ".tar.bz2": "packages"}
# Clients prefer these to repodata.json, so one left by another indexer would hide our changes.
_OTHER_INDEXES = ("repodata.json.*", "current_repodata.json*", "repodata_shards.*", "repodata.jlap")

Record = dict[str, Any]


class Index:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.records: dict[PackageFile, Record] = {}
        self.yanked: set[PackageFile] = set()
        self._stored: dict[str, dict[str, Any]] = {}
        for path in sorted(folder.glob(f"*/{REPODATA}")):
            if SUBDIR.fullmatch(path.parent.name):
                self._read(path)

    def _read(self, path: Path) -> None:
        subdir = path.parent.name
        try:
            stored = self._stored[subdir] = json.loads(path.read_bytes())
            for section in _SECTIONS.values():
                for name, record in stored.get(section, {}).items():
                    self.records[PackageFile.parse(subdir, name)] = record
            self.yanked |= {PackageFile.parse(subdir, name) for name in stored.get("removed", [])}
        except (ValueError, AttributeError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from None

    @property
    def platforms(self) -> set[str]:
        return {file.subdir for file in self.records} - {NOARCH}

    def save(self, *, noarch_first: bool = False) -> None:
        """Users ask for the noarch output, so its index is the one step that changes their solve.

        It goes last when builds are added, and first when they are taken out.
        """
        subdirs = {NOARCH, *self._stored, *(file.subdir for file in {*self.records, *self.yanked})}
        changed = {}
        for subdir in sorted(subdirs, key=lambda name: ((name == NOARCH) != noarch_first, name)):
            if (repodata := self._repodata(subdir)) != self._stored.get(subdir):
                text = json.dumps(repodata, indent=1, sort_keys=True) + "\n"
                changed[self.folder / subdir / REPODATA] = text.encode()
        for path in changed:
            for other in (each for glob in _OTHER_INDEXES for each in path.parent.glob(glob)):
                other.unlink()
        replace_all(changed)

    def _repodata(self, subdir: str) -> dict[str, Any]:
        repodata = {"info": {"subdir": subdir}, "repodata_version": 1}
        repodata |= self._stored.get(subdir, {})
        for extension, section in _SECTIONS.items():
            repodata[section] = {
                file.file_name: record
                for file, record in self.records.items()
                if (file.subdir, file.extension) == (subdir, extension)
            }
        removed = sorted(file.file_name for file in self.yanked if file.subdir == subdir)
        return {**repodata, "removed": removed}


@contextmanager
def editing(channel: Path) -> Iterator[tuple[Index, Path]]:
    """The channel's index under its lock, and an empty folder on the same disk."""
    with locked(channel / ".lock"):
        staging = channel / ".staging"
        shutil.rmtree(staging, ignore_errors=True)  # what a killed run left
        for pending in channel.glob(f"*/.{REPODATA}.*.pending"):
            pending.unlink()
        staging.mkdir()
        try:
            yield Index(channel), staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def stage(files: Mapping[PackageFile, Path], staging: Path) -> dict[PackageFile, Record]:
    """Copy packages into the staging folder, and have rattler index them there."""
    for file, source in files.items():
        (staging / file.subdir).mkdir(exist_ok=True)
        shutil.copyfile(source, staging / str(file))
    try:
        asyncio.run(index_fs(staging, write_zst=False, write_shards=False))
    except Exception as error:  # rattler's errors share no narrower base
        raise InputError(
            f"indexing failed ({error}). Check the disk space and these files: {_names(files)}."
        ) from None
    records = Index(staging).records
    for file, source in files.items():
        record = records.get(file, {})
        inside = [record.get(key) for key in ("subdir", "name", "version", "build")]
        if inside != [file.subdir, file.name, file.version, file.build]:
            raise InputError(
                f"{source} is not the package that its name and folder say: inside, it is "
                f"{inside}. Restore its name and folder, or build it again."
            )
    return records


def _names(files: Iterable[PackageFile]) -> str:
    return ", ".join(map(str, files))
