"""Why an nvcc call failed, where the cause is one target or the host compiler."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections import deque
from collections.abc import Collection

from ..embedded.core.targets import Target
from ..embedded.launcher.processes import passing_signals
from .nvcc_call import Call
from .plan import Plan

_STEP = (b"#$ ", b"# --error ")
_DEVICE_STEP = re.compile(r'^ptxas |cicc"? |-D__CUDA_ARCH__=.* -E ')
_COMPILE_ERROR = re.compile(r"(?m)^[^#\n].*\berror\b")  # and no lack of memory, say
_LINES_KEPT = 2000


def run_watched(command: list[str], shows_steps: bool) -> tuple[int, str]:
    """The exit code and the end of what a verbose nvcc said, its steps included."""
    lines: deque[bytes] = deque(maxlen=_LINES_KEPT)
    with passing_signals(command, errors=subprocess.PIPE) as process:
        for line in process.stderr or ():
            lines.append(line)
            if shows_steps or not line.startswith(_STEP):
                sys.stderr.buffer.write(line)
                sys.stderr.buffer.flush()
        return process.wait(), b"".join(lines).decode(errors="replace")


def advice(
    plan: Plan,
    call: Call,
    built: Collection[Target],
    failed: list[Target],
    log: str,
    is_probe: bool,
) -> str:
    if re.search(r"unsupported (GNU|clang) version", log):
        return _host_compiler_advice(plan, call, log)
    if is_probe or not failed or not (need := _need(plan, failed[0], built, log)):
        return ""
    name = os.path.basename(call.sources[0])
    if len(call.sources) > 1:
        name = "".join(re.findall(r'--orig_src_file_name "(?:[^"]*/)?(.*?)"', log)[-1:]) or name
    pattern = re.sub(r"[^\w.+-]", "?", name, flags=re.ASCII)
    return (
        f"{name} does not compile for {' or '.join(map(str, failed))}. If {failed[0]} lacks what "
        f'it needs, add `files: {{"{pattern}": {{needs: [{need}]}}}}` to the package\'s row, '
        f"or pass --needs '{pattern}={need}'."
    )


def _host_compiler_advice(plan: Plan, call: Call, log: str) -> str:
    limit = re.search(r"gcc versions later than (\d+)", log)
    takes = f"gcc {limit[1]} at most" if limit else "no such release"
    named = "NVCC_CCBIN, CUDAHOSTCXX (for CMake), and CC and CXX (for PyTorch's builder)"
    return (
        f"nvcc's host compiler is {call.host_compiler}, but CUDA {plan.toolkit.version} takes "
        f"{takes}. Install an older one, and name it in {named}."
    )


def suspects(call: Call, built: Collection[Target], log: str) -> list[Target]:
    """The host's code is parsed first, so a mistake that any GPU would meet never gets this far."""
    step = "".join(re.findall(r"(?m)^#\$ (.*)", log)[-1:])
    if not _DEVICE_STEP.search(step) or not _COMPILE_ERROR.search(log) or _fails_for_the_host(log):
        return []
    in_order = sorted(built, key=lambda each: (each.capability, each.is_ptx))
    found = re.search(r"(?m)^ptxas .*\.compute_(\w+)\.ptx, line \d+; error", log)
    if not found and not call.is_threaded:  # side by side, steps do not say whose the error is
        found = re.search(r"(?:-arch[ =](?:compute|sm)_|\.compute_)(\d+[af]?)", step)
    return [each for each in in_order if each.number == found[1]][:1] if found else in_order


def _fails_for_the_host(log: str) -> bool:
    """With a dependency file, threads or ccache, nvcc may preprocess for a GPU before the host."""
    if not (steps := re.findall(r'(?m)^#\$ (.* )-D__CUDA_ARCH__=\d+ (.*-E .*?)(?: -o ".*)?$', log)):
        return False
    quiet = subprocess.DEVNULL
    return subprocess.call("".join(steps[-1]), shell=True, stdout=quiet, stderr=quiet) == 1


def _need(plan: Plan, failed: Target, built: Collection[Target], log: str) -> str:
    """As a row spells it."""
    errors = "\n".join(re.findall(r"(?m)^ptxas .*error.*", log))
    lacking = {name: need for name, need in plan.features.items() if not need.is_in(failed)}
    if named := [name for name in lacking if f"'{name}" in errors]:
        return max(named, key=len)
    if required := re.findall(r"requires \.target sm_(\d+) or higher", errors):
        return str(max(Target.parse(number).capability for number in required))
    others = {each.cubin for each in built} - {failed.cubin}
    specific = Target(False, failed.capability, "a")
    if "not supported on .target" in errors and failed.suffix != "a" and plan.toolkit.has(specific):
        return "/".join(map(str, sorted({*others, specific})))
    if any(each.capability < failed.capability for each in others):
        return "/".join(map(str, sorted(others)))
    later = [each.capability for each in others or plan.toolkit.targets]
    return str(min((each for each in later if each > failed.capability), default=""))
