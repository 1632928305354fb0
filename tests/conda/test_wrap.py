"""`archtable wrap` round real builds that hard-code their own lists."""

import os
import signal
import subprocess

import pytest
from conda_tools import compilers, ensure
from wrapped_folder import KERNEL, WGMMA, WRAP, Folder

from archtable.audit.survey import read_file
from archtable.embedded.core.targets import spell

CMAKE = "cmake_minimum_required(VERSION 3.24)\n"
DEVICE_ONLY = "__global__ void kernel(int* values) { values[0] = %s; }\n"
FP8 = """__global__ void product(float* d, unsigned a) {
  asm volatile("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 "
               "{%0,%1,%2,%3},{%4,%4,%4,%4},{%4,%4},{%0,%1,%2,%3};"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a));
}
"""


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def test_each_build_system_is_told_in_its_own_spelling(folder):
    show = ["sh", "-c", 'echo "$TORCH_CUDA_ARCH_LIST $CUDAARCHS"']
    said = folder.wrap("--archs", "sm_86;9.0+PTX", "--", *show).stdout
    assert "8.6;9.0+PTX 86-real;90-real;90-virtual\n" in said
    assert "nvcc compiled nothing" in said
    assert "75-real;80-real" in folder.wrap("--cuda", "12.9", *show).stdout
    assert " 80-real;86-real" in folder.wrap("--package", "vsa-kernel", "--", *show).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--archs", "11.0"], "sm_110 needs CUDA 13.0"),
        (["--cuda", "13.0"], "is CUDA 12.9"),
        (["--package", "vsa"], "no package"),
    ],
)
def test_what_cannot_be_built_is_refused_first(folder, options, message):
    done = folder.wrap(*options, "--", "touch", "ran", check=False)
    assert (done.returncode, (folder.path / "ran").exists()) == (2, False)
    assert message in done.stdout


def test_an_exported_list_is_the_default(folder):
    show = ["sh", "-c", 'echo "$TORCH_CUDA_ARCH_LIST $CUDAARCHS"']
    assert "\n8.6 86-real\n" in folder.wrap(*show, TORCH_CUDA_ARCH_LIST="8.6").stdout
    said = folder.wrap(*show, TORCH_CUDA_ARCH_LIST="", CUDAARCHS="86").stdout
    assert "from CUDAARCHS\n8.6+PTX 86-real;86-virtual\n" in said
    assert "CUDAARCHS: sm_110 needs" in folder.wrap(*show, CUDAARCHS="110", check=False).stdout


def test_option_files_lose_their_targets_and_keep_the_rest(folder):
    inner = '"-gencode" arch=compute_75,code=\\"sm_75,sm_80\\"\n-DTEXT="1 + 1"\n'
    folder.write({"inner": inner, "outer options": "-O2 -optf inner -arch=sm_89"})
    folder.write({"k.cu": f"static_assert(TEXT == 2);\n{KERNEL}"})
    said = folder.build("8.6", "nvcc", "-c", "k.cu", "--options-file", "outer options").stdout
    assert folder.images() == "sm_86"
    assert said.count("with sm_86 in k.cu") == 1
    assert "#$" not in said


def test_force_reaches_the_variables_that_nvcc_reads(folder):
    flags = {"NVCC_PREPEND_FLAGS": "-arch sm_75 -DA", "NVCC_APPEND_FLAGS": "-DB -code=sm_75"}
    folder.write({"k.cu": f"static_assert(A && B);\n{KERNEL}"})
    folder.force("8.6", "nvcc", "-c", "k.cu", **flags)
    assert folder.images() == "sm_86"


def test_each_file_is_widened_from_its_own_lowest_target(folder):
    folder.write({"fp8.cu": FP8})
    steps = "nvcc -arch=sm_75 -c k.cu && nvcc -gencode arch=compute_89,code=sm_89 -c fp8.cu"
    said = folder.build("8.0;8.9", "sh", "-c", steps).stdout
    assert (folder.images(), folder.images("fp8.o")) == ("sm_80;sm_89", "sm_89")
    assert "8.0 (sm_80) GPUs get only part of the code: nothing from fp8.cu" in said


def test_a_gpu_that_gets_no_kernel_fails_the_build_each_time(folder):
    rules = "all: k.o host.o\nk.o: k.cu\n\tnvcc -arch=sm_90a -c $<\nhost.o:\n\tnvcc -c host.cu\n"
    folder.write({"k.cu": WGMMA, "host.cu": "int host() { return 1; }\n", "Makefile": rules})
    for _ in range(2):
        done = folder.build("8.0;9.0a", "make", check=False)
        assert (done.returncode, folder.images()) == (1, "sm_90a")
        assert "8.0 (sm_80) GPUs get no code: k.cu" in done.stdout


