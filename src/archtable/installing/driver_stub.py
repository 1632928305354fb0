"""A stand-in for the driver's library, to link against. NVIDIA's packages on PyPI have none."""

from __future__ import annotations

import re
from pathlib import Path

from .layers import run_quietly

_IS_A_STUB = 34  # CUDA_ERROR_STUB_LIBRARY


def add_driver_stub(home: Path) -> None:
    names = set(re.findall(r"\bcu[A-Z]\w+", (home / "include/cuda.h").read_text("utf-8")))
    # The header's macros append these, for a program whose threads each have a default stream.
    calls = (name + end for name in sorted(names) for end in ("", "_ptds", "_ptsz"))
    (folder := home / "lib/stubs").mkdir(exist_ok=True)
    aliases = (
        f'int {call}(void) __attribute__((alias("stub")));\n' for call in dict.fromkeys(calls)
    )
    source = folder / "cuda.c"
    source.write_text(f"static int stub(void) {{ return {_IS_A_STUB}; }}\n{''.join(aliases)}")
    options = ["--shared", "--cudart=none", "--no-device-link", "-Xlinker=-soname=libcuda.so.1"]
    run_quietly(
        [home / "bin/nvcc", *options, source, "-o", folder / "libcuda.so"],
        "nvcc cannot use this machine's compiler. Install g++.",
    )
