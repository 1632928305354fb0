"""The keys that a maintainer added to a recipe's generated configuration."""

from __future__ import annotations

import codecs
import re

from .variants import generated_among

_KEY = rb"""["']?([A-Za-z_][\w.-]*)["']?[ \t]*:"""
_COMMENTS = rb"(?:^(?:#(?! Generated from| Seal:).*)?\n)*"
# A top-level key with the comments above it, and all that is indented or listed below it.
_BLOCK = re.compile(rb"(?m)%s^%s.*\n(?:%s^(?:[ \t]|- ).*\n)*" % (_COMMENTS, _KEY, _COMMENTS))


def split_off(old: bytes, generated: bytes) -> tuple[bytes, bytes]:
    """The rest of the old file, and its own keys as they were typed.

    By lines, since a selector is a comment to a YAML library.
    """
    old = old.removeprefix(codecs.BOM_UTF8).rstrip() + b"\n"
    ours = _keys(generated) | generated_among(_keys(old))
    own = [block[0] for block in _BLOCK.finditer(old) if block[1].decode() not in ours]
    rest = _BLOCK.sub(lambda block: block[0] if block[1].decode() in ours else b"", old)
    return rest, b"".join(own)


def _keys(content: bytes) -> set[str]:
    return {key.decode() for key in re.findall(rb"(?m)^" + _KEY, content)}
