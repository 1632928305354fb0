"""Shares the benchmark among processes, which compile side by side and then time one by one.

cuDNN keeps no compiled kernel on disk, and compiling them all would take as long as the timing.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from threading import Barrier, BrokenBarrierError, Lock
from typing import Any

from . import peers

PARTS = PADDED, UNPADDED, LARGE_BLOCKS = "padded", "unpadded", "large blocks"


def measure_all(cache: Path) -> dict[str, Any]:
    peers.fetch_missing(cache)
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(PARTS), context) as pool:
        compiled, gpu = manager.Barrier(len(PARTS)), manager.Lock()
        tasks = [pool.submit(_measure, part, cache, compiled, gpu) for part in PARTS]
        parts = [task.result() for task in tasks]
    results = {key: value for part in parts for key, value in part.items()}
    return results | {"rows": [row for part in parts for row in part["rows"]]}


def _measure(part: str, cache: Path, compiled: Barrier, gpu: Lock) -> dict[str, Any]:
    try:
        suite = import_module("vsa.suites").Suite(part, cache)
        compiled.wait()
    except BrokenBarrierError:
        return {}  # another part has the error to show
    except BaseException:
        compiled.abort()
        raise
    with gpu:
        results: dict[str, Any] = suite.measure()
    return results
