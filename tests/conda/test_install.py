"""`archtable install`, with the real pip and NVIDIA's real toolkit from pip's index.

A CUDA PyTorch is gigabytes, so only the slow tests have one. The others have its version alone.
"""

import shutil
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from conda_tools import ROOT, TOOLBOX, pip_environment, replace_in, run, served
from packaging_samples import snapshot
from stand_ins import StandIns
from upstream_samples import MIT, SETUPTOOLS, write_project

from archtable.audit.survey import audit
from archtable.doctor.dynamic import SharedObject
from archtable.embedded.core.targets import spell

TABLE = """\
format: 1
build:
  toolkits: [13.0]
  targets: [sm_80, sm_86, sm_90a, compute_90]
  platforms: [linux-64]
  gcc: 11
  glibc: 2.28
packages:
  hard_coded: {python: [3.12], needs: [bf16-mma]}
  top: {python: [3.12]}
"""
DESCRIPTION = 'format: 1\nversion: "{}"\nsource: {{path: ../../{}}}\n'
CHECK = "def check(device):\n    import hard_coded\n    assert hard_coded.answer() == {}\n"
TOP = """\
from setuptools import setup
setup(name="top", version="2", py_modules=["top"], install_requires=["hard_coded"])
"""
OWN_LIBRARY = 'extern "C" int own() { return 0; }'
CACHE = TOOLBOX.folder / "install-cache"  # keeps the toolkit from one run to the next


class User:
    def __init__(self, folder):
        self.folder, self.prefix = folder / "my collection", folder / "env"
        venv.create(self.prefix, symlinks=True)
        self.site = next(self.prefix.glob("lib/python*/site-packages"))
        torch = {"torch/__init__.py": "", "torch/version.py": "cuda = '13.0'\n"}
        torch["torch-2.11.0.dist-info/METADATA"] = (
            "Metadata-Version: 2.1\nName: torch\nVersion: 2.11.0"
        )
        write_project(self.site, torch | {"nvidia/cu13/include/cusparse.h": ""})
        module = "import hard_coded_cuda\ndef answer():\n    return 42\n"
        script = SETUPTOOLS["setup.py"].replace('"cudart"', '"cudart_static"')
        script = script.replace(
            '["module.c"]', '["module.c"], libraries=["stdc++"], library_dirs=[LIB]'
        )
        script = "import os\nLIB = os.environ['CUDA_HOME'] + '/lib64'\n" + script
        files = SETUPTOOLS | {"setup.py": script, "hard_coded/__init__.py": module}
        write_project(self.folder / "one", files)
        write_project(self.folder / "two", {"setup.py": TOP, "top.py": "", "LICENSE": MIT})
        recipes = {
            "hard_coded/package.yaml": DESCRIPTION.format("1.10", "one")
            + "build: {env: {HARD_FORCE_BUILD: 'TRUE'}}\nimports: [hard_coded]\n",
            "hard_coded/check.py": CHECK.format(42),
            "top/package.yaml": DESCRIPTION.format("2", "two")
            + "requirements: {run: [hard_coded]}\nbuild: {compiles_at_run_time: true}\n",
        }
        write_project(self.folder / "recipes", recipes)
        (self.folder / "archs.yaml").write_text(TABLE)
        self.archtable("generate")

    def archtable(self, *arguments, check=True, python=sys.executable, **variables):
        env = TOOLBOX.isolated() | {"PYTHONPATH": str(ROOT / "src"), "XDG_CACHE_HOME": str(CACHE)}
        env |= {"VIRTUAL_ENV": str(self.prefix), "REQUIRE_GPU": "", "CUDA_VISIBLE_DEVICES": ""}
        command = [python, "-m", "archtable", *arguments]
        return run(*command, env=env | variables, cwd=self.folder, check=check)

    def images(self):
        (library,) = self.site.glob("hard_coded_cuda*.so")
        return spell(audit(library)[0].library.images)


@pytest.fixture(scope="module", autouse=True)
def no_wheel_is_kept():
    shutil.rmtree(CACHE / "archtable/wheels", ignore_errors=True)


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


