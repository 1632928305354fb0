"""Merges builders' output into a channel. Files go in first and the index last."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..audit import audit
from ..core.errors import InputError
from ..core.manifest import image_mismatches
from ..files import flush
from ..table.model import Table
from .index import Index, editing, stage
from .packages import NOARCH, PackageFile, digest_of, packages_in


class Refused(Exception):
    """The packages are readable, but the channel must not take them."""


@dataclass(frozen=True)
class Published:
    added: list[PackageFile]
    skipped: list[PackageFile]
    still_yanked: list[PackageFile]


def publish(
    table: Table, sources: Sequence[Path], channel: Path, *, allow_partial: bool = False
) -> Published:
    offered = _gather(sources)
    with editing(channel) as (index, staging):
        new = _not_yet_published(offered, index)
        _refuse_any(_audit_faults(table, new))
        if not allow_partial and (gaps := sorted(set(_gaps(table, new, index)))):
            _refuse_any([*gaps, "Add those builders' output, or pass --allow-partial."])
        yanked_releases = {file.release for file in index.yanked}
        for file, record in stage(new, staging).items():
            if not (channel / str(file)).exists():
                _move_in(file, staging, channel)
            if file.release in yanked_releases:
                index.yanked.add(file)
            else:
                index.records[file] = record
        index.save()
    still_yanked = sorted(index.yanked.intersection(offered))
    return Published(
        sorted(set(new) - index.yanked),
        sorted(set(offered) - set(new) - index.yanked),
        still_yanked,
    )


def replace_in_scratch(table: Table, source: Path, channel: Path) -> None:
    """Put one build into a scratch channel, in place of any other for its recipe and toolkit."""
    new = _gather([source])
    _refuse_any(_audit_faults(table, new))
    slots = {(file.subdir, file.name, file.toolkit_tag) for file in new}
    with editing(channel) as (index, staging):
        records = stage(new, staging)
        old = {f for f in packages_in(channel) if (f.subdir, f.name, f.toolkit_tag) in slots}
        # Unlist them first: an index must never give one file's checksum for another.
        index.records = {file: record for file, record in index.records.items() if file not in old}
        index.yanked -= old
        index.save(noarch_first=True)
        for file in old:
            (channel / str(file)).unlink()
        for file in new:
            _move_in(file, staging, channel)
        index.records |= records
        index.save()


def _move_in(file: PackageFile, staging: Path, channel: Path) -> None:
    (channel / file.subdir).mkdir(exist_ok=True)
    flush(staging / str(file))
    (staging / str(file)).replace(channel / str(file))


def _refuse_any(faults: Collection[str] | Iterator[str]) -> None:
    if lines := list(faults):
        raise Refused("\n".join(lines))


def _gather(sources: Sequence[Path]) -> dict[PackageFile, Path]:
    offered: dict[PackageFile, Path] = {}
    for source in sources:
        if not (found := packages_in(source)):
            raise InputError(
                f"{source} has no conda packages. "
                "Name a builder's output folder: the one that holds noarch/."
            )
        for file, path in found.items():
            first = offered.setdefault(file, path)
            if first != path and digest_of(first) != digest_of(path):
                raise Refused(
                    f"{first} and {path} were built from different sources. "
                    "Build both from one commit."
                )
    return offered


def _not_yet_published(
    offered: Mapping[PackageFile, Path], index: Index
) -> dict[PackageFile, Path]:
    # To a solver, a .conda and a .tar.bz2 of one name are one package.
    present = {replace(file, extension=""): file for file in packages_in(index.folder)}
    new, conflicts = {}, []
    for file, path in offered.items():
        held = present.get(replace(file, extension=""))
        if held is None and file not in index.records:
            new[file] = path
        elif held is None:
            conflicts.append(f"{file} is in the index, but its file is gone. Restore that file.")
        elif digest_of(index.folder / str(held)) != digest_of(path):
            conflicts.append(
                f"{held} is already published, from other sources. "
                f"Run `archtable rebuild {file.recipe}`, and build again."
            )
        elif held not in index.records and held not in index.yanked:
            new[held] = index.folder / str(held)  # a run that was cut short left it unlisted
    _refuse_any(conflicts)
    return new


def _audit_faults(table: Table, files: Mapping[PackageFile, Path]) -> Iterator[str]:
    for file, path in files.items():
        libraries = audit(path)
        faults = [fault for each in libraries for fault in each.mismatches()]
        package = table.packages.get(file.recipe)
        if package and file.subdir != NOARCH:
            if not any(each.manifest for each in libraries):
                faults.append("it holds no library with a manifest")
            held = {image for each in libraries for image in each.library.images}
            for variant in table.variants:
                if file.build == package.build_string(variant.toolkit):
                    mismatches = image_mismatches(set(variant.build_of(package).images), held)
                    faults += [f"against the table: {mismatch}" for mismatch in mismatches]
        if faults:
            yield f"{path} fails its audit: {'; '.join(faults)}. Build it again."


def _gaps(table: Table, new: Collection[PackageFile], index: Index) -> Iterator[str]:
    """The solver prefers a new version to a better toolkit, so a release must be whole."""
    known = {*new, *index.records, *index.yanked}
    subdirs = index.platforms | {file.subdir for file in new} | {NOARCH}
    for recipe, version in {(file.recipe, file.version) for file in new}:
        if recipe not in table.packages:
            continue
        release = [file for file in known if (file.recipe, file.version) == (recipe, version)]
        if subdirs == {NOARCH}:
            yield f"{recipe} {version} lacks its library, on every platform."
        for toolkit in table.built:
            files = [file for file in release if file.toolkit_tag == toolkit.tag]
            wanted = table.packages[recipe].build_number(toolkit)
            newest = max([wanted, *(file.build_number for file in files)])
            if missing := subdirs - {file.subdir for file in files if file.build_number == newest}:
                yield (
                    f"{recipe} {version} lacks the build {toolkit.tag}_{newest} "
                    f"for {', '.join(sorted(missing))}."
                )
