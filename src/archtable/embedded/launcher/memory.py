"""Lets only as many compilers run as the memory holds, however many the build starts."""

from __future__ import annotations

import fcntl
import os
import re
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from .processes import run

_LEAST_SHARE = 3 * 2**30  # a file with PyTorch's headers takes over 2
# How gcc, nvcc and the shell under it say that a step got SIGKILL, as from a lack of memory.
_KILLED = re.compile(rb"(?m)^Killed$|Killed signal terminated program|died due to signal 9")


class Room(NamedTuple):
    """Each running compiler holds a lock on a file of the folder, so a dead one holds no place."""

    folder: str
    budget: int

    def run(self, words: Sequence[str]) -> tuple[int, bytes]:
        """Its exit code and its stderr. One that is killed runs once more, alone."""
        for threads in (threads_of(words), sys.maxsize):
            with tempfile.TemporaryFile(dir=self.folder) as said:
                with self._place(threads):
                    code = run(words, errors=said)
                    self._note_peak()
                said.seek(0)
                text = said.read()
            if not (was_killed := code == -signal.SIGKILL or (code > 0 and _KILLED.search(text))):
                break
        if was_killed:
            text += b"This compile was killed twice, the second time alone. It needs more memory.\n"
        return code, text

    @contextmanager
    def _place(self, threads: int) -> Iterator[None]:
        path = os.path.join(self.folder, f"running-{threads}-{os.getpid()}")
        # Only the first in the queue looks, so narrow calls cannot starve a wide one.
        with _locked(os.path.join(self.folder, "queue")):
            while (busy := self._busy()) and (busy + threads) * self._share() > self.budget:
                time.sleep(0.2)
            place = _locked(path)
        try:
            yield
        finally:
            os.unlink(path)
            place.close()

    def _busy(self) -> int:
        threads = 0
        for count, name in self._numbered("running"):
            with suppress(FileNotFoundError), open(os.path.join(self.folder, name)) as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    threads += count
        return threads

    def _share(self) -> int:
        return max([_LEAST_SHARE, *(size for size, _ in self._numbered("peak"))])

    def _note_peak(self) -> None:
        if (peak := resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024) > self._share():
            open(os.path.join(self.folder, f"peak-{peak}"), "w").close()

    def _numbered(self, kind: str) -> list[tuple[int, str]]:
        names = (name for name in os.listdir(self.folder) if name.startswith(f"{kind}-"))
        return [(int(name.split("-")[1]), name) for name in names]


def threads_of(words: Sequence[str]) -> int:
    """nvcc's --threads compiles that many targets side by side, and 0 means one a core."""
    text = " ".join(words)
    asked = re.findall(r" (?:--threads|-t)[ =]?(\d+)\b", text)
    targets = len(set(re.findall(r"arch=(compute_\w+)", text))) or 1
    return min(targets, int(asked[-1]) or len(os.sched_getaffinity(0))) if asked else 1


def _locked(path: str) -> IO[str]:
    file = open(path, "w")  # noqa: SIM115 (closing it is what unlocks it)
    fcntl.flock(file, fcntl.LOCK_EX)
    return file
