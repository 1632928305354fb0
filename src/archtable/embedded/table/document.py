"""YAML as a tree that remembers positions, with every scalar kept as typed: 13.10 is not 13.1.

It is built from PyYAML's events. Its composer recurses before any limit could apply, keeps no
position for an alias, and refuses an anchor that is defined twice.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

import yaml

from ..core.errors import InputError, quoted, suggest

MAX_BYTES = 128 * 1024
MAX_DEPTH = 12
MAX_VALUES = 10_000  # with aliases expanded

T = TypeVar("T")


@dataclass
class Node:
    kind: Literal["value", "list", "mapping"]
    file: str
    line: int
    start: int  # offsets in the text, for edits that keep comments
    end: int
    text: str = ""
    children: list[Node] = field(default_factory=list)  # a mapping alternates keys and values
    is_flow: bool = False
    is_shared: bool = False
    size: int = 1

    def error(self, message: str) -> InputError:
        return InputError(f"{self.file}:{self.line}: {message}")

    def value(self, parse: Callable[[str], T]) -> T:
        self._expect("value", "Write one value, without brackets.")
        try:
            return parse(self.text)
        except InputError as error:
            raise self.error(str(error)) from None

    def elements(self) -> list[Node]:
        self._expect("list", "Write it as [first, second].")
        return self.children

    def items(self, parse: Callable[[str], T]) -> dict[T, Node]:
        return _unique((child, child, parse) for child in self.elements())

    def values(self, parse: Callable[[str], T]) -> list[T]:
        """A list that may repeat itself."""
        return [child.value(parse) for child in self.elements()]

    def entries(self, parse: Callable[[str], T]) -> dict[T, Node]:
        self._expect("mapping", "Write `name: value` lines, or {name: value}.")
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        return _unique((key, value, parse) for key, value in pairs)

    def fields(self, required: Iterable[str], optional: Iterable[str] = ()) -> dict[str, Node]:
        known = [*required, *optional]

        def known_key(key: str) -> str:
            if key not in known:
                raise InputError(f"{quoted(key)} is not a key here. {suggest(key, known)}")
            return key

        found = self.entries(known_key)
        for key in required:
            if key not in found:
                raise self.error(f"the key `{key}` is missing. Add it.")
        return found

    def _expect(self, kind: str, fix: str) -> None:
        is_blank = self.kind == "value" and not self.text
        if self.kind != kind and not is_blank:
            raise self.error(f"a {kind} belongs here, not a {self.kind}. {fix}")


def _unique(entries: Iterable[tuple[Node, Node, Callable[[str], T]]]) -> dict[T, Node]:
    found: dict[T, Node] = {}
    lines: dict[T, int] = {}
    for key, value, parse in entries:
        name = key.value(parse)
        if name in found:
            raise key.error(f"{name} is a duplicate of line {lines[name]}. Keep one of them.")
        found[name], lines[name] = value, key.line
    return found


def read_text(path: Path) -> str:
    """The file's text with its own line ends but for a lone CR, less any byte order mark."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(
            f"{path}:1: the file may have {MAX_BYTES // 1024} KiB at most. Shorten it."
        )
    try:
        return re.sub(r"\r(?!\n)", "\n", data.decode(encoding_of(data)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text. Save it as UTF-8.") from None


def encoding_of(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"


def _with_plain_blanks(text: str) -> str:
    """Blanks that editors leave and YAML rejects become spaces, so offsets stay as they were."""
    return re.sub(
        r"(?<=\S)[ \t]+|^[ \t]+(?=\r?$|#)",
        lambda blanks: " " * len(blanks[0]),
        text.replace("\N{NO-BREAK SPACE}", " "),
        flags=re.MULTILINE,
    )


def punctuation(text: str, mark: Literal["-", ","]) -> list[int]:
    """The offsets at which that character separates entries."""
    kind = yaml.BlockEntryToken if mark == "-" else yaml.FlowEntryToken
    tokens = yaml.scan(_with_plain_blanks(text), yaml.BaseLoader)
    return [token.start_mark.index for token in tokens if isinstance(token, kind)]


def parse(text: str, file: str) -> Node:
    text = _with_plain_blanks(text)
    try:
        documents = list(_documents(yaml.parse(text, yaml.BaseLoader), file))
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, file) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{file}:{line}: there is a control character. Remove it.") from None
    if not documents:
        raise InputError(f"{file}:1: the file is empty. Restore it, or remove it and start again.")
    if len(documents) > 1:
        raise documents[1].error("a second YAML document starts here. Remove the `---`.")
    return documents[0]


def check_format(root: Node, known: str) -> None:
    """A later format may have other keys, so this comes before any complaint about them."""
    if (stated := root.entries(str).get("format")) and stated.value(str) != known:
        raise stated.error(
            f"the format is {quoted(stated.text)}, but this archtable reads format {known}. "
            f"Update archtable, or write `format: {known}`."
        )


def _syntax_error(error: yaml.MarkedYAMLError, file: str) -> InputError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    opened = (
        f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
    )
    return InputError(
        f"{file}:{line}: this is not valid YAML: {error.problem}{opened}. "
        "Check brackets and quotes, and indent with spaces."
    )


def _documents(events: Iterable[Any], file: str) -> Iterator[Node]:
    open_nodes: list[tuple[Node, str | None]] = []
    anchors: dict[str | None, Node] = {}
    values = 0
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            node, anchor = open_nodes.pop()
            node.end = event.end_mark.index if node.is_flow else node.children[-1].end
            node.size += sum(child.size for child in node.children)
        elif isinstance(event, yaml.NodeEvent):
            node = _node(event, file, anchors)
            anchor = None if isinstance(event, yaml.AliasEvent) else event.anchor
            values += node.size
            if values > MAX_VALUES:
                raise InputError(
                    f"{file}:{event.start_mark.line + 1}: the file may have {MAX_VALUES} values "  # type: ignore[union-attr]
                    "at most, with aliases expanded. Shorten it."
                )
            if isinstance(event, yaml.CollectionStartEvent):
                open_nodes.append((node, anchor))
                if len(open_nodes) > MAX_DEPTH:
                    raise node.error(f"the file may nest {MAX_DEPTH} levels at most. Flatten it.")
                continue
        else:
            continue
        if anchor:
            anchors[anchor] = node
        if open_nodes:
            open_nodes[-1][0].children.append(node)
        elif node.kind != "value" or node.text:
            yield node


def _node(event: Any, file: str, anchors: dict[str | None, Node]) -> Node:
    node = Node(
        "value", file, event.start_mark.line + 1, event.start_mark.index, event.end_mark.index
    )
    if isinstance(event, yaml.AliasEvent):
        if event.anchor not in anchors:
            raise node.error(f"*{event.anchor} has no complete anchor above it. Write the value.")
        anchors[event.anchor].is_shared = True
        return replace(anchors[event.anchor], start=node.start, end=node.end)
    if isinstance(event, yaml.ScalarEvent):
        node.text = event.value.strip()
    else:
        node.kind = "list" if isinstance(event, yaml.SequenceStartEvent) else "mapping"
        node.is_flow = bool(event.flow_style)
    return node
