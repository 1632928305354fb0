"""Lists the GPU images in a library by walking its fat binary headers.

NVIDIA does not document the layout, so anything unfamiliar is refused rather than guessed at.
"""

from __future__ import annotations

import re
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from .elf import Elf, Section
from .errors import InputError
from .targets import Target
from .versions import Capability, Version

_MAGIC = 0xBA55ED50
_CONTAINER = struct.Struct("<IHHQ")  # magic, version, header size, size of the entries
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ8xQ")
_PTX, _CUBIN, _LINK_TIME_IR = 1, 2, 8
_ARCH_SPECIFIC, _FAMILY_SPECIFIC = 1 << 20, 1 << 21
_ALIGNMENT = 8
_SMALLEST_CUBIN_WITH_CODE, _LARGEST_EMPTY_CUBIN = 1280, 4096


@dataclass(frozen=True)
class Container:
    """The images of one source file. The driver picks one image from each container."""

    images: tuple[Target, ...]
    ptx_version: Version | None = None
    has_code: bool = True


@dataclass(frozen=True)
class Library:
    containers: tuple[Container, ...]
    relocatable: tuple[Container, ...] = ()  # the objects of an -rdc=true build
    runtime_major: int | None = None  # of the shared cudart that it links

    @property
    def images(self) -> Counter[Target]:
        """Entries by target. Relocatable cubins only repeat the linked ones."""
        linked = Counter(image for each in self.containers for image in each.images)
        return linked + Counter(
            image for each in self.relocatable for image in each.images if image.is_ptx
        )

    @property
    def ptx_version(self) -> Version | None:
        versions = (each.ptx_version for each in self.containers + self.relocatable)
        return max(filter(None, versions), default=None)

    def loadable(self) -> list[Container]:
        """The containers with code, each with every image that the driver may use for it."""
        with_code = [each for each in self.containers if each.has_code]
        if not self.relocatable:
            return with_code
        # The driver can link the objects' PTX in place of the container linked from their cubins.
        shared = set.intersection(*(set(each.images) for each in self.relocatable))
        ptx = tuple(image for image in shared if image.is_ptx)
        cubins = {image for image in shared if not image.is_ptx}
        if not cubins:
            return [*with_code, Container(ptx, self.ptx_version)]
        return [
            Container(each.images + ptx, self.ptx_version) if set(each.images) == cubins else each
            for each in with_code
        ]


def read_library(path: Path, shown_as: str | None = None) -> Library:
    try:
        with path.open("rb") as file:
            return parse_library(file)
    except InputError as error:
        raise InputError(
            f"{shown_as or path}: {error}. Fetch or build it again; if it is whole, "
            "list its images with cuobjdump."
        ) from error


def parse_library(file: BinaryIO) -> Library:
    elf = Elf(file)
    linked, relocatable = (
        tuple(each for section in elf.sections(name) for each in _containers(elf, section))
        for name in (".nv_fatbin", "__nv_relfatbin")
    )
    if not linked and not relocatable:
        return Library(())
    runtime = re.search(r"libcudart[^ ]*?\.so\.(\d\d)", " ".join(elf.linked_libraries()))
    return Library(linked, relocatable, int(runtime[1]) if runtime else None)


def _containers(elf: Elf, section: Section) -> Iterator[Container]:
    offset, end = section.offset, section.offset + section.size
    while offset + _CONTAINER.size <= end:
        magic, version, header_size, size = elf.unpack(_CONTAINER, offset)
        if magic == version == header_size == 0:  # the linker's padding
            offset += _ALIGNMENT
            continue
        if (magic, version, header_size) != (_MAGIC, 1, _CONTAINER.size):
            raise InputError(f"byte {offset} does not start a known kind of fat binary")
        offset += header_size
        if offset + size > end:
            raise InputError(f"the fat binary at byte {offset} runs past its section")
        container = _container(elf, offset, offset + size)
        if container.images:
            yield container
        offset += size + -size % _ALIGNMENT


def _container(elf: Elf, offset: int, end: int) -> Container:
    images = []
    ptx_version = None
    has_code = False
    while offset < end:
        kind, header_size, size, minor, major, arch, flags, unpacked = elf.unpack(_ENTRY, offset)
        payload = offset + header_size
        if header_size < _ENTRY.size or payload + size > end:
            raise InputError(f"the image at byte {offset} runs past its fat binary")
        if kind not in (_PTX, _CUBIN, _LINK_TIME_IR) or not 10 <= arch <= 999:
            raise InputError(f"the image at byte {offset} is unknown (kind {kind}, arch {arch})")
        if kind != _LINK_TIME_IR:
            suffix = "a" if flags & _ARCH_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else ""
            images.append(Target(kind == _PTX, Capability(*divmod(arch, 10)), suffix))
        if kind == _PTX:
            ptx_version = Version(major, minor)
        elif kind == _CUBIN and not has_code:
            has_code = _cubin_has_code(elf, payload, size, unpacked)
        offset = payload + size
    only_ptx = all(image.is_ptx for image in images)
    return Container(tuple(images), ptx_version, has_code or only_ptx)


def _cubin_has_code(elf: Elf, offset: int, size: int, unpacked_size: int) -> bool:
    """False for the stub that a device link leaves. A compressed one is judged by its size."""
    if unpacked_size:
        return unpacked_size >= _SMALLEST_CUBIN_WITH_CODE
    return size > _LARGEST_EMPTY_CUBIN or b".text." in elf.read(offset, size)
