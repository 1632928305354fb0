"""What `check` runs in the environment's own Python, which may be old and lacks archtable.

Its argument is a task in JSON. Its answer goes to the file that the task names.
"""

from __future__ import annotations

import sys

if __name__ == "__main__" and sys.path[:1] == [""]:
    del sys.path[0]  # a source tree in the current folder would hide what is installed

import contextlib
import ctypes
import importlib
import json
import os
import runpy
import traceback
from typing import Any


def load(first: list[str], stubs: list[str], libraries: list[list[str]]) -> dict[str, Any]:
    """Each library in a process of its own: two builds of one operator cannot both register it."""
    import_all(first, stubs)
    faults = []
    for path, *package in libraries:
        # Some find a sibling only because their package has loaded that before them.
        if (fault := _why_not_loaded(path, [])) and (not package or _why_not_loaded(path, package)):
            faults.append(fault)
    return {"faults": faults}


def _why_not_loaded(path: str, modules: list[str]) -> str:
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            for module in modules:
                importlib.import_module(module)
            ctypes.CDLL(path, os.RTLD_NOW)
        except BaseException as error:
            os.write(writing, str(error).encode(errors="replace")[:4000] or b"?")
        os._exit(0)
    os.close(writing)
    has_crashed = os.waitpid(pid, 0)[1]
    with open(reading, errors="replace") as said:
        fault = "it crashed" if has_crashed else said.read()
    return fault and f"{os.path.basename(path)} does not load: {fault.replace(f'{path}: ', '')}"


def import_all(modules: list[str], stubs: list[str]) -> dict[str, Any]:
    """In one process, as a bare extension loads only after PyTorch."""
    for stub in stubs:
        ctypes.CDLL(stub)  # not global, so it serves only a library that asks for it by name
    for module in modules:
        importlib.import_module(module)
    return {}


def check(script: str, ordinal: int, uses_torch: bool, libraries: list[str]) -> dict[str, Any]:
    cuda = importlib.import_module("torch").cuda if uses_torch else None
    if cuda and not cuda.is_available():
        return {"not_run": "this PyTorch cannot use the GPU. `archtable doctor` says why"}
    with cuda.device(ordinal) if cuda else contextlib.nullcontext():
        try:
            runpy.run_path(script)["check"](f"cuda:{ordinal}")
        except NotImplementedError as error:
            # PyTorch raises it too, for an operator that has no CUDA kernel.
            last = traceback.extract_tb(error.__traceback__)[-1]
            if last.filename != script or not (last.line or "").startswith("raise"):
                raise
            return {"not_run": "its check.py is not filled in"}
        if cuda:
            cuda.synchronize()  # a kernel's fault shows only now
    with open("/proc/self/maps", errors="replace") as maps:
        mapped = {line.split(None, 5)[-1].strip() for line in maps}
    if libraries and mapped.isdisjoint(map(os.path.realpath, libraries)):
        return {"not_run": "its check.py never loaded the package's GPU code"}
    return {}


if __name__ == "__main__":
    task = json.loads(sys.argv.pop())
    step, answer_file = globals()[task.pop("step")], task.pop("answer")
    hidden: dict[str, Any] = dict.fromkeys(task.pop("hidden"))
    sys.modules.update(hidden)  # None there fails the import
    try:
        answer = step(**task)
    except BaseException as error:  # a package may even call sys.exit
        traceback.print_exc()
        fault = " ".join(f"{type(error).__name__}: {error}".split())[:500]
        if isinstance(error, ImportError) and (top := str(error.name).split(".")[0]) in hidden:
            fault = f"it imports {top}, which none of its requirements brings. Add that to them."
        answer = {"faults": [fault]}
    with open(answer_file, "w") as file:
        json.dump(answer, file)
    sys.stdout.flush()
    os._exit(0)  # a package's threads and exit hooks are not what is being tried