@pytest.mark.parametrize(
    ("code", "archs", "failed", "need", "images"),
    [
        (FP8, "8.0;8.9", "sm_80", "8.9", "sm_89"),
        (WGMMA, "9.0;12.0", "sm_90", "wgmma", "sm_90a"),
        (DEVICE_ONLY % "__reduce_add_sync(1, 1)", "7.5;8.0", "sm_75", "8.0", "sm_80"),
        (
            f"#if __CUDA_ARCH__ == 860\n#error\n#endif\n{KERNEL}",
            "8.0;8.6",
            "sm_86",
            "sm_80",
            "sm_80",
        ),
    ],
    ids=["assembler", "feature", "compiler", "preprocessor"],
)
def test_a_failure_for_one_target_gives_the_rule_that_cures_it(
    folder, code, archs, failed, need, images
):
    folder.write({"k.cu": code})
    said = folder.build(archs, "nvcc", "-c", "k.cu", check=False).stdout
    assert f"k.cu does not compile for {failed}." in said
    assert f'files: {{"k.cu": {{needs: [{need}]}}}}' in said
    folder.wrap(f"--needs=k.cu={need}", "--archs", archs, "nvcc", "-c", "k.cu", check=False)
    assert folder.images() == images


def test_no_target_is_blamed_for_a_plain_mistake(folder):
    folder.write({"k.cu": DEVICE_ONLY % "missing()"})
    done = folder.build("8.0;8.6", "nvcc", "-c", "k.cu", check=False)
    assert (done.returncode, "missing" in done.stdout, "--needs" in done.stdout) == (2, True, False)


@pytest.mark.parametrize("code", ["#include <missing.h>\n", "#error missing\n"])
@pytest.mark.parametrize("options", [[], ["-MD", "-MF", "k.d"], ["--threads", "2"]])
def test_nor_for_what_stops_the_preprocessor_on_every_gpu(folder, code, options):
    folder.write({"k.cu": code})
    done = folder.build("8.0;8.6", "nvcc", "-c", "k.cu", *options, check=False)
    assert done.returncode and "missing" in done.stdout
    assert "--needs" not in done.stdout


def test_a_build_may_not_swallow_a_failure_of_our_making(folder):
    folder.write({"k.cu": FP8})
    done = folder.force("8.0", "sh", "-c", "nvcc -arch=sm_89 -c k.cu || true", check=False)
    assert (done.returncode, "--needs 'k.cu=8.9'" in done.stdout) == (1, True)


def test_a_host_compiler_that_is_too_new_is_named_unless_it_is_allowed(folder):
    folder.write({"new-gcc": '#!/bin/sh\nexec gcc -U__GNUC__ -D__GNUC__=40 "$@"\n'})
    (folder.path / "new-gcc").chmod(0o755)
    command = ["nvcc", "-E", "k.cu", "-o", "k.ii", "-ccbin", "./new-gcc"]
    said = folder.build("8.6", *command, check=False).stdout
    assert "host compiler is ./new-gcc, but CUDA 12.9 takes gcc 14 at most" in said
    assert "at most" not in folder.build("8.6", *command, "-allow-unsupported-compiler").stdout


def test_such_a_file_stops_a_list_without_its_architecture(folder):
    done = folder.force("8.9;10.0a", "nvcc", "-c", "k.cu", "-arch=sm_90a", check=False)
    assert done.returncode == 1
    assert "k.cu is built for sm_90a alone" in done.stdout


def test_output_for_one_target_keeps_it_and_is_judged(folder):
    folder.build("8.0;8.6", "nvcc", "-ptx", "-arch=compute_75", "k.cu")
    assert ".target sm_75" in (folder.path / "k.ptx").read_text()
    done = folder.build("8.0", "nvcc", "-cubin", "-arch=sm_75", "k.cu", check=False)
    assert (done.returncode, "GPUs get no code" in done.stdout) == (1, True)


@pytest.mark.parametrize(
    "steps",
    [
        "nvcc -dc -lto -arch=sm_75 $PIC k.cu && nvcc -lto -arch=sm_75 -shared k.o -o out",
        "nvcc -dlto -arch=sm_75 -shared $PIC k.cu -o out",
        "nvcc -dc -gencode 'arch=compute_80,code=[sm_80,lto_80]' $PIC k.cu"
        " && nvcc -arch=sm_80 -shared k.o -o out",
        "nvcc -fatbin -dlto -arch=sm_75 k.cu -o out",
    ],
)
def test_link_time_optimisation(folder, steps):
    folder.build("8.0;8.6", "sh", "-c", steps, PIC="-Xcompiler=-fPIC")
    library = read_file(folder.path / "out", "out").library
    assert [spell(each.images) for each in library.loadable()] == ["sm_80;sm_86"]
    assert [each.number for each in sorted(library.link_time_ir)] == ["80", "86"]


