"""What `new` takes from a source's files, and what it leaves open."""

import json
import signal

import pytest
import yaml
from packaging_samples import write_package
from upstream_samples import CMAKE, KERNEL, MIT

from archtable.embedded.table.load import load

GPL = "GNU GENERAL PUBLIC LICENSE\nVersion 3, 29 June 2007"


def project(arguments="", before="", **files):
    script = f'{before}\nsetup(name="op", version="1.0", {arguments})'
    return {"setup.py": script, "op/__init__.py": "", "op.cu": KERNEL, "LICENSE": MIT} | files


@pytest.mark.parametrize(
    ("arguments", "files", "licence"),
    [
        ("", {"LICENSE": f"MIT License\n\nCopyright (c) 2024 Them\n\n{MIT}"}, "MIT"),
        ("license='MIT License'", {"NOTICE": GPL}, "MIT"),
        ("", {"LICENSE": f"{MIT}{' so' * 300}\n\nFrom Net: https://a.example/b\n\n{MIT}"}, "MIT"),
        ("", {"LICENSE": f"{MIT}\n\nFrom Net: https://a.example/b\n\n{GPL}"}, None),
        ("license='GPL-3.0-only'", {}, "GPL-3.0-only"),
        ("license='GPLv3'", {"LICENSE": GPL, "NOTICE": MIT}, None),
        ("license='Proprietary'", {}, None),
        ("license='MIT and proprietary'", {}, None),
        ("classifiers=['License :: Other/Proprietary License']", {}, None),
        ("", {"LICENSE": GPL, "LICENSE-glm": MIT}, None),
        ("", {"LICENSE": f"For research only.\n\nThis bundles glm:\n{MIT}"}, None),
        ("", {"LICENSE": MIT + " and further terms" * 70}, None),
    ],
)
def test_a_text_names_the_licence_only_where_nothing_speaks_against_it(
    new, arguments, files, licence
):
    result = new(project(arguments, **files))
    assert result.about.get("license") == licence
    assert ("fill in `license`" in result.err) == (licence is None)


def test_the_licence_files_that_pyproject_names(new):
    settings = '[project]\nname = "op"\nlicense-files = ["legal/*.txt", "../archs.yaml"]'
    result = new(project(**{"pyproject.toml": settings, "legal/cutlass.txt": ""}))
    assert result.about["license_files"] == ["legal/cutlass.txt", "LICENSE"]


@pytest.mark.parametrize(
    ("files", "run"),
    [
        (project(**{"setup.cfg": "[options]\ninstall_requires =\n  numpy  # any\n"}), ["numpy"]),
        (project("**kw", "kw = dict(install_requires=['numpy'])"), ["numpy"]),
        (project("install_requires=r", "r = ['numpy']\nr += ['pyyaml']"), None),
        (project("install_requires=r", "r = ['numpy']\nr.append('pyyaml')"), None),
        (project("**kw", "kw = {}\nkw['install_requires'] = ['numpy']"), None),
        (project("**computed()"), None),
        (project(**{"setup.cfg": "[options]\ninstall_requires = file: needs.txt"}), None),
    ],
)
def test_requirements_are_whole_or_said_to_be_open(new, files, run):
    result = new(files)
    assert result.about["requirements"].get("run") == run
    assert ("requirements are computed" in result.err) == (run is None)


@pytest.mark.parametrize(
    ("line", "specs", "doubt"),
    [
        ("numpy==1.26.*", ["numpy 1.26.*"], ""),
        ("numpy>=1.0-post1,!=1.2.*", ["numpy >=1.0.post1,!=1.2.*"], ""),
        ("numpy==v2.0+cpu", ["numpy ==2.0"], ""),
        ("numpy; platform_machine=='aarch64'", ["numpy; linux-aarch64"], ""),
        ("numpy; python_version ~= '3'", None, "not valid"),
        ("xxhash", ["python-xxhash"], ""),
        ("zlib", None, "no Python package"),
        ("redis", None, "add redis-py"),
        ("vsa_kernel", ["vsa-kernel"], ""),
    ],
)
def test_a_requirement_keeps_its_meaning(new, line, specs, doubt):
    result = new(project(f"install_requires=[{line!r}]"))
    assert result.about["requirements"].get("run") == specs
    assert doubt in result.err and bool(doubt) == bool(result.err)


