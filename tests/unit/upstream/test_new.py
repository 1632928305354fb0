import re

import pytest
import yaml
from forge_samples import add_records
from packaging_samples import snapshot
from upstream_samples import CMAKE, KERNEL, MIT, SETUPTOOLS, write_project

from archtable.checking.script import why_unfilled
from archtable.embedded.table.load import load

TORCH_SCRIPT = """\
import os, numpy, yaml, helper
from setuptools import setup
from torch.utils.cpp_extension import CUDAExtension
open("RAN", "w")
NAME = "their_op"
setup(name=NAME, version="0.10", install_requires=["ml-dtypes>=0.4,<1"], license="BSD",
      entry_points={"console_scripts": ["their-op = their_op:main"]},
      ext_modules=[CUDAExtension("their_op._C", ["op.cu"])])
"""
TORCH = {
    "setup.py": TORCH_SCRIPT,
    "helper.py": "",
    "their_op/__init__.py": "",
    "tests/__init__.py": "",
    "op.cu": "#include <curand_kernel.h>\n" + KERNEL,
    "LICENSE.txt": "Redistribution and use in source\nand binary forms... to endorse or promote",
}


def files_of(folder):
    return {name: data for name, data in snapshot(folder).items() if not name.startswith(".tools")}


def test_a_pytorch_extension(new, archtable, table_file, tmp_path):
    result = new(TORCH)
    assert (result.code, result.err) == (0, "")
    assert not list(tmp_path.rglob("RAN"))
    recipe, needs = result.recipe, result.recipe["requirements"]
    assert (recipe["package"]["version"], recipe["about"]["license"]) == ("0.10", "BSD-3-Clause")
    assert {"numpy", "pyyaml", "pytorch", "libcurand-dev", "libcublas-dev"} <= set(needs["host"])
    assert not {"helper", "os", "torch"} & set(needs["host"])
    assert needs["run"] == ["python", "pytorch * cuda*", "ml_dtypes >=0.4,<1"]
    assert recipe["build"]["python"]["entry_points"] == ["their-op = their_op:main"]
    assert recipe["tests"][0]["script"]["content"][-1].endswith(" --imports torch,their_op")
    assert why_unfilled(tmp_path / "recipes/their_op/check.py") == "its check.py is not filled in"
    assert not any("--force" in text for text in result.recipes.values())
    assert archtable("generate", "--check").code == 0

    table = load(table_file)
    own = table.narrowed_to(package := table.package("their_op"))
    assert [package.build_string(toolkit, *package.abis) for toolkit in own.built] == [
        "cuda129_py314_torch210_1209000",
        "cuda130_py314_torch210_1300000",
    ]
    assert own.platforms == ("linux-64",)
    assert "CUDA 12.8, 13.2: left out, as conda-forge has no CUDA PyTorch 2.10" in result.out


def test_the_sources_own_limits_choose_the_pytorch_and_python(new, table_file):
    new(TORCH | {"PKG-INFO": "Name: x\nRequires-Python: <3.14\nRequires-Dist: torch<2.9\n"})
    assert [abi.tags for abi in load(table_file).package("x").abis] == [["py39", "torch28"]]


def test_a_projects_own_lowest_target_is_left_to_wrap(new):
    result = new(TORCH | {"Makefile": "FLAGS = --generate-code arch=compute_90,code=sm_90"})
    assert [" --force" in text for text in result.recipes.values()] == [False] * 2


def test_pyproject_as_windows_saves_it(new):
    settings = """\
[build-system]
requires = ["scikit-build-core>=0.9", "cmake", "ninja"]
[project]
name = "Their.Op"
version = "1.0-rc1+cu129"
license = "mit OR apache-2.0"
dependencies = ["numpy~=2.0", "old; python_version<'3.5'", "pytest; extra=='test'"]
"""
    saved = b"\xef\xbb\xbf" + settings.replace("\n", "\r\n").encode()
    recipe = new(CMAKE | {"pyproject.toml": saved, "src/their_op/__init__.py": ""}).recipe
    assert (recipe["package"]["name"], recipe["package"]["version"]) == ("their-op", "1.0rc1")
    assert recipe["about"]["license"] == "MIT OR Apache-2.0"
    needs = recipe["requirements"]
    assert needs["run"] == ["python", "numpy ~=2.0"]
    assert ("cmake" in needs["build"], "cmake" in needs["host"]) == (True, False)


@pytest.mark.parametrize(
    "call",
    [
        'setup(name="op", version="1.2" + suffix(), install_requires=read("requirements.txt"))',
        'settings: dict = {"name": "op", "version": "1.2", "install_requires": ["numpy"]}\n'
        "setup(**settings)",
        'setup(name="op", version=read("op/version.py"), install_requires=("numpy",))',
    ],
)
def test_a_checkout_without_release_metadata(new, call):
    files = {"setup.py": call, "op/__init__.py": "", "requirements.txt": "# Ours\nnumpy  # any\n"}
    recipe = new(files | {"op/version.py": "__version__ = '1.2'" * ("version.py" in call)}).recipe
    assert (recipe["package"]["name"], recipe["package"]["version"]) == ("op", "1.2")
    assert recipe["requirements"]["run"] == ["python", "numpy"]


