"""Loads a package with all symbols bound, and runs its check on each kind of GPU."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..doctor.import_path import interpreter_in
from ..embedded.core import elf
from ..embedded.core.driver import driver_version, visible_gpus
from ..embedded.core.manifest import Manifest
from ..embedded.core.rules import Rules
from ..embedded.core.versions import Version
from ..embedded.table.model import module_name
from .package import Installed
from .script import why_unfilled

NO_GPU = "there is no GPU"
_CHILD = Path(__file__).with_name("child.py")
_DRIVER_LIBRARIES = {"libcuda.so.1": "libcuda.so", "libnvidia-ml.so.1": "libnvidia-ml.so"}


@dataclass
class Report:
    passed: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    not_run: list[str] = field(default_factory=list)


def try_package(
    package: Installed,
    rules: Rules,
    *,
    script: Path | None = None,
    imports: Sequence[str] = (),
    toolkit: Version | None = None,
    toolkit_home: Path | None = None,
) -> Report:
    """`script` stands in for the package's own check."""
    if manifest := package.manifest:
        return _self_check(package, manifest)
    report, linked = Report(), package.linked_to()
    uses_torch = "torch" in imports or any(e.startswith(("libtorch", "libc10")) for e in linked)
    homes = [Path(e) for e in (package.prefix, toolkit_home, os.environ.get("CUDA_HOME")) if e]
    stubs = {} if driver_version() else {name: _stub(homes, name) for name in _DRIVER_LIBRARIES}
    if lacking := [name for name, stub in stubs.items() if name in linked and not stub]:
        report.not_run.append(f"it cannot be loaded here, with neither {lacking[0]} nor its stub")
        return report
    found = [str(stub) for stub in stubs.values() if stub]
    libraries = [[str(each), *package.package_of(each)] for each in package.libraries]
    loaded = _ask(package, "load", first=["torch"] * uses_torch, stubs=found, libraries=libraries)
    report.faults += loaded.get("faults", [])
    if imports and not report.faults:
        report.faults += _ask(package, "import_all", modules=imports, stubs=found).get("faults", [])
    if not report.faults:
        count = f"{len(libraries)} {'library' if len(libraries) == 1 else 'libraries'}"
        report.passed.append(f"loaded {count}, with every symbol bound")
        _run_check(package, rules, script or package.script, uses_torch, toolkit, report)
    return report


def _run_check(
    package: Installed,
    rules: Rules,
    script: Path | None,
    uses_torch: bool,
    toolkit: Version | None,
    report: Report,
) -> None:
    gpus = visible_gpus()
    if reasons := list(filter(None, [NO_GPU * (not gpus), why_unfilled(script)])):
        report.not_run += reasons
        return
    assert script
    code = package.gpu_code()
    images = {image for each in code for held in each.library.loadable() for image in held.images}
    paths = [each.path for each in code]
    # A check may start one of the package's programs, and then loads nothing itself.
    paths *= not any(map(_is_compiled, package.programs))
    for ordinal, gpu in enumerate(gpus):
        if gpu.capability in (earlier.capability for earlier in gpus[:ordinal]):
            continue
        verdict = rules.judge(images, gpu.capability, toolkit, driver_version())
        if code and not verdict:
            report.not_run.append(f"cuda:{ordinal}: {verdict.reason}")
            continue
        task = {"script": str(script.absolute()), "ordinal": ordinal, "libraries": paths}
        answer = _ask(package, "check", uses_torch=uses_torch, **task)
        report.faults += [f"cuda:{ordinal}: {fault}" for fault in answer.get("faults", [])]
        report.not_run += filter(None, [answer.get("not_run")])
        report.passed += [f"cuda:{ordinal}: check passed on {gpu}"] * (not answer)


def _self_check(package: Installed, manifest: Manifest) -> Report:
    gpus, module = [gpu.capability for gpu in visible_gpus()], module_name(package.name)
    verdicts = [manifest.build.best_group(manifest.rules, g, driver_version())[1] for g in gpus]
    not_run = [each.reason for each in verdicts if not each] + [NO_GPU] * (not gpus)
    command = [_python(package), "-B", "-m", module, *["--require-gpu"] * (not not_run)]
    variables = _variables() | ({} if any(verdicts) else {"CUDA_VISIBLE_DEVICES": ""})
    with tempfile.TemporaryDirectory() as empty:
        done = subprocess.run(command, cwd=empty, env=variables, stdout=subprocess.PIPE)
    said = done.stdout.decode(errors="replace").splitlines()
    faults = [line.removeprefix("FAILED: ") for line in said if line.startswith("FAILED: ")]
    if done.returncode and not faults:
        faults = [f"python -m {module} {_how_it_ended(done.returncode)}"]
    passed = [line for line in said if line.endswith("matches the reference")]
    return Report(passed, faults, not_run)


def _ask(package: Installed, step: str, **task: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        words = json.dumps({"step": step, "answer": str(answer), "hidden": package.hidden, **task})
        command = [_python(package), "-B", "-c", _CHILD.read_text(), words]
        # A package may have its libraries loaded lazily, which would hide a missing symbol.
        variables = _variables() | {"LD_BIND_NOW": "1"}
        code = subprocess.call(command, cwd=folder, env=variables, stdin=subprocess.DEVNULL)
        if code or not answer.is_file():
            return {"faults": [f"Python {_how_it_ended(code)}"]}
        return dict(json.loads(answer.read_bytes()))


def _how_it_ended(code: int) -> str:
    return f"stopped ({signal.strsignal(-code) if code < 0 else f'exit code {code}'})"


def _python(package: Installed) -> str:
    return str(interpreter_in(package.prefix) or sys.executable)


def _variables() -> dict[str, str]:
    """PYTHONOPTIMIZE would drop a check's assertions, and the others hide what is installed."""
    dropped = ("PYTHONOPTIMIZE", "PYTHONPATH", "REQUIRE_GPU")
    return {name: value for name, value in os.environ.items() if name not in dropped}


def _stub(homes: list[Path], soname: str) -> Path | None:
    patterns = [f"{top}/stubs/{_DRIVER_LIBRARIES[soname]}" for top in ("targets/*/lib", "lib*")]
    return next((path for home in homes for each in patterns for path in home.glob(each)), None)


def _is_compiled(program: Path) -> bool:
    with program.open("rb") as file:
        return file.read(len(elf.MAGIC)) == elf.MAGIC
