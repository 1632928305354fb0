"""What a source's C++ and build files show: its libraries, its switches and what it needs."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from .texts import text_of

_CODE = (".cu", ".cuh", ".cpp", ".cc", ".cxx", ".h", ".hpp")
_NOT_BUILT = {"test", "tests", "example", "examples", "docs", "benchmarks", "build", "dist"}
VENDORED = {"third_party", "thirdparty", "3rdparty", "external", "vendor", "cutlass"}
_BUILD_FILE = re.compile(
    r"CMakeLists\.txt|.*\.cmake|Makefile|.*\.mk|(setup|build)\w*\.(py|sh)|pyproject\.toml"
)
_CUDA_OPTION = re.compile(
    r"""(?i:\boption)\s*\(\s*(?!\w*(?:NO|DISABLE|SKIP|WITHOUT|STATIC|SYSTEM)_)((?:\w+_)?CUDA)
    \s+"[^"]*"\s*(?i:OFF|FALSE|0|NO)?\s*\)""",
    re.VERBOSE,
)
_HOST_CPU_OPTION = re.compile(
    r"""(?i:\boption)\s*\(\s*(?!\w*(?:NO|DISABLE|WITHOUT)_)((?:\w+_)?NATIVE)
    \s+"[^"]*"\s*(?:(?i:ON|TRUE|1|YES)|\$\{\w+\})\s*\)""",
    re.VERBOSE,
)
# Instructions that older GPUs lack, by the table's name for the feature.
_INSTRUCTIONS = {"wgmma": r"\bwgmma\.", "cp.async.bulk": r"\bcp\.async\.bulk\b"}
_PACKAGES_OF_HEADERS = {
    "cuda.h": "cuda-driver-dev",
    "nvrtc": "cuda-nvrtc-dev",
    "cuda_profiler_api": "cuda-profiler-api",
    "nvml.h": "cuda-nvml-dev",
    "infiniband/": "rdma-core",
    "netlink/": "libnl",
    "numa.h": "libnuma",
    "nvtx3/": "cuda-nvtx-dev",
    **{name: f"lib{name}-dev" for name in ("cublas", "cufft", "curand", "cusolver", "cusparse")},
    **{name: name for name in ("cudnn", "nccl")},
}


@dataclass(frozen=True)
class Native:
    has_cuda: bool
    uses_cmake: bool
    includes_pytorch: bool
    libraries: list[str]  # conda packages
    empty_submodules: list[str]
    cuda_options: list[str]  # CMake's, which are off unless set
    host_cpu_options: list[str]  # CMake's, which compile for the builder's own CPU unless unset
    features: list[str]


def read_native(top: Path, folder: Path) -> Native:
    paths = files_in(folder)
    own = [path for path in paths if VENDORED.isdisjoint(path.parts)]
    # A binding's GPU code is that of the library which it bundles.
    read = own if any(path.suffix == ".cu" for path in own) else paths
    headers: set[str] = set()
    features: set[str] = set()
    for text in (text_of(folder / path) for path in read if path.suffix in _CODE):
        headers.update(re.findall(r"""#\s*include\s*[<"]([\w./]+)""", text))
        features.update(name for name, mark in _INSTRUCTIONS.items() if re.search(mark, text))
    scripts = {
        str(path): re.sub(r"(?m)(^|\s)#.*", "", text_of(folder / path))
        for path in read
        if _BUILD_FILE.fullmatch(path.name)
    }
    submodules = re.findall(r"(?m)^\s*path\s*=\s*(.+?)\s*$", text_of(top / ".gitmodules"))
    all_scripts = "\n".join(scripts.values())
    reads_above = folder != top and ".." in all_scripts
    in_reach = files_in(top) if reads_above else paths
    return Native(
        has_cuda=any(path.suffix in (".cu", ".cuh") for path in in_reach),
        uses_cmake=any(path.name == "CMakeLists.txt" for path in paths)
        and (
            "setup.py" not in scripts or bool(re.search("(?i)cmake|skbuild", scripts["setup.py"]))
        ),
        includes_pytorch=any(header.startswith(("torch/", "ATen/", "c10/")) for header in headers),
        libraries=[
            package
            for start, package in _PACKAGES_OF_HEADERS.items()
            if any(header.startswith(start) for header in headers)
        ],
        empty_submodules=[path for path in submodules if not any((top / path).glob("*"))],
        cuda_options=sorted(set(_CUDA_OPTION.findall(all_scripts))),
        host_cpu_options=sorted(set(_HOST_CPU_OPTION.findall(all_scripts))),
        features=sorted(features),
    )


def files_in(folder: Path) -> list[Path]:
    """Relative, and the top's first."""
    found = []
    for parent, folders, files in os.walk(folder):
        is_environment = "pyvenv.cfg" in files or "conda-meta" in folders
        folders[:] = sorted(
            name
            for name in folders
            if not (is_environment or name in _NOT_BUILT or name.startswith("."))
        )
        found += [Path(parent, name).relative_to(folder) for name in sorted(files)]
    return found
