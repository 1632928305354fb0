"""Compiles GVR ahead of time, with no GPU. build.py runs this with the CuTe DSL on the path.

GVR picks a kernel and its arguments in Python. For each decoding shape this writes that choice to
gvr.json, and the kernel to an object file.
"""

import json
import sys
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

from .inputs import DECODING_KS, DECODING_ROWS, DECODING_WIDTHS, PAGE_SIZE, Shape

MULTIPROCESSORS, SHARED_BYTES = 132, 228 << 10  # of an H100
SCORES, TABLE, LENGTHS, OUT, WORKSPACE = range(-1, -6, -1)  # as gvr.cu numbers the tensors


def choose(host: Any, shape: Shape) -> tuple[Any, list[int]]:
    """The kernel and arguments of `run_varlen`, which itself needs a GPU."""
    rows, n, k = shape
    options = {"hint_free": True, "page_shift": PAGE_SIZE.bit_length() - 1}
    family, kernel, sizes, *more = host._varlen_launcher(rows, n, k, n, 1, 1, **options)
    if family == "main":
        return kernel, [SCORES, TABLE, OUT, WORKSPACE, *sizes, LENGTHS, *more[0]]
    return kernel, [SCORES, TABLE, LENGTHS, OUT, *([sizes] if family == "reg_clus" else sizes)]


def compile_all(objects: Path, choices_file: Path) -> None:
    host: Any = import_module("gvr2_topk_host")
    host._sm_count = lambda: MULTIPROCESSORS
    host._gate_first_call = lambda kernel: kernel
    # The DSL asks the GPU for these, to split a multiprocessor's L1 and shared memory.
    driver: Any = import_module("cutlass.base_dsl.runtime.cuda")
    driver.get_compute_capability_major_minor = lambda *_: (9, 0)
    driver.get_device_attribute = lambda *_: SHARED_BYTES
    names: dict[int, str] = {}
    choices = {}
    for shape in map(Shape._make, product(DECODING_ROWS, DECODING_WIDTHS, DECODING_KS)):
        kernel, arguments = choose(host, shape)
        if id(kernel) not in names:
            name = names[id(kernel)] = f"gvr_{len(names)}"
            kernel.export_to_c(str(objects / f"{name}.o"), function_name=name)
        choices[str(shape)] = {"symbol": f"__tvm_ffi_{names[id(kernel)]}", "arguments": arguments}
    choices_file.write_text(
        json.dumps({"workspace_bytes": host.workspace_bytes(), "by_shape": choices})
    )


if __name__ == "__main__":
    compile_all(*map(Path, sys.argv[1:]))
