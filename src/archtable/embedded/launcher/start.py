"""What the compiles of one build share, and the command that starts each."""

from __future__ import annotations

import json
import os
import shlex
import sys
import tempfile
from typing import NoReturn

from . import caching, memory
from .processes import end_with, run

_SETTINGS, _CALL, _MISSED, _SAID = "settings.json", "call.json", "missed", "said"


def prepare(folder: str, *, budget: int, ccache: str | None, nvcc_folder: str, key: str) -> None:
    """`key` is whatever tells this nvcc and its assembler from others."""
    os.makedirs(folder, exist_ok=True)
    if os.statvfs(folder).f_flag & os.ST_NOEXEC:  # ccache must start a script there
        ccache = None
    settings = {"budget": budget, "ccache": ccache, "nvcc_folder": nvcc_folder, "key": key}
    _write(os.path.join(folder, _SETTINGS), settings)


def command(folder: str, host: str = "", *, may_cache: bool = True) -> list[str]:
    """The words to put before a compiler's own. For nvcc, `host` is the compiler that it runs."""
    return [*_calling("launch"), folder, host, "cache" * may_cache]


def launch(folder: str, host: str, may_cache: str, *words: str) -> NoReturn:
    with open(os.path.join(folder, _SETTINGS)) as file:
        settings = json.load(file)
    room = memory.Room(folder, settings["budget"])
    if not (may_cache and settings["ccache"] and (parsed := caching.Compile.of(words, host))):
        _end_saying(*room.run(words))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        cached = caching.Cached(parsed, scratch, settings["nvcc_folder"], settings["key"])
        call = [folder, settings["budget"], cached.real_words, cached.aliases.folders]
        _write(os.path.join(scratch, _CALL), call)
        # ccache sees aliases. On a miss it starts this script, which runs the command as it was.
        # It has the compiler's name, by which a `wrap` around us knows to step round this cache.
        script = os.path.join(scratch, os.path.basename(parsed.compiler))
        with open(script, "w", errors="surrogateescape") as file:
            file.write(f"#!/bin/sh\nexec {shlex.join([*_calling('miss'), scratch])}\n")
        os.chmod(script, 0o700)
        code = run([settings["ccache"], script, *cached.words], cached.variables)
        was_hit = not os.path.exists(os.path.join(scratch, _MISSED))
        if not code and was_hit and cached.is_outdated():
            anew = cached.variables | {"CCACHE_RECACHE": "1"}
            code = run([settings["ccache"], script, *cached.words], anew)
        if not code:
            cached.write_dependencies()
    end_with(code)


def miss(scratch: str) -> NoReturn:
    with open(os.path.join(scratch, _CALL)) as file:
        folder, budget, words, aliased = json.load(file)
    os.makedirs(os.path.join(scratch, _MISSED), exist_ok=True)
    # ccache calls again if it will not keep a result, as when conda has linked a header meanwhile.
    if os.path.exists(kept := os.path.join(scratch, _SAID)):
        with open(kept, "rb") as earlier:
            _end_saying(0, earlier.read())
    code, said = memory.Room(folder, budget).run(words)
    if not code:
        caching.alias_dependencies(scratch, aliased)
        with open(kept, "wb") as copy:
            copy.write(said)
    _end_saying(code, said)


def _end_saying(code: int, said: bytes) -> NoReturn:
    sys.stderr.buffer.write(said)
    sys.stderr.buffer.flush()
    end_with(code)


def _calling(function: str) -> list[str]:
    code = (
        "import sys; sys.path.append(sys.argv[1]); from launcher import start; "
        f"start.{function}(*sys.argv[2:])"
    )
    return [sys.executable, "-ISc", code, os.path.dirname(os.path.dirname(__file__))]


def _write(path: str, value: object) -> None:
    with open(path, "w") as file:
        json.dump(value, file)
