"""Installs the peers' packages, builds each behind a small launcher, and calls them."""

import ctypes
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from .cases import Case

PACKAGES = ("flashinfer-python==0.6.14", "sglang==1.0.1", "apache-tvm-ffi")
_INCLUDES = {
    "baselines": (),
    "flashinfer": ("flashinfer/data/include",),
    "sglang": ("sglang/kernels/jit/include", "sglang/kernels/jit/csrc", "tvm_ffi/include"),
}


def build(cache: Path, capability: str) -> None:
    """Compile whichever libraries `cache` lacks. `capability` is written as 9.0."""
    missing = [name for name in _INCLUDES if not (cache / f"{name}.so").exists()]
    if not missing:
        return
    cache.mkdir(parents=True, exist_ok=True)
    arch = capability.replace(".", "")
    with tempfile.TemporaryDirectory() as packages:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        subprocess.run([*pip, "--target", packages, *PACKAGES], check=True)
        for name in missing:
            print(f"building {name}", file=sys.stderr)
            nvcc = ["nvcc", "-std=c++20", "-O3", "-DNDEBUG", "-shared", "-Xcompiler=-fPIC"]
            nvcc += ["--expt-relaxed-constexpr", f"-arch=sm_{arch}", f"-DSGL_CUDA_ARCH={arch}0"]
            nvcc += [f"-I{packages}/{folder}" for folder in _INCLUDES[name]]
            source = Path(__file__).with_name(f"{name}.cu")
            subprocess.run([*nvcc, str(source), "-o", str(cache / f"{name}.so")], check=True)


class Peers:
    def __init__(self, cache: Path) -> None:
        self._libraries = {
            name: ctypes.CDLL(str(cache.resolve() / f"{name}.so")) for name in _INCLUDES
        }
        self._workspace = torch.zeros(2**22, dtype=torch.uint8, device="cuda")

    def able_to_run(self, case: Case) -> dict[str, Callable[[Case], Tensor]]:
        n, bf16 = case.shape.n, case.scores.dtype == torch.bfloat16
        symbols = {"FlashInfer": ("flashinfer", "flashinfer_bf16" if bf16 else "flashinfer_fp32")}
        if bf16 and n <= 16384:
            symbols["SGLang"] = ("sglang", "sglang_plain")
            symbols["SGLang, overlapped"] = ("sglang", "sglang_overlapped")
        if bf16 and n <= 4096:
            symbols["block sort"] = ("baselines", "block_sort")
        return {name: partial(self._select, *symbol) for name, symbol in symbols.items()}

    def empty_kernel(self, overlapped: bool = False) -> None:
        self._call("baselines", "empty_kernel", int(overlapped))

    def _select(self, library: str, symbol: str, case: Case) -> Tensor:
        tensors = case.scores, case.pages, case.lengths, case.out
        self._call(library, symbol, *map(_pointer, tensors), *case.shape, _pointer(self._workspace))
        return case.out

    def _call(self, library: str, symbol: str, *arguments: object) -> None:
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        if error := getattr(self._libraries[library], symbol)(*arguments, stream):
            raise RuntimeError(f"{symbol} failed with CUDA error {error}")


def _pointer(tensor: Tensor) -> ctypes.c_void_p:
    return ctypes.c_void_p(tensor.data_ptr())
