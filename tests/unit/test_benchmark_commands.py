"""A benchmark refuses a place for its results before it measures, not after."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
COMMANDS = {
    "compile_cache": ["compile_cache.py"],
    "layers": ["-c", "from topk import layers; layers.main('', 'vLLM', list)"],
}


@pytest.mark.parametrize(
    ("command", "place", "cause"),
    [
        ("compile_cache", ".", "is a folder"),
        ("compile_cache", "file/results.json", "its folder is missing"),
        ("compile_cache", "missing/results.json", "its folder is missing"),
        ("layers", "missing/results.json", "its folder is missing"),
    ],
)
def test_results_that_could_not_be_written(tmp_path, command, place, cause):
    (tmp_path / "file").touch()
    done = subprocess.run(
        [sys.executable, *COMMANDS[command], "--json", tmp_path / place],
        cwd=BENCHMARKS,
        env={**os.environ, "PYTHONPATH": str(BENCHMARKS.parent / "src")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert cause in done.stderr