def test_pytorch_is_found_by_its_headers_alone(new):
    settings = '[build-system]\nrequires = ["scikit-build-core"]\n'
    files = CMAKE | {"pyproject.toml": settings, "op.cpp": "#include <torch/library.h>"}
    result = new(files, "--version", "1")
    assert "pytorch" in result.recipe["requirements"]["host"]


def test_a_source_that_holds_the_collection_is_refused(archtable, tmp_path):
    write_project(tmp_path, CMAKE)
    assert "Keep the collection outside it" in archtable("new", ".").err
    assert not (tmp_path / "recipes").exists()


def test_it_says_what_it_could_not_work_out(new):
    script = """\
import os, torch
from setuptools import setup
if torch.cuda.is_available() or os.getenv("OP_BUILD_CUDA"):
    setup(name="op", version=computed(), install_requires=computed(), setup_requires=["absent"])
"""
    result = new(
        {"setup.py": script, ".gitmodules": "[submodule]\n\tpath = csrc/cutlass\n"}, "--version=1"
    )
    assert result.code == 0
    doubts = ["requirements", "licence", "module", ".cu file", "csrc/cutlass"]
    for doubt in [*doubts, "asks for a GPU", "OP_BUILD_CUDA", "has no absent"]:
        assert doubt in result.err


def test_the_sources_text_stays_text(new):
    result = new(SETUPTOOLS | {"PKG-INFO": "Home-page: https://example.invalid/{{x}}\n"})
    for text in result.recipes.values():
        about = text.partition("\nabout:")[2]
        assert not re.search(r"\{[{%#]|\]", about)
        assert yaml.safe_load(about)["summary"].startswith('Adds "one": ${ { 1 // 0 }} { % raw')
        assert "@name@" in about


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"LICENSE": MIT}, "has none of pyproject.toml"),
        ({"setup.py": "setup(name='op', version=computed())"}, "Give --version"),
        ({"setup.py": "print 'old'"}, "not valid Python"),
        ({"pyproject.toml": "[project"}, "pyproject.toml is not valid"),
        ({"pyproject.toml": "project = 1"}, "pyproject.toml is not valid"),
        (TORCH | {"PKG-INFO": "Name: vsa_kernel\n"}, "already makes vsa-kernel"),
        (TORCH | {"PKG-INFO": "Name: $(x)\n"}, "will not do for conda"),
        (TORCH | {"PKG-INFO": "Requires-Dist: torch>=2.11\n"}, "Add one of 13.3"),
        (TORCH | {"PKG-INFO": "Requires-Dist: torch<1\n"}, "PyTorch<1 for CUDA 12.8"),
    ],
)
def test_a_refused_source_changes_nothing(archtable, tmp_path, files, message):
    source = write_project(tmp_path / "source", files)
    before = files_of(tmp_path)
    result = archtable("new", source)
    assert (result.code, message in result.err) == (2, True), result.err
    assert files_of(tmp_path) == before


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("./absent", "not a file or a folder"),
        ("two words", "no package name"),
        ("cut-1.0.tar.gz", "could not be unpacked"),
        ("built-1.0-py3-none-any.whl", "not a source archive"),
        ("git+file:///repository", "git says"),
        ("git+file:///repository@--force", "a tag, a branch or a commit"),
        ("git+file:///repository#subdirectory=../up", "a folder inside the source"),
        ("git+file:///repository#subdir=hopper", "only subdirectory="),
        ("git@localhost:them/op.git", "git+ssh://"),
        ("http://127.0.0.1/them/op", "git+URL@REF"),
        ("http://[bad/x.tar.gz", "malformed"),
        ("http://127.0.0.1:port/x.tar.gz", "malformed"),
        ("op; python_version ~= '3'", "no package name"),
    ],
)
def test_a_refused_request_names_its_cause(archtable, tmp_path, source, message):
    write_project(tmp_path, {"cut-1.0.tar.gz": b"\x1f\x8b", "built-1.0-py3-none-any.whl": b""})
    result = archtable("new", source)
    assert (result.code, message in result.err) == (2, True), result.err


def test_a_toolkit_that_cannot_be_solved_is_not_promised(new, small_conda_forge, table_file):
    add_records(small_conda_forge, "linux-64", ("cuda-nvml-dev", "12", "0", "cuda-version 12.*"))
    result = new(CMAKE | {"kernel.cu": "#include <nvml.h>\n" + KERNEL})
    assert list(map(str, load(table_file).package("plain-cmake").toolkits)) == ["12.8", "12.9"]
    assert "CUDA 13.0: left out, as the host environment of cuda130 cannot" in result.out


def test_it_says_so_if_none_can(new, table_file):
    result = new(CMAKE | {"kernel.cu": "#include <nvml.h>\n" + KERNEL})
    assert (result.code, "No candidates were found for cuda-nvml-dev" in result.err) == (0, True)
    assert load(table_file).package("plain-cmake").toolkits == ()


def test_a_source_that_needs_no_names_looked_up_needs_no_network(new, tmp_path, monkeypatch):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", (tmp_path / "no mirror").as_uri())
    result = new(CMAKE)
    assert (result.code, "is not checked" in result.err) == (0, True)
