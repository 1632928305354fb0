"""Small edits to the table's text. Everything else, comments included, stays byte for byte."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..core.targets import Target
from ..core.versions import Version
from . import document, load
from .document import Node
from .model import Table, Toolkit


@dataclass(frozen=True)
class TableText:
    text: str
    file: str

    def table(self) -> Table:
        return load.parse(self.text, self.file)

    def with_built(self, version: Version) -> TableText:
        return self._insert_in_order(self._node("build", "toolkits"), version, str(version))

    def without_built(self, version: Version) -> TableText:
        parent = self._node("build", "toolkits")
        item = _unshared(parent.items(Version.parse)[version])
        if not parent.is_flow:
            start = self._line_start(item.start)
            if comment := re.match(r"[ \t]*(?=#)", self.text[item.end :]):
                dash = self.text.index("-", start)
                return self._splice(dash, item.end + comment.end(), "")
            return self._splice(start, self._next_line(item.end), "")
        if comma := re.match(r"\s*, *", self.text[item.end :]):
            return self._splice(item.start, item.end + comma.end(), "")
        before = self.text[: item.start].rstrip(" ").removesuffix(",")
        return self._splice(len(before), item.end, "")

    def with_toolkit(self, toolkit: Toolkit, previous: frozenset[Target]) -> TableText:
        def listed(key: str, targets: Iterable[Target]) -> str:
            return f"{key}: [{', '.join(target.number for target in sorted(targets))}]"

        changes = {"adds": toolkit.targets - previous, "drops": previous - toolkit.targets}
        row = ", ".join(listed(key, targets) for key, targets in changes.items() if targets)
        entry = f"{toolkit.version}: {{{row}}}"
        return self._insert_in_order(self._node("toolkits"), toolkit.version, entry)

    def with_rebuild(self, package: str, version: Version, count: int) -> TableText:
        parent = self._node("packages", package)
        rebuilds = parent.entries(str).get("rebuilds")
        entry = f"{version}: {count}"
        if rebuilds is None:
            return self._insert_before(parent, parent.children[0], f"rebuilds: {{{entry}}}")
        if not _unshared(rebuilds).children:
            blank = " " if rebuilds.start == rebuilds.end else ""
            return self._splice(rebuilds.start, rebuilds.end, f"{blank}{{{entry}}}")
        if old := rebuilds.entries(Version.parse).get(version):
            return self._splice(_unshared(old).start, old.end, str(count))
        return self._insert_in_order(rebuilds, version, entry)

    def _node(self, *keys: str) -> Node:
        node = document.parse(self.text, self.file)
        for key in keys:
            node = _unshared(node.entries(str)[key])
        return node

    def _insert_in_order(self, parent: Node, version: Version, entry: str) -> TableText:
        keys = parent.children[:: 2 if parent.kind == "mapping" else 1]
        if later := [key for key in keys if key.value(Version.parse) > version]:
            return self._insert_before(parent, later[0], entry)
        end = parent.children[-1].end
        if parent.is_flow:
            return self._splice(end, end, f", {entry}")
        place = self._next_line(end)
        opening = "" if self.text[:place].endswith("\n") else self._newline
        return self._splice(place, place, opening + self._line_like(keys[-1], entry))

    def _insert_before(self, parent: Node, sibling: Node, entry: str) -> TableText:
        if parent.is_flow:
            return self._splice(sibling.start, sibling.start, f"{entry}, ")
        place = self._line_start(sibling.start)
        return self._splice(place, place, self._line_like(sibling, entry))

    def _line_like(self, sibling: Node, entry: str) -> str:
        return self.text[self._line_start(sibling.start) : sibling.start] + entry + self._newline

    @property
    def _newline(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"

    def _line_start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def _next_line(self, offset: int) -> int:
        return self.text.find("\n", offset) + 1 or len(self.text)

    def _splice(self, start: int, end: int, new: str) -> TableText:
        return replace(self, text=self.text[:start] + new + self.text[end:])


def _unshared(node: Node) -> Node:
    if node.is_shared:
        raise node.error("an alias shares this, so an edit would change two places. Write it out.")
    return node
