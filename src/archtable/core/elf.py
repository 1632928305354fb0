"""Just enough of 64-bit little-endian ELF to find sections and linked libraries."""

from __future__ import annotations

import os
import struct
from dataclasses import dataclass
from typing import Any, BinaryIO

from .errors import InputError

MAGIC = b"\x7fELF"
MAGIC_64_LITTLE = MAGIC + b"\x02\x01"

_FILE_HEADER = struct.Struct("<40xQ10xHHH")
_SECTION_HEADER = struct.Struct("<II16xQQI20x")
_DYNAMIC_ENTRY = struct.Struct("<qQ")
_SHT_DYNAMIC, _SHT_NOBITS = 6, 8
_DT_NULL, _DT_NEEDED = 0, 1
_SHN_XINDEX = 0xFFFF
_LONGEST_NAME = 256


@dataclass(frozen=True)
class Section:
    name_offset: int
    kind: int
    offset: int
    size: int
    link: int


class Elf:
    """Reads pieces on demand, and checks each against the size of the file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = file.seek(0, os.SEEK_END)
        file.seek(0)
        if file.read(len(MAGIC_64_LITTLE)) != MAGIC_64_LITTLE:
            raise InputError("it is not a 64-bit little-endian ELF file")
        table, entry_size, count, names = self.unpack(_FILE_HEADER, 0)
        if not table or entry_size != _SECTION_HEADER.size:
            raise InputError("it has no ELF section table")
        first = Section(*self.unpack(_SECTION_HEADER, table))
        headers = self.read(table, (count or first.size) * entry_size)
        self._sections = [Section(*fields) for fields in _SECTION_HEADER.iter_unpack(headers)]
        self._names = self._section_at(first.link if names == _SHN_XINDEX else names)

    def read(self, offset: int, size: int) -> bytes:
        if offset + size > self._size:
            raise InputError(
                f"it is truncated or damaged: it has {self._size} bytes, "
                f"but refers to byte {offset + size}"
            )
        self._file.seek(offset)
        return self._file.read(size)

    def unpack(self, layout: struct.Struct, offset: int) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size))

    def sections(self, name: str) -> list[Section]:
        return [
            section
            for section in self._sections
            if section.kind != _SHT_NOBITS and self._text(self._names, section.name_offset) == name
        ]

    def linked_libraries(self) -> list[str]:
        names = []
        for dynamic in (section for section in self._sections if section.kind == _SHT_DYNAMIC):
            for offset in range(dynamic.offset, dynamic.offset + dynamic.size, _DYNAMIC_ENTRY.size):
                tag, value = self.unpack(_DYNAMIC_ENTRY, offset)
                if tag == _DT_NULL:
                    break
                if tag == _DT_NEEDED:
                    names.append(self._text(self._section_at(dynamic.link), value))
        return names

    def _section_at(self, index: int) -> Section:
        if index >= len(self._sections):
            raise InputError(f"it is damaged: it refers to a missing ELF section, {index}")
        return self._sections[index]

    def _text(self, strings: Section, offset: int) -> str:
        size = max(0, min(_LONGEST_NAME, strings.size - offset))
        return self.read(strings.offset + offset, size).partition(b"\0")[0].decode("latin-1")
