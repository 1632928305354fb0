"""Installs and loads FastVideo's, cuDNN's and FlashInfer's kernels for the VSA benchmark."""

import ctypes
import importlib
import importlib.util
import os
import shutil
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

from .names import KITTENS, TRITON, TRITON_MMA

FASTVIDEO = "fastvideo-kernel==0.3.2"
CUDNN = ("nvidia-cudnn-frontend==1.35.1", "nvidia-cutlass-dsl==4.8.1")
FLASHINFER = "flashinfer-python==0.7.8"
_FLASHINFER_NEEDS = ("apache-tvm-ffi", "ninja", "nvidia-ml-py", "packaging", "requests", "tqdm")
DEFAULT_CACHE = Path.home() / ".cache" / "vsa-benchmark"
_KEPT = ("fastvideo_kernel", "fastvideo_kernel.libs")
_PIP = (sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:")
_TRITON_KERNELS = "fastvideo_kernel.triton_kernels.block_sparse_attn_triton"
_TRITON_PASSES = ("triton_block_sparse_attn_forward", "triton_block_sparse_attn_backward")


@dataclass(frozen=True)
class Contender:
    """A module with FastVideo's interface, and the variables that choose its backend."""

    name: str
    module: Any
    variables: dict[str, str]
    triton_passes: dict[str, Any] = field(default_factory=dict)  # in place of FastVideo's own

    @contextmanager
    def chosen(self) -> Iterator[Any]:
        passes = self.triton_passes
        swapped = (
            mock.patch.dict(vars(sys.modules[_TRITON_KERNELS]), passes) if passes else nullcontext()
        )
        with mock.patch.dict(os.environ, self.variables), swapped:
            yield self.module


def prepare_fastvideo(cache: Path) -> None:
    """Install the wheel for Python 3.12 on x86-64, less its bundled copy of the driver."""
    with tempfile.TemporaryDirectory() as scratch:
        wheel = ["--no-deps", "--python-version=3.12", "--platform=manylinux_2_34_x86_64"]
        subprocess.run([*_PIP, *wheel, "--target", scratch, FASTVIDEO], check=True)
        for driver in Path(scratch).glob("fastvideo_kernel.libs/libcuda-*"):
            driver.write_bytes(b"")  # keeps the name, for _fetch_fastvideo
        for folder in _KEPT:
            shutil.rmtree(cache / folder, ignore_errors=True)
            shutil.copytree(Path(scratch, folder), cache / folder)


def prepare_cudnn(cache: Path) -> None:
    subprocess.run([*_PIP, "--upgrade", "--target", cache / "cudnn-site", *CUDNN], check=True)


def prepare_flashinfer(cache: Path) -> None:
    """Without its dependencies, which include a PyTorch. It compiles with the nvcc on PATH."""
    install = [*_PIP, "--upgrade", "--target", str(cache / "flashinfer-site")]
    subprocess.run([*install, "--no-deps", FLASHINFER], check=True)
    subprocess.run([*install, *_FLASHINFER_NEEDS], check=True)


def fetch_missing(cache: Path) -> None:
    """Also has the peers keep their kernels and tuning there, for later runs."""
    _fetch_fastvideo(cache)
    for name, prepare in (("cudnn", prepare_cudnn), ("flashinfer", prepare_flashinfer)):
        if not importlib.util.find_spec(name) and not (cache / f"{name}-site").is_dir():
            prepare(cache)
    os.environ["FLASHINFER_WORKSPACE_BASE"] = str(cache.absolute())
    os.environ["TRITON_CACHE_DIR"] = str(cache.absolute() / "triton-cache")
    os.environ["TRITON_CACHE_AUTOTUNING"] = "1"
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache.absolute() / "inductor-cache")
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # a pool would disturb the timing


def load_cudnn_and_flashinfer(cache: Path) -> None:
    """An installed copy comes first."""
    for name in ("cudnn", "flashinfer"):
        if not importlib.util.find_spec(name):
            site.addsitedir(str(cache / f"{name}-site"))


def load_fastvideo(cache: Path) -> list[Contender]:
    _fetch_fastvideo(cache)
    sys.path.insert(0, str(cache))
    module = importlib.import_module("fastvideo_kernel")
    # If this fails, the package itself falls back to Triton in silence.
    importlib.import_module("fastvideo_kernel._C.fastvideo_kernel_ops")
    return [
        Contender(KITTENS, module, {"FASTVIDEO_VSA_TRITON": "0"}),
        Contender(TRITON, module, {"FASTVIDEO_VSA_TRITON": "1"}),
    ]


def held_to_mma_sync(triton: Contender) -> Contender:
    """Triton reads its switch only as it compiles, so this takes a second copy of the kernels."""
    path = importlib.import_module(_TRITON_KERNELS).__file__
    spec = importlib.util.spec_from_file_location(f"{_TRITON_KERNELS}_held", path)
    assert spec and spec.loader
    sys.modules[spec.name] = copy = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(copy)
    passes = {name: getattr(copy, name) for name in _TRITON_PASSES}
    return Contender(TRITON_MMA, triton.module, triton.variables | {"DISABLE_MMA_V3": "1"}, passes)


def require_mma_sync() -> None:
    """Reads the code that the held copy has run."""
    copy = sys.modules[f"{_TRITON_KERNELS}_held"]
    for function in (
        copy._attn_fwd_sparse.fn,
        copy._attn_bwd_dq_kernel,
        copy._attn_bwd_dkdv_kernel,
    ):
        caches = [cache[0] for cache in function.device_caches.values()]
        codes = [kernel.asm["ptx"] for cache in caches for kernel in cache.values()]
        if not codes or any("wgmma" in code or "mma.sync" not in code for code in codes):
            raise SystemExit("This Triton ignores DISABLE_MMA_V3. Use Triton 3.6.")


def _fetch_fastvideo(cache: Path) -> None:
    if not (cache / _KEPT[0]).is_dir():
        prepare_fastvideo(cache)
    for bundled in cache.glob("fastvideo_kernel.libs/libcuda-*"):
        if bundled.resolve() != Path(_system_driver()):
            bundled.unlink()
            bundled.symlink_to(_system_driver())


def _system_driver() -> str:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise SystemExit("This needs a Hopper GPU, and there is no NVIDIA driver.") from None
    mapped = Path("/proc/self/maps").read_text().split()
    return next(word for word in mapped if "/libcuda.so" in word)
