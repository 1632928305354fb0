"""Runs in nvcc's place: gives the call its targets, runs nvcc, and records what came of it.

It starts once per compiler call, so it imports only the standard library and the embedded core.
"""

from __future__ import annotations

import json
import os
import pickle
import sys
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

from ..embedded.core.errors import Failure, InputError
from ..embedded.core.fatbin import read_library
from ..embedded.core.targets import Target
from ..embedded.launcher import processes, start
from . import cmake, failures
from .nvcc_call import MAKES_CUBIN, MAKES_OBJECT, MAKES_ONE_IMAGE, MAKES_TEXT, Call
from .plan import (
    FIXED_FOLDER,
    HOST_VARIABLE,
    LAUNCHER_FOLDER,
    PLAN_FILE,
    RECORDS_FILE,
    STAND_IN_VARIABLE,
    TRIPWIRE,
    Plan,
    Record,
)

ARE_YOU_THERE = "--is-archtable-standing-in"
# The launcher sees only the command line, and must know of these before it caches a call.
_WRITES_MORE = ["-M", "--generate-", "--dependency-", "-keep", "--keep", "-save-", "--save-"]
_WRITES_MORE += ["-time", "--time", "-dryrun", "--dryrun"]


def main() -> NoReturn:
    started, *arguments = (word for word in sys.argv[1:] if word != TRIPWIRE)
    if flags := os.environ.pop("NVCC_APPEND_FLAGS", "").replace(TRIPWIRE, "").strip():
        os.environ["NVCC_APPEND_FLAGS"] = flags
    scratch = Path(os.environ.pop(STAND_IN_VARIABLE)).parent
    os.environ.pop(HOST_VARIABLE, None)
    if arguments == [ARE_YOU_THERE]:
        sys.exit(STAND_IN_VARIABLE)
    plan: Plan = pickle.loads((scratch / PLAN_FILE).read_bytes())
    call = Call(arguments, os.environ, str(scratch))
    # nvcc finds its parts by the profile beside it, and FindCUDA picks a link of conda's with none.
    nvcc = started if os.path.exists(f"{started}.profile") else os.path.realpath(started)
    if not call.inputs:  # a question, such as --version
        processes.become([nvcc, *arguments])
    sources, is_probe = call.sources, cmake.is_probe(call.sources)
    is_planned = os.path.samefile(started, plan.nvcc) and not is_probe
    if is_planned and plan.fixed_ptxas:
        nvcc = str(scratch / FIXED_FOLDER / "nvcc")
    try:
        targets = _targets(plan, call)
    except Failure as error:
        _record(scratch, Record("".join(sources[:1]), advice=str(error), is_our_doing=True))
        sys.exit("archtable wrap: the list has no target for this call.")
    command = [nvcc, *arguments]
    if targets:
        command = [nvcc, *call.words_for(targets, plan.nvvm)]
        os.environ.update(call.variables)
    command += cmake.native_gpu_options(sources, plan.gpus, scratch)
    if not sources:
        processes.become(command)

    shows_steps = call.has("-v", "--verbose", "-dryrun", "--dryrun")
    command += ["-v"] * (not shows_steps)
    may_cache = is_planned and bool(targets) and not call.hides(*_WRITES_MORE)
    launcher = start.command(
        str(scratch / LAUNCHER_FOLDER), call.host_compiler, may_cache=may_cache
    )
    code, log = failures.run_watched([*launcher, *command], shows_steps)
    built = targets or call.own
    if code > 0:
        failed = failures.suspects(call, built, log)
        if advice := failures.advice(plan, call, built, failed, log, is_probe):
            is_our_doing = bool(set(failed) - call.own)
            _record(scratch, Record(sources[0], advice=advice, is_our_doing=is_our_doing))
    if code == 0 and not is_probe and not call.has(*MAKES_TEXT):
        held = _images_of_output(call, built)
        for source in sources:
            has_kernels = _has_kernels(call, source)
            _record(scratch, Record(source, _names(call.own), _names(held), has_kernels))
    processes.end_with(code)


def _targets(plan: Plan, call: Call) -> set[Target]:
    """None at all leaves the call as it is."""
    own = call.own
    is_buildable = all(map(plan.toolkit.has, own)) and not call.names("native")
    if cmake.is_probe(call.sources):
        # CMake compares what its probe built with what it asked for.
        return set() if is_buildable else set(plan.targets[:1])
    if not call.has(*MAKES_ONE_IMAGE):
        return plan.targets_for(own, call.sources)
    if own and is_buildable:
        return set()
    lowest = min(plan.targets_for(own, call.sources), key=lambda target: target.capability)
    return {lowest.cubin if call.has(*MAKES_CUBIN) else lowest.ptx}


def _images_of_output(call: Call, built: set[Target]) -> set[Target]:
    if not call.has(*MAKES_ONE_IMAGE):
        return built
    return {each.cubin if call.has(*MAKES_CUBIN) else each.ptx for each in built}


def _has_kernels(call: Call, source: str) -> bool:
    """A file of host code alone must not pass for a GPU's share of the build."""
    if not call.has(*MAKES_OBJECT):
        return True
    try:
        library = read_library(Path(call.value("-o", "--output-file") or f"{Path(source).stem}.o"))
    except (InputError, OSError):
        return True
    return bool(library.loadable() or library.link_time_ir)


def _names(targets: Collection[Target]) -> list[str]:
    return list(map(str, sorted(targets)))


def _record(scratch: Path, record: Record) -> None:
    with (scratch / RECORDS_FILE).open("a") as records:
        records.write(json.dumps(asdict(record)) + "\n")
