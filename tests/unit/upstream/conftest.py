import json

import pytest

# Release, toolkit and Python of each CUDA build of PyTorch.
PYTORCHES = {
    "linux-64": [
        *(("2.10.0", cuda, python) for cuda in (129, 130, 131) for python in (39, 314)),
        ("2.8.0", 129, 39),
        ("2.11.0", 133, 314),
    ],
    "linux-aarch64": [("2.10.0", 129, 314)],
}
OTHERS = ["pip", "setuptools", "packaging", "numpy", "pyyaml", "ml_dtypes", "scikit-build-core"]


@pytest.fixture(autouse=True)
def small_conda_forge(tmp_path_factory, monkeypatch):
    """A mirror that these tests know the contents of."""
    mirror = tmp_path_factory.mktemp("mirror")
    builds = {
        subdir: [("pytorch", v, f"cuda{cuda}_mkl_py{python}_h0_0") for v, cuda, python in each]
        for subdir, each in PYTORCHES.items()
    }
    for subdir, each in {**builds, "noarch": [(name, "1.0", "0") for name in OTHERS]}.items():
        keys = ("name", "version", "build")
        records = {
            f"{'-'.join(build)}.conda": dict(zip(keys, build, strict=True), build_number=0)
            for build in each
        }
        (mirror / "conda-forge" / subdir).mkdir(parents=True)
        index = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": records}
        (mirror / "conda-forge" / subdir / "repodata.json").write_text(json.dumps(index))
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", mirror.as_uri())


@pytest.fixture
def add_row(table_file):
    def add(row):
        table_file.write_text(
            table_file.read_text().replace("packages:\n", f"packages:\n  {row}\n")
        )

    return add
