import os

import pytest

from archtable.building.logged import run_logged


@pytest.mark.parametrize(
    ("line", "step"),
    [
        ("  [17/29] nvcc -c op.cu", "[17/29] compiling"),
        ("  [  7%] Building CUDA object CMakeFiles/op.dir/op.cu.o", "[7%] compiling"),
    ],
)
def test_a_long_compile_shows_how_far_it_is(tmp_path, line, step):
    steps, seen = [], tmp_path / "seen"

    def on_step(each):
        steps.append(each)
        if each != "preparing" or len(steps) > 5:
            seen.touch()

    script = 'echo "$1"; until [ -e "$2" ]; do sleep 0.05; done'
    assert (
        run_logged(["sh", "-c", script, "-", line, seen], os.environ, tmp_path / "log", on_step)
        == 0
    )
    assert steps[-1] == step
