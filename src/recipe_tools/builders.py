"""Runs one conda builder on one variant of one recipe."""

import os
import signal
import subprocess
import time
from pathlib import Path

from archtable.core.driver import driver_version, visible_gpus
from archtable.table.model import Variant

from .environments import CHANNEL, ROOT, ensure, isolated

_HEARTBEAT_SECONDS = 30


def run_builder(
    tool: str, recipe: str, variant: Variant, config: Path, scratch: Path, log: Path
) -> bool:
    """Whether the build and its tests passed. The packages are left in scratch/output."""
    prefix = ensure(tool)
    folder = ROOT / "recipes" / recipe
    if tool == "rattler-build":
        command = [str(prefix / "bin/rattler-build"), "build", "--recipe", f"{folder}/recipe.yaml"]
        command += ["--ignore-recipe-variants", "--log-style", "plain"]
        command += ["--output-dir", str(scratch / "output")]
    else:
        command = [str(prefix / "bin/conda"), tool.removeprefix("conda-"), str(folder)]
        command += ["--override-channels", "--no-anaconda-upload", "--croot", str(scratch / "work")]
        command += ["--output-folder", str(scratch / "output")]
    command += ["-m", str(config), "-c", CHANNEL]
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            env={**isolated(prefix), **_test_settings(variant)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        return _wait(process, log) == 0
    finally:
        if process.poll() is None:  # we were interrupted: take the compilers down too
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _test_settings(variant: Variant) -> dict[str, str]:
    driver = driver_version()
    if driver is None:
        return {}
    settings = {}
    if driver < variant.driver_floor:
        # The package's driver constraint binds its own test environment too.
        settings["CONDA_OVERRIDE_CUDA"] = str(variant.toolkit)
    if visible_gpus() and driver.major >= variant.toolkit.major:
        settings["TEST_WITH_CUDA_PYTORCH"] = "1"
    return settings


def _wait(process: subprocess.Popen[bytes], log: Path) -> int:
    started = time.monotonic()
    while True:
        try:
            return process.wait(_HEARTBEAT_SECONDS)
        except subprocess.TimeoutExpired:
            latest = log.read_text(errors="replace").strip().rpartition("\n")[2].strip()
            print(f"    {time.monotonic() - started:4.0f} s  {latest[:80]}")