def test_it_builds_for_this_gpu_checks_and_installs_what_it_needs_first(user, gpu):
    said = user.archtable("install", "top", **gpu).stdout
    assert said.index("[1/2] hard_coded") < said.index("[2/2] top")
    assert "cuda:0: check passed on Stand-in (9.0)" in said
    assert "hard-coded 1.10+cu130torch2.11, packaging" in said
    assert user.images() == "sm_90a"
    run(user.prefix / "bin/python", "-c", "import top, hard_coded, packaging", cwd="/")
    shutil.rmtree(user.folder / "recipes")  # the check came with it
    assert user.archtable("check", "hard_coded", **gpu).stdout.endswith("OK\n")


def test_a_second_install_compiles_nothing_and_another_gpu_replaces_it(user):
    user.archtable("install", "hard_coded", "--gpu", "A10")
    assert user.images() == "sm_86"
    said = user.archtable("install", "hard_coded", "--archs", "8.6").stdout
    assert ("nothing is compiled" in said, "NOT RUN: there is no GPU" in said) == (True, True)
    user.archtable("install", "hard_coded", "--gpu", "H100")
    assert user.images() == "sm_90a"


def test_the_tool_may_find_its_own_requirements_by_pythonpath(user, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True, with_pip=True)
    path = f"{ROOT / 'src'}:{sysconfig.get_path('purelib')}"
    python = tmp_path / "bare/bin/python"
    user.archtable("install", "hard_coded", "--gpu", "A100", python=python, PYTHONPATH=path)
    assert user.images() == "sm_80"


def test_a_library_finds_nvidias_without_pytorch_and_links_to_the_driver(user, gpu, tmp_path):
    library = StandIns(tmp_path / "theirs").compile(tmp_path / "libcuown.so.1", OWN_LIBRARY)
    (user.site / "nvidia/cu13/lib").mkdir()
    shutil.copy(library, user.site / "nvidia/cu13/lib")
    links = '"cuown", "cuda"], runtime_library_dirs=[LIB], library_dirs=[LIB, LIB + "/stubs"]'
    replace_in(user.folder / "one/setup.py", '"stdc++"], library_dirs=[LIB]', f'"stdc++", {links}')
    with (user.folder / "one/module.c").open("a") as file:
        file.write("int own(void), cuInit(int);\nint start(void) { return own() + cuInit(0); }\n")

    said = user.archtable("install", "hard_coded", "--gpu", "H100").stdout
    assert "loaded 1 library, with every symbol bound" in said
    (module,) = map(SharedObject, user.site.glob("hard_coded_cuda*.so"))
    assert {"libcuown.so.1", "libcuda.so.1"} <= set(module.needed)
    folders = (module.runpath or module.rpath).split(":")
    assert folders[-1] == "$ORIGIN/nvidia/cu13/lib"
    assert not any("archtable-install-" in each for each in folders)
    run(user.prefix / "bin/python", "-c", "import hard_coded", env=gpu, cwd="/")


def test_beside_condas_python_it_loads_no_older_libstdcxx(user):
    links = 'extra_link_args=["-Wl,--enable-new-dtags,-rpath,$ORIGIN"], library_dirs=[LIB]'
    replace_in(user.folder / "one/setup.py", "library_dirs=[LIB]", links)
    with (user.folder / "one/module.c").open("a") as file:
        file.write("void _ZdlPv(void *);\nvoid drop(void *p) { _ZdlPv(p); }\n")  # C++'s delete
    # Without the folder that conda's Python gives the linker, and CMake does not.
    user.archtable("install", "hard_coded", "--gpu", "H100", LDSHARED="gcc -shared")
    code = "import hard_coded; print(open('/proc/self/maps').read())"
    mapped = run(user.prefix / "bin/python", "-c", code, cwd="/").stdout.split()
    (loaded,) = {each for each in mapped if "libstdc++" in each}
    assert Path(loaded).samefile(Path(sys.base_prefix, "lib/libstdc++.so.6"))


def test_a_wheel_requires_what_its_source_forgets(user):
    replace_in(user.folder / "two/setup.py", ', install_requires=["hard_coded"]', "")
    replace_in(user.folder / "recipes/top/package.yaml", "{run:", "{pip: [six >=1.16], run:")
    user.archtable("install", "top", "--gpu", "H100")
    (metadata,) = user.site.glob("top-*.dist-info/METADATA")
    assert "Requires-Dist: hard_coded\nRequires-Dist: six >=1.16\n" in metadata.read_text()
    assert (user.site / "six.py").is_file()