def test_nvcc_is_reached_by_any_path_and_leaves_none_of_ours_behind(folder):
    toolkit = compilers("12.9")[0]
    link = "g++ -shared k.o -o libk.so -Wl,-rpath,$(CUDA_HOME)/lib"
    compile_ = f"{toolkit}/nvcc -arch=sm_75 -Xcompiler=-fPIC -c k.cu"
    folder.write({"Makefile": f"all:\n\t{compile_}\n\t{link}\n"})
    folder.build("8.6", "make")
    assert folder.images("libk.so") == "sm_86"
    assert f"{toolkit.parent}/lib\0".encode() in (folder.path / "libk.so").read_bytes()


def test_a_build_that_clears_its_environment_is_judged_by_its_files(folder):
    command = ["env", "-i", f"PATH={folder.env['PATH']}", "nvcc", "-c", "k.cu", "-arch=sm_90"]
    done = folder.build("8.6", *command, check=False)
    assert (done.returncode, "out of wrap's sight" in done.stdout) == (1, True)


def test_an_nvcc_that_goes_round_the_stand_in_builds_nothing(folder):
    done = folder.build("8.6", "env", "-u", "LD_PRELOAD", "nvcc", "-c", "k.cu", check=False)
    assert (done.returncode, (folder.path / "k.o").exists()) == (1, False)
    assert "needs-its-LD_PRELOAD" in done.stdout


@pytest.mark.slow
def test_sccache_is_stepped_round(folder):
    sccache = ensure("sccache", ["sccache"]) / "bin/sccache"
    folder.build("8.6", sccache, "nvcc", "-arch=sm_75", "-c", "k.cu", "-o", "k.o")
    assert folder.images() == "sm_86"


def test_cmakes_native_is_the_list(folder):
    project = "project(k NONE)\nset(CMAKE_CUDA_ARCHITECTURES native)\nenable_language(CUDA)\n"
    found = 'message("native is ${CMAKE_CUDA_ARCHITECTURES_NATIVE}")\n'
    folder.write({"CMakeLists.txt": f"{CMAKE}{project}{found}add_library(k SHARED k.cu)\n"})
    said = folder.build("8.0;8.6", "sh", "-c", "cmake -B out -GNinja && cmake --build out").stdout
    assert folder.images("out/libk.so") == "sm_80;sm_86"
    assert "native is 80-real;86-real" in said
    assert "CMakeCUDA" not in said


def test_cmakes_findcuda(folder):
    project = "project(k CXX)\nfind_package(CUDA REQUIRED)\nset(CUDA_NVCC_FLAGS -arch=sm_20)\n"
    folder.write({"CMakeLists.txt": f"{CMAKE}{project}cuda_add_library(k SHARED k.cu)\n"})
    folder.build("8.6", "sh", "-c", "cmake -B out -GNinja && cmake --build out")
    assert folder.images("out/libk.so") == "sm_86"


@pytest.mark.parametrize(
    "generator", ["Ninja", pytest.param("Unix Makefiles", marks=pytest.mark.slow)]
)
def test_cmake_in_two_steps(folder, generator):
    project = f"{CMAKE}project(k CUDA)\nadd_library(k SHARED k.cu)\n"
    folder.write(
        {"CMakeLists.txt": project + "set_property(TARGET k PROPERTY CUDA_ARCHITECTURES 75)"}
    )
    said = folder.force("8.6", "cmake", "-B", "out", "-G", generator).stdout
    assert said.count("archtable wrap:") == 1
    folder.force("8.6", "cmake", "--build", "out")
    assert folder.images("out/libk.so") == "sm_86"


def test_the_exit_code_and_signals_are_passed_on(folder):
    assert folder.wrap("sh", "-c", "exit 7", check=False).returncode == 7
    assert folder.wrap("sh", "-c", "kill -KILL $$", check=False).returncode == -signal.SIGKILL
    waiting = "trap 'echo stopped; exit 3' TERM; echo ready; while :; do sleep 0.1; done"
    command = [*WRAP, "--", "sh", "-c", waiting]
    with subprocess.Popen(command, env=folder.env, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        os.kill(process.pid, signal.SIGTERM)
        assert (process.stdout.read(), process.wait()) == ("stopped\n", 3)