def test_a_requirement_of_one_platform_has_a_selector(new):
    result = new(project("""install_requires=["numpy; platform_machine=='x86_64'"]"""))
    test = 'target_platform == "linux-64"'
    assert {"if": test, "then": "numpy"} in result.recipe["requirements"]["run"]
    assert f"- numpy  # [{test}]\n" in result.recipes["meta.yaml"]


def test_conda_forges_own_list_of_names_comes_first(new, small_conda_forge):
    folder = small_conda_forge / "conda-forge"
    record = {"name": "conda-pypi", "version": "1", "build": "0", "build_number": 0}
    names = json.dumps({"redis": {"conda_name": "redis-py"}}).encode()
    files = {"site-packages/conda_pypi/grayskull_pypi_mapping.json": names}
    write_package(folder, record | {"subdir": "noarch"}, files)
    (package,) = folder.glob("noarch/conda-pypi*")
    index = json.loads((folder / "noarch/repodata.json").read_text())
    index["packages.conda" if package.suffix == ".conda" else "packages"][package.name] = record
    (folder / "noarch/repodata.json").write_text(json.dumps(index))
    assert new(project("install_requires=['redis']")).about["requirements"]["run"] == ["redis-py"]


@pytest.mark.parametrize(
    ("version", "files", "found"),
    [
        ('MAJOR + "." + MINOR', {}, "2.5"),
        ('MAJOR + "." + computed()', {}, None),
        ('open("VERSION").read()', {"VERSION": "2.5\n"}, "2.5"),
        ("computed()", {"_six/__init__.py": '__version__ = "1.16.0"'}, None),
        ("computed()", {"op/version.py": '__version__ = "2." + minor'}, None),
        ("computed()", {"CMakeLists.txt": "project(inner VERSION 0.1)"}, None),
    ],
)
def test_a_version_is_read_right_or_asked_for(new, version, files, found):
    script = f'MAJOR = "2"\nMINOR = "5"\nsetup(name="op", version={version})'
    result = new(project(**files) | {"setup.py": script})
    assert result.about["version"] == found if found else "Give --version" in result.err


def test_options_overrule_the_source(new, table_file):
    files = project("install_requires=['torch==2.12.0']", "import torch")
    assert "--pytorch" in new(files).err
    result = new(files, "--name=their-op", "--version=3.1", "--pytorch=2.10", "--needs=clusters")
    assert (result.about["version"], result.about["overrules"]) == ("3.1", ["torch", "version"])
    table = load(table_file)
    package = table.package("their-op")
    assert list(map(str, package.pytorches)) == ["2.10"]
    assert min(each.capability.major for each in table.narrowed_to(package).targets) == 9


BINDING = {
    "CMakeLists.txt": "project(chat VERSION 1.0)\nadd_subdirectory(vendor/core)",
    "vendor/core/CMakeLists.txt": 'option(CORE_CUDA "use CUDA" OFF)\noption(CORE_NO_CUDA "" OFF)',
    "vendor/core/k.cu": "#include <cublas_v2.h>",
}
SETTINGS = '[build-system]\nrequires = ["scikit-build-core"]\n[project]\nname="chat"\nversion="1"'


@pytest.mark.parametrize(
    ("files", "switch"),
    [
        (BINDING, {"options": ["-DCORE_CUDA=ON"]}),
        (
            BINDING | {"pyproject.toml": SETTINGS},
            {"env": {"CMAKE_ARGS": "$CMAKE_ARGS -DCORE_CUDA=ON"}},
        ),
    ],
)
def test_cmakes_cuda_option_is_turned_on(new, files, switch):
    about = new(files).about
    assert (about["build"], "libcublas-dev" in about["requirements"]["host"]) == (switch, True)


