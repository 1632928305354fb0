"""Nothing that was built for another list, or from other sources, comes back through `wrap`."""

import os
import shutil
import sys

import pytest
from conda_tools import ensure, run, served
from upstream_samples import write_project, write_sdist
from wrapped_folder import KERNEL, Folder, ccache_misses, toolkit_whose_ptxas_runs

from archtable.audit.survey import read_file
from archtable.embedded.core.targets import spell

MAKEFILE = """\
libk.so: k.o new.o
\tg++ -shared $^ -o $@
k.o: {source}
\tnvcc -arch=sm_75 -Xcompiler=-fPIC -c k.cu
new.o: new.cu
\tnvcc -arch=sm_86 -Xcompiler=-fPIC -c new.cu
"""
BACKEND = """\
import subprocess, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    subprocess.check_call(["nvcc", "-fatbin", "k.cu"])
    with zipfile.ZipFile(f"{folder}/op-1-py3-none-any.whl", "w") as wheel:
        wheel.write("k.fatbin")
        wheel.writestr("op-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: op\\nVersion: 1")
        wheel.writestr("op-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("op-1.dist-info/RECORD", "")
    return "op-1-py3-none-any.whl"
"""


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def test_objects_of_another_list_are_built_again_and_no_others(folder):
    folder.write({"Makefile": MAKEFILE.format(source="k.cu"), "new.cu": KERNEL.replace("ker", "")})
    run("make", env=folder.env, cwd=folder.path)
    unused = shutil.copy(folder.path / "k.o", folder.path / "unused.o")
    date = unused.stat().st_mtime_ns
    folder.build("8.0;8.6", "make")
    assert (folder.images(), folder.images("libk.so")) == ("sm_80;sm_86", "sm_80;sm_86")
    assert unused.stat().st_mtime_ns == date
    assert "up to date" in folder.build("8.0;8.6", "make").stdout
    # The one file that is compiled has nothing for 8.0, but the library has.
    (folder.path / "new.cu").touch()
    said = folder.build("8.0;8.6", "make", "libk.so").stdout
    assert ("-c k.cu" in said, "only part" in said) == (False, True)


def test_an_object_with_gpu_variables_alone_is_built_again(folder):
    folder.write({"Makefile": MAKEFILE.format(source="k.cu"), "k.cu": "__device__ int count;\n"})
    for archs in ("sm_80", "sm_86"):
        folder.build(archs, "make", "k.o")
        assert folder.images() == archs


def test_an_object_that_the_build_will_not_make_again_is_named(folder):
    folder.write({"Makefile": MAKEFILE.format(source=""), "new.cu": KERNEL.replace("ker", "")})
    folder.build("7.5", "make", "k.o")
    done = folder.build("8.6", "make", check=False)
    assert done.returncode == 1
    assert f"made for another list: {folder.path}/k.o" in done.stdout


@pytest.mark.parametrize("installer", ["pip", pytest.param("uv", marks=pytest.mark.slow)])
def test_an_installer_neither_takes_nor_keeps_a_built_wheel(folder, tmp_path, installer):
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    files = {"pyproject.toml": system, "backend.py": BACKEND, "k.cu": KERNEL}
    write_sdist(tmp_path / "files/op-1.tar.gz", files)
    install = [sys.executable, "-m", "pip", "install"]
    if installer == "uv":
        install = [ensure("uv", ["uv"]) / "bin/uv", "pip", "install", "--python", sys.executable]
    for name in ("PIP_NO_CACHE_DIR", "PIP_CACHE_DIR", "UV_NO_CACHE", "UV_CACHE_DIR"):
        folder.env.pop(name, None)

    def images(target):
        return spell(read_file(folder.path / target / "k.fatbin", "").library.images)

    with served(tmp_path / "files") as address:
        install += ["--no-build-isolation", "--no-index", "--find-links", address, "op", "--target"]
        folder.build("8.6", *install, "first")
        run(*install, "plain", env=folder.env, cwd=folder.path)
        folder.build("9.0", *install, "second")
    assert (images("first"), images("second")) == ("sm_86", "sm_90")
    assert "sm_86" not in images("plain")


