"""Reads the table's plain values. Names reach YAML, Jinja, shells and C macros, so are checked."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import TypeVar

from ..core.errors import InputError, quoted
from ..core.switches import OFF
from ..core.versions import Version
from .document import Node
from .model import REBUILDS_PER_TOOLKIT

T = TypeVar("T")
Fields = Mapping[str, Node]


def matching(pattern: str, what: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise InputError(f"{quoted(text)} is not allowed here. Write {what}.")
        return text

    return check


package_name = matching(
    r"[a-z][a-z0-9]{0,30}([-_][a-z0-9]{1,30}){0,5}",
    "lower-case words joined by hyphens or underscores",
)
label = matching(r"[A-Za-z0-9][\w .-]{0,60}", "letters, digits, spaces, dots and hyphens")
_digits = matching(r"\d{1,3}", f"a whole number below {REBUILDS_PER_TOOLKIT}")
_series = matching(r"\d\d?\.\d\d?", "a release series, such as 3.13 or 2.10")


def series(text: str) -> Version:
    return Version.parse(_series(text))


def switch(text: str) -> bool:
    if text.lower() not in (*OFF, "1", "true", "yes", "on"):
        raise InputError(f"{quoted(text)} is not allowed here. Write true or false.")
    return text.lower() not in OFF


def number(text: str) -> int:
    return int(_digits(text))


def entries(fields: Fields, key: str, parse: Callable[[str], T]) -> dict[T, Node]:
    return fields[key].entries(parse) if key in fields else {}


def items(fields: Fields, key: str, parse: Callable[[str], T]) -> dict[T, Node]:
    return fields[key].items(parse) if key in fields else {}


def optional(fields: Fields, key: str, parse: Callable[[str], T]) -> T | None:
    return fields[key].value(parse) if key in fields else None


def some(node: Node, parse: Callable[[str], T], what: str) -> tuple[T, ...]:
    if not (found := node.items(parse)):
        raise node.error(f"there is no {what}. List at least one.")
    return tuple(found)