def test_a_package_may_compile_at_run_time(new, archtable, tmp_path):
    files = project()
    del files["op.cu"]
    result = new(files)
    assert "compiles_at_run_time" in result.err
    result.about["build"] = {"compiles_at_run_time": True}
    (tmp_path / "recipes/op/package.yaml").write_text(yaml.safe_dump(result.about))
    archtable("generate")
    assert "archtable audit" not in (tmp_path / "recipes/op/meta.yaml").read_text()
    assert "### op\n\nIt compiles its kernels" in (tmp_path / "docs/support.md").read_text()


@pytest.fixture
def interruptible():
    """A shell starts its background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_while_it_writes_leaves_the_row_and_the_recipe(new, archtable, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("archtable.files.flush", lambda _: signal.raise_signal(signal.SIGINT))
        result = new(project())
    assert (result.code, len(result.recipes)) == (130, 2)
    assert archtable("generate", "--check").code == 0


def test_the_licences_of_bundled_libraries_go_along(new):
    bundled = {"csrc/third_party/glm/copying.txt": GPL, "third_party/zip/docs/LICENSE": GPL}
    about = new(project(**bundled)).about
    assert about["license_files"] == ["LICENSE", "csrc/third_party/glm/copying.txt"]
    assert about["license"] == "MIT"


def test_what_the_import_needs_is_required_though_it_is_not_declared(new, add_row):
    add_row("their-base: {}")
    files = {
        "op/__init__.py": "from .inner import thing\nimport op.other, unknown, zlib, json",
        "op/inner/__init__.py": "from . import thing",
        "op/inner/thing.py": "from ..other import x\nfrom their_base import y\nimport yaml",
        "op/other.py": "import numpy.linalg\ntry:\n import packaging\nexcept ImportError:\n pass\n"
        "def later():\n import pip",
        "op/unused.py": "import setuptools",
    }
    result = new(project("install_requires=['numpy>=2']", **files))
    assert result.about["requirements"]["run"] == ["numpy >=2", "their-base", "pyyaml"]
    assert result.about["requirements"]["pip"] == ["pyyaml"]
    assert "unknown" not in result.err


def test_pip_gets_no_second_build_of_a_module_that_is_declared(new):
    files = {"op/__init__.py": "import numpy, xxhash"}
    needs = new(project("install_requires=['numpy-cuda12x']", **files)).about["requirements"]
    assert (needs["pip"], needs["run"][-1]) == (["xxhash"], "python-xxhash")


def test_so_is_what_the_first_kernel_call_needs_but_not_an_optional_part(new):
    files = {
        "op/__init__.py": "def call():\n from ._backend import C\ndef save():\n from . import disk",
        "op/_backend.py": "import packaging\nfrom torch.utils.cpp_extension import load",
        "op/disk.py": "import yaml",
    }
    assert new(project(**files)).about["requirements"]["run"] == ["packaging"]


def test_a_module_that_setup_py_may_do_without_is_required_only_if_it_exists(new):
    script = "try:\n import parrots\nexcept ImportError:\n pass\nif x:\n import numpy, torch_npu"
    result = new(project(before=script))
    assert result.about["requirements"]["host"] == ["cuda-cudart-dev", "pip", "setuptools", "numpy"]
    assert result.err == ""


def test_libraries_are_not_built_a_second_time_without_cuda(new):
    reads = (f"os.getenv('FORCE_{each}', '0') == '1'" for each in ("CUDA", "ONLY_CUDA", "ONLY_CPU"))
    assert new(project(before="\n".join(reads))).about["build"]["env"] == {"FORCE_ONLY_CUDA": "1"}


@pytest.mark.parametrize(
    ("default", "options"),
    [("ON", ["-DOP_NATIVE=OFF"]), ("${NATIVE_DEFAULT}", ["-DOP_NATIVE=OFF"]), ("OFF", None)],
)
def test_nothing_is_built_for_the_builders_own_cpu(new, default, options):
    script = CMAKE["CMakeLists.txt"] + f'option(OP_NATIVE "Use -march=native" {default})'
    about = new(CMAKE | {"CMakeLists.txt": script}).about
    assert about.get("build", {}).get("options") == options


def test_it_takes_the_python_of_the_other_rows(new, add_row, table_file):
    add_row("other: {python: [3.9]}")
    new(project())
    assert list(map(str, load(table_file).package("op").pythons)) == ["3.9"]