@pytest.mark.parametrize("how", ["prefix", pytest.param("link", marks=pytest.mark.slow)])
def test_the_builds_own_ccache_never_serves_another_lists_object(folder, how, tmp_path):
    command = ["ccache", "nvcc"]
    if how == "link":
        (tmp_path / "nvcc").symlink_to(f"{sys.prefix}/bin/ccache")
        command, folder.env["PATH"] = ["nvcc"], f"{tmp_path}:{folder.env['PATH']}"
    command += ["-arch=sm_75", "-c", "k.cu", "-o", "k.o"]
    run(*command, env=folder.env, cwd=folder.path)
    for archs in ("sm_80", "sm_86", "sm_80"):
        assert f"with {archs} in k.cu" in folder.build(archs, *command).stdout
        assert folder.images() == archs
    assert ccache_misses(folder.env) == 3


@pytest.mark.parametrize(
    ("start", "options"),
    [
        ("", []),
        pytest.param("", ["-MMD", "-MF", "k.d"], marks=pytest.mark.slow),
        pytest.param("const char* time_built = __TIME__ + 8;\n", [], marks=pytest.mark.slow),
    ],
)
def test_the_cache_sees_every_change_to_the_gpu_code(folder, start, options):
    source = start + (
        "#if __CUDA_ARCH__ == 800\n#include <value.h>\n"
        "__global__ void first_NAME(int* values) { VALUE(values); }\n#endif\n"
    )
    header = "__global__ void header_NAME() {}\n#define VALUE(x) *x = FLAG\n"
    command = ["nvcc", "-c", "k.cu", "-isystem", ".", "-no-compress", *options]

    def built(source_name, header_name, flag):
        folder.write({"k.cu": source.replace("NAME", source_name)})
        folder.write({"value.h": header.replace("NAME", header_name)})
        for name in ("k.cu", "value.h"):  # ccache takes no file that may still be changing
            os.utime(folder.path / name, (1e9, 1e9))
        folder.build("8.0;8.6", *command, NVCC_APPEND_FLAGS=f"-DFLAG={flag}")
        return (folder.path / "k.o").read_bytes()

    first = built("a", "a", 1)
    assert b"first_b" in built("b", "a", 1)
    assert b"header_b" in built("a", "b", 1)
    assert built("a", "a", 2) != first
    again = built("a", "a", 1)
    assert start or (again, ccache_misses(folder.env)) == (first, 4)


def test_host_code_is_not_compiled_again_for_another_list(folder):
    folder.write({"host.cpp": "int host() { return 1; }\n"})
    for archs in ("8.0", "8.6"):
        folder.build(archs, "sh", "-c", "g++ -c host.cpp && ccache g++ -O1 -c host.cpp")
        assert ccache_misses(folder.env) == 2


def test_another_assembler_is_another_key(folder, tmp_path):
    for count, options in enumerate(["", "-O1"], 1):
        home = toolkit_whose_ptxas_runs(f'exec $PTXAS {options} "$@"', tmp_path / f"cuda{count}")
        folder.build("8.6", "nvcc", "-c", "k.cu", CUDA_HOME=home)
        assert ccache_misses(folder.env) == count


def write_old(folder, files):
    """ccache takes no file that may still be changing."""
    write_project(folder, files)
    for name in files:
        os.utime(folder / name, (1e9, 1e9))
    return folder


