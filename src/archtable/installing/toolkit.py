"""A toolkit that fits the destination's PyTorch: the user's own, or NVIDIA's packages on PyPI."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..building.pip_folders import pip_folder
from ..embedded.backend.toolchain import find_nvcc
from ..embedded.core.errors import InputError
from ..embedded.table.nvcc import read_toolkit
from ..wrap.toolkit import Layout
from .destination import Destination
from .driver_stub import add_driver_stub

VARIABLES = ("CUDACXX", "CUDA_HOME", "CUDA_PATH")
_FIRST_MAJOR_ON_PYPI = 13  # earlier packages of that name hold only ptxas
_COMPILER = ["nvcc", "crt", "nvvm", "cudart", "cccl", "nvml", "profiler"]
# PyTorch's CUDA headers include theirs.
_LIBRARIES, _THEIR_HEADER = ["cublas", "curand", "cusolver", "cusparse"], "cusparse.h"


def nvcc_for(place: Destination, cache: Path, scratch: Path, say: Callable[[str], None]) -> Path:
    is_on_pypi, nvcc = place.cuda.major >= _FIRST_MAJOR_ON_PYPI, None
    with suppress(InputError):
        nvcc = find_nvcc()
    objection = _objection(nvcc, place) if nvcc else "there is no nvcc"
    if nvcc and not objection:
        return nvcc
    if not is_on_pypi:
        raise InputError(
            f"PyTorch {place.torch} needs a CUDA {place.cuda.major} toolkit, but {objection}. Name "
            f"one in CUDA_HOME (conda install cuda-toolkit cuda-version={place.cuda}), or install "
            f"a PyTorch for CUDA {_FIRST_MAJOR_ON_PYPI}, whose toolkit pip can fetch."
        )
    say(f"taking CUDA {place.cuda} from NVIDIA's packages on pip's index, as {objection}")
    below = f"nvidia/cu{place.cuda.major}"
    beside_torch = place.torch_folder.parent / below
    parts = _COMPILER + _LIBRARIES * (not (beside_torch / "include" / _THEIR_HEADER).is_file())
    wanted = f"cuda-toolkit[{','.join(parts)}]=={place.cuda}.*"
    fetched = pip_folder(cache / f"toolkit-{place.cuda}-{len(parts)}", wanted, say, with_needs=True)
    add_driver_stub(home := _joined([fetched / below, beside_torch], scratch / "toolkit"))
    return home / "bin/nvcc"


def _objection(nvcc: Path, place: Destination) -> str | None:
    version = read_toolkit(nvcc).version
    # Newer code may call into PyTorch's cudart for what that lacks, and older know too few GPUs.
    if version.major != place.cuda.major or (
        version != place.cuda and place.cuda.major >= _FIRST_MAJOR_ON_PYPI and not _is_named()
    ):
        return f"{nvcc} is CUDA {version}"
    home = Layout.of(nvcc).nvcc.parents[1]
    if not any(
        any(home.glob(f"{top}/{_THEIR_HEADER}")) for top in ("include", "targets/*/include")
    ):
        return f"{home} lacks the libraries' headers"
    return None


def _is_named() -> bool:
    return any(map(os.environ.get, VARIABLES))


def _joined(folders: list[Path], home: Path) -> Path:
    """Laid out as builds expect a toolkit. The first folder to have a file gives it."""
    for folder in folders:
        for file in filter(Path.is_file, folder.rglob("*")):
            place = home / file.relative_to(folder)
            unversioned = place.with_name(f"{place.name.partition('.so.')[0]}.so")
            for link in (place, unversioned) if ".so." in place.name else (place,):
                if not link.exists():
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(file)
    # nvcc looks for its parts beside itself, and builds follow a link to it.
    (home / "bin/nvcc").unlink()
    shutil.copy(folders[0] / "bin/nvcc", home / "bin")
    (home / "lib64").symlink_to("lib")
    return home
