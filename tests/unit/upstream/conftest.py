import pytest
import yaml
from forge_samples import add_records, write_compilers
from upstream_samples import write_project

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
RELEASES = [("numpy", "1.26.4"), ("numpy", "2.0"), ("ml_dtypes", "0.5")]
# Compiled packages, and whether each depends on Python.
COMPILED = {"xxhash": False, "python-xxhash": True, "zlib": False, "redis": False, "redis-py": True}


@pytest.fixture(autouse=True)
def small_conda_forge(no_real_conda_forge, tmp_path_factory, monkeypatch):
    mirror = write_compilers(tmp_path_factory.mktemp("mirror"))
    add_records(mirror, "noarch", *((name, "1.0", "0") for name in OTHERS))
    add_records(mirror, "noarch", *((name, version, "0") for name, version in RELEASES))
    for subdir, each in PYTORCHES.items():
        pytorches = [("pytorch", v, f"cuda{cuda}_mkl_py{python}_h0_0") for v, cuda, python in each]
        compiled = [(n, "1", "0", *["python >=3"] * is_python) for n, is_python in COMPILED.items()]
        add_records(mirror, subdir, *pytorches, *compiled)
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", mirror.as_uri())
    return mirror


@pytest.fixture
def described(tmp_path):
    return lambda name: yaml.safe_load((tmp_path / "recipes" / name / "package.yaml").read_text())


@pytest.fixture
def new(archtable, tmp_path, described):
    def run(files, *options):
        result = archtable("new", write_project(tmp_path / "source", files), *options)
        result.recipes = {
            path.name: path.read_text() for path in tmp_path.glob("recipes/*/[mr]e*.yaml")
        }
        if result.recipes:
            result.recipe = yaml.safe_load(result.recipes["recipe.yaml"])
            result.about = described(result.recipe["package"]["name"])
        return result

    return run


@pytest.fixture
def pip_index(tmp_path, monkeypatch):
    """Makes that address pip's only index."""

    def use(address):
        for name in ("INDEX_URL", "EXTRA_INDEX_URL", "FIND_LINKS", "NO_INDEX"):
            monkeypatch.delenv(f"PIP_{name}", raising=False)
        monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
        monkeypatch.setenv("PIP_INDEX_URL", address)

    return use


@pytest.fixture
def add_row(table_file):
    def add(row):
        table_file.write_text(
            table_file.read_text().replace("packages:\n", f"packages:\n  {row}\n")
        )

    return add