@pytest.mark.parametrize("compiler", ["nvcc", "ccache g++"])
def test_another_folder_and_python_compile_only_what_reads_a_changed_header(
    folder, tmp_path, compiler
):
    suffix = "cu" if compiler == "nvcc" else "cpp"
    sources = {
        f"plain.{suffix}": '#include <torch.h>\n#include "../up.h"\nconst char* a = TORCH UP;\n',
        f"bound.{suffix}": "#include <Python.h>\nconst char* b = PYTHON;\n",
    }

    def built(place, python, torch="torch-1", up="up-1"):
        site = f"env/python{python}"
        files = {f"src/{name}": text for name, text in sources.items()}
        files[f"{site}/torch.h"] = f'#define TORCH "{torch}"\n'
        files["up.h"] = f'#define UP "{up}"\n'
        files[f"include/{python}/Python.h"] = f'#define PYTHON "python-{python}"\n'
        folder.path = top = write_old(tmp_path / place, files)
        options = f"-I'{top}/{site}' -isystem '{top}/include/{python}' -MD -c"
        steps = [f"{compiler} {options} '{top}/src/{name}' -o {name[:5]}.o" for name in sources]
        folder.build("8.6", "sh", "-c", " && ".join(steps), NVCC_APPEND_FLAGS=f"-L/{python}")
        assert f"{torch}{up}".encode() in (top / "plain.o").read_bytes()
        assert f"python-{python}".encode() in (top / "bound.o").read_bytes()
        assert f"{top}/{site}/torch.h".replace(" ", "\\ ") in (top / "plain.d").read_text()
        return ccache_misses(folder.env)

    assert built("one", "3.12") == 2
    assert built("a longer name", "3.13") == 3
    # The first folder is still there, as it was.
    assert built("two", "3.12", torch="torch-2") == 4
    assert built("three", "3.12", up="up-2") == 5


def test_a_folder_that_outlasts_the_build_gets_its_own_name_in_the_code(folder, tmp_path):
    (tmp_path / "tmp").mkdir()
    for place in ("one", "two"):
        folder.path = write_old(tmp_path / place, {"a.c": "const char* name = __FILE__;\n"})
        folder.build("8.6", "gcc", "-c", folder.path / "a.c", TMPDIR=str(tmp_path / "tmp"))
        assert bytes(folder.path / "a.c") in (folder.path / "a.o").read_bytes()


def test_a_new_header_in_front_of_the_old_one_is_read(folder):
    files = {"a.c": "#include <v.h>\n", "late/v.h": 'char* v = "late";\n', "early/other.h": ""}
    for name in ("late", "early", "early"):
        write_old(folder.path, files | {f"{name}/v.h": f'char* v = "{name}";\n'})
        folder.build("8.6", "gcc", "-Iearly", f"-I{folder.path}/late", "-c", "a.c")
        assert f"{name}\0".encode() in (folder.path / "a.o").read_bytes()


def test_two_machines_share_a_cache_through_redis(folder, tmp_path, redis):
    write_old(folder.path, {"k.cu": KERNEL})
    for machine, misses in (("first", 1), ("second", 0)):
        folder.env["CCACHE_DIR"] = str(tmp_path / machine)
        folder.build("8.6", "nvcc", "-c", "k.cu", CCACHE_REMOTE_STORAGE=redis)
        assert (folder.images(), ccache_misses(folder.env)) == ("sm_86", misses)
        (folder.path / "k.o").unlink()


def test_a_question_and_code_for_this_very_processor_are_not_cached(folder):
    write_old(folder.path, {"a.c": "int a;\n"})
    folder.build("8.6", "sh", "-c", "gcc -mtune=native -c a.c && gcc -c a.c")
    folder.build("8.6", "gcc", "-c", "a.c", "--version")
    assert ccache_misses(folder.env) == 1


def test_a_header_that_conda_links_meanwhile_costs_no_second_compile(folder, tmp_path):
    write_old(folder.path, {"k.cu": f'#include "v.h"\n{KERNEL}', "v.h": "__device__ void f() {}\n"})
    # A new link changes the header's ctime, so ccache keeps nothing.
    script = 'ln v.h "link-$$" && echo "a warning" >&2 && exec $PTXAS "$@"'
    home = toolkit_whose_ptxas_runs(
        f'[ "$1" = --version ] && exec $PTXAS "$@"\n{script}', tmp_path / "cuda"
    )
    said = folder.build("8.6", "nvcc", "-c", "k.cu", "-MD", "-MF", "k.d", CUDA_HOME=home).stdout
    assert (len([*folder.path.glob("link-*")]), said.count("a warning")) == (1, 1)
    assert (folder.images(), ccache_misses(folder.env)) == ("sm_86", 0)
    assert "v.h" in (folder.path / "k.d").read_text()
