"""A conda-forge on disk that the tests know the contents of."""

import json

PLATFORMS = ("linux-64", "linux-aarch64")
TOOLKITS = [f"{major}.{minor}" for major in (11, 12, 13, 14) for minor in range(10)]


def add_records(mirror, subdir, *packages):
    """Each is a name, a version, a build string and any dependencies."""
    path = mirror / "conda-forge" / subdir / "repodata.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    records = json.loads(path.read_text())["packages.conda"] if path.exists() else {}
    for name, version, build, *depends in packages:
        record = {"name": name, "version": version, "build": build, "depends": depends}
        records[f"{name}-{version}-{build}.conda"] = record | {"build_number": 0, "subdir": subdir}
    path.write_text(json.dumps({"info": {"subdir": subdir}, "packages.conda": records}))


def write_compilers(mirror, toolkits=TOOLKITS):
    add_records(mirror, "noarch", *(("cuda-version", each, "0") for each in toolkits))
    for subdir in PLATFORMS:
        versions = {
            f"cuda-nvcc_{subdir}": toolkits,
            f"gxx_{subdir}": map(str, range(8, 17)),
            f"sysroot_{subdir}": ["2.17", "2.28"],
            "python": ["3.9", *(f"3.{minor}" for minor in range(10, 15))],
            **{f"cuda-{name}": ["99"] for name in ("nvcc-tools", "cudart-static", "cudart-dev")},
            **{f"lib{name}-dev": ["1"] for name in ("cublas", "curand", "cusolver", "cusparse")},
            **{name: ["1"] for name in ("ninja", "cmake", "make")},
        }
        add_records(mirror, subdir, *((n, v, "0") for n, each in versions.items() for v in each))
    return mirror
