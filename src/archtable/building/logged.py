"""Runs a build into a log, and says which step that shows."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..embedded.core.errors import redacted
from .processes import running

# How the three builders' logs show each step. ninja, and make under CMake, count their own.
_STEPS = {
    r"(\[\d+/\d+\]) \S": r"\1 compiling",
    r"\[ *(\d+%)\] Building ": r"[\1] compiling",
    r"running conda_output|archtable wrap: CUDA": "building",
    r"^number of files: |Writing test files": "packaging",
    r"TEST START|Collecting tests": "testing",
    r"^Packaging |all tests passed": "preparing",
}


def run_logged(
    command: Sequence[str | Path],
    variables: Mapping[str, str],
    log: Path,
    on_step: Callable[[str], None],
    cwd: Path | None = None,
) -> int:
    """`on_step` is called about once a second."""
    try:
        with (
            log.open("w") as output,
            log.open(errors="replace") as lines,
            running(command, variables, output, cwd) as process,
        ):
            step = "preparing"
            while process.poll() is None:
                for line in lines:
                    step = _step_in(line) or step
                on_step(step)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)
            return process.returncode
    finally:  # a builder names a mirror with its password
        log.write_text(redacted(log.read_text(errors="replace")))


def _step_in(line: str) -> str | None:
    matches = ((re.search(pattern, line), step) for pattern, step in _STEPS.items())
    return next((match.expand(step) for match, step in matches if match), None)