def test_a_failed_check_leaves_the_environment_as_it_was(user, gpu):
    (user.folder / "recipes/hard_coded/check.py").write_text(CHECK.format(41))
    before = snapshot(user.prefix)
    done = user.archtable("install", "hard_coded", check=False, **gpu)
    assert (done.returncode, "fails its check" in done.stdout) == (1, True)
    assert snapshot(user.prefix) == before


def test_so_does_a_pip_that_fails_half_way(user):
    user.archtable("install", "hard_coded", "--gpu", "A10")
    (user.site / "top.py").mkdir()  # pip cannot write the last package's file
    before = snapshot(user.prefix)
    done = user.archtable("install", "top", "--gpu", "H100", check=False)
    assert (done.returncode, "the environment is as it was" in done.stdout) == (1, True)
    assert (snapshot(user.prefix), user.images()) == (before, "sm_86")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"packaging>=20"', '"torch>=2.12"', "beside torch==2.11.0"),
        ("HARD_FORCE_BUILD", "ANOTHER_SWITCH", "it holds no GPU code"),
    ],
)
def test_it_never_replaces_pytorch_or_installs_a_cpu_build(user, old, new, cause):
    replace_in(user.folder / "one/setup.py", old, new)
    before = snapshot(user.prefix)
    done = user.archtable("install", "hard_coded", "--gpu", "H100", check=False)
    assert (done.returncode, cause in done.stdout, snapshot(user.prefix)) == (1, True, before)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "there is no GPU here"),
        (["--gpu", "T4"], "no kernel for"),
        (["--archs", "7.5;8.0"], "no kernel for sm_75"),
        (["--gpu", "V100"], "the last toolkit for sm_70"),
        (["--gpu", "H100", "--prefix", sys.prefix], "without CUDA"),
    ],
)
def test_what_cannot_work_is_refused_before_any_compile(user, options, cause):
    done = user.archtable("install", "hard_coded", *options, check=False)
    assert (done.returncode, cause in done.stdout, "compiling" in done.stdout) == (2, True, False)


def test_a_kept_wheel_goes_into_the_index_for_its_cuda_and_pytorch(user, tmp_path):
    before = snapshot(user.prefix)
    user.archtable("install", "hard_coded", "--gpu", "H100", "--wheel-dir", "few")
    assert snapshot(user.prefix) == before
    refusal = user.archtable("publish", "few", "--to", "channel", check=False).stdout
    archs = refusal.partition('--archs "')[2].partition('"')[0]
    assert archs == "sm_80;sm_86;sm_90a;compute_90"

    user.archtable("install", "hard_coded", "--archs", archs, "--wheel-dir", "all")
    (wheel,) = user.folder.glob("all/hard_coded-1.10+cu130torch2.11-cp312-cp312-manylinux_2_*.whl")
    metadata = zipfile.Path(wheel, "hard_coded-1.10+cu130torch2.11.dist-info/METADATA").read_text()
    assert "Requires-Dist: torch==2.11.*" in metadata
    user.archtable("publish", "all", "--to", "channel")
    user.archtable("verify", "channel")
    with served(user.folder / "channel") as address:
        pip = [sys.executable, "-m", "pip", "--python", user.prefix / "bin/python", "install"]
        run(*pip, "--no-deps", "--index-url", f"{address}/wheels/cu130torch2.11", "hard_coded")
    assert user.images() == archs


@pytest.mark.slow
def test_real_packages_beside_a_real_pytorch(tmp_path):
    """With the tool installed as a user has it: in that environment, outside any collection."""
    tools, env = pip_environment(tmp_path / "venv", ROOT, "torch==2.11.0", "numpy")
    env |= {"XDG_CACHE_HOME": str(tmp_path / "cache"), "VIRTUAL_ENV": str(tools.parent)}

    def archtable(*arguments):
        return run(tools / "archtable", *arguments, env=env, cwd=tmp_path).stdout

    assert "cpu: backend cpu matches" in archtable("install", "vortex-topk", "--gpu", "H100")
    archtable("init")
    archtable("new", "torchsort==0.1.10")
    assert "loaded 2 libraries" in archtable("install", "torchsort", "--gpu", "H100")
    run(tools / "python", "-c", "import torch, torchsort.isotonic_cuda, vortex_topk", cwd="/")
