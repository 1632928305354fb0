"""`archtable check`, on real libraries. With no GPU here, a stand-in driver reports one."""

import json
import sys

import pytest
from binaries import container
from conda_tools import ROOT, run
from stand_ins import StandIns, holding

from archtable.checking.script import IN_A_WHEEL
from archtable.embedded.core.driver import driver_version

TWICE = 'extern "C" int twice(int x) { return 2 * x; }\n'
CHECK = """\
def check(device):
    import ctypes, op
    assert device == "cuda:0"
    assert ctypes.CDLL(op.__path__[0] + "/_C.so").twice(2) == {}
"""


@pytest.fixture
def env(tmp_path):
    made = StandIns(tmp_path)
    made.elsewhere.mkdir()
    return made


def install(env, script=None, source=TWICE, *flags, image="sm_90", init=""):
    env.write("op/__init__.py", init)
    env.compile(env.site / "op/_C.so", holding(container(image)) + source, *flags)
    env.write("op-1.dist-info/METADATA", "Name: op\nVersion: 1\n")
    if script is not None:
        env.write(f"op-1.dist-info/{IN_A_WHEEL}", script)
    files = (path.relative_to(env.site) for path in env.site.glob("op*/*"))
    env.write("op-1.dist-info/RECORD", "".join(f"{file},,\n" for file in files))


def check(env, *options, **variables):
    command = [sys.executable, "-m", "archtable", "check", "op", "--prefix", env.prefix, *options]
    variables = {"PYTHONPATH": str(ROOT / "src"), "CUDA_VISIBLE_DEVICES": "", **variables}
    done = run(*command, env=variables, cwd=env.elsewhere, check=False)
    return done.returncode, done.stdout


def test_a_right_result_passes_and_a_wrong_one_fails(env, gpu):
    install(env, CHECK.format(4))
    code, said = check(env, **gpu)
    assert (code, said.splitlines()[-2:]) == (0, ["cuda:0: check passed on Stand-in (9.0)", "OK"])
    install(env, CHECK.format(5))
    for options in ([], ["--built-with", "13.0"]):
        code, said = check(env, *options, PYTHONOPTIMIZE="1", **gpu)
        assert (code, "FAILED: cuda:0: AssertionError" in said) == (1, True)


@pytest.mark.parametrize(
    ("script", "image", "reason"),
    [
        (None, "sm_90", "it has no check.py"),
        ("import op\n", "sm_90", "has no function check(device)"),
        ("import op\ndef check(device):\n    pass\n", "sm_90", "is not filled in"),
        ("def check(device):\n    print()\n    raise NotImplementedError\n", "sm_90", "not filled"),
        ("def check(device):\n    print()\n", "sm_90", "never loaded the package's GPU code"),
        (CHECK.format(4), "sm_80", "no image fits a 9.0 GPU"),
    ],
)
def test_what_did_not_run_never_passes(env, gpu, script, image, reason):
    install(env, script, image=image)
    code, said = check(env, **gpu)
    assert (code, reason in said.partition("NOT RUN: ")[2], "passed" in said) == (1, True, False)
    assert check(env, "--built-with=13.0", REQUIRE_GPU="1", **gpu)[0] == 1
    code, said = check(env, "--built-with=13.0", **gpu)
    assert (code, said.splitlines()[-1]) == (0, "OK, but no kernel was run")


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("import op; op.missing_kernel()", "NotImplementedError"),
        ("import os; os._exit(0)", "Python stopped (exit code 0)"),
        ("import os; os.abort()", "Python stopped (Aborted)"),
    ],
)
def test_a_check_that_does_not_come_back_fails(env, gpu, body, fault):
    init = "def missing_kernel():\n    raise NotImplementedError\n"
    install(env, f"def check(device):\n    {body}\n", init=init)
    code, said = check(env, "--built-with=13.0", **gpu)
    assert (code, f"FAILED: cuda:0: {fault}" in said) == (1, True)


def test_an_undefined_symbol_fails_though_the_import_hides_it(env):
    lazily = "import ctypes, os\nctypes.CDLL(None).dlopen(f'{__path__[0]}/_C.so'.encode(), 1)\n"
    source = 'extern "C" int absent(); int use() { return absent(); }\n'
    install(env, CHECK.format(4), source, "-Wl,-z,lazy", init=lazily)
    assert env.imports("op")
    code, said = check(env, "--built-with=13.0", "--imports=op")
    assert (code, "_C.so does not load: undefined symbol: absent" in said) == (1, True)


@pytest.mark.parametrize("declared", [[], ["middle >=1"]])
def test_a_recipe_s_test_does_not_lend_what_archtable_brought(env, declared):
    install(env, CHECK.format(4), init="import lent\n")
    env.write("lent.py", "")
    packages = {
        "op": (declared, env.site.glob("op*/*")),
        "archtable": (["python-lent 1.*"], []),
        "middle": (["python-lent"], []),
        "python-lent": ([], [env.site / "lent.py"]),
    }
    (records := env.prefix / "conda-meta").mkdir()
    for name, (depends, paths) in packages.items():
        files = [str(path.relative_to(env.prefix)) for path in paths]
        record = {"name": name, "depends": depends, "files": files}
        (records / f"{name}-1-0.json").write_text(json.dumps(record))
    code, said = check(env, "--built-with=13.0", "--imports=op")
    assert (code, "it imports lent, which none" in said) == ((0, False) if declared else (1, True))


def test_a_library_may_need_its_package_to_load_another_first(env):
    base = env.compile(env.site / "op/libbase.so", "int base() { return 1; }")
    init = "import ctypes\nctypes.CDLL(__path__[0] + '/libbase.so')\n"
    install(env, None, "int base(); int use() { return base(); }", base, init=init)
    assert "loaded 2 libraries" in check(env, "--built-with=13.0")[1]


@pytest.mark.skipif(bool(driver_version()), reason="this machine has a driver")
def test_without_a_driver_its_stub_serves_what_links_to_it(env):
    real = env.compile(env.elsewhere / "libcuda.so.1", 'extern "C" int cuInit() { return 34; }')
    source = 'extern "C" int cuInit(); int use() { return cuInit(); }\n'
    install(env, None, source, real)
    assert "NOT RUN: it cannot be loaded here" in check(env, "--built-with=13.0")[1]
    (stubs := env.prefix / "targets/x86_64-linux/lib/stubs").mkdir(parents=True)
    real.rename(stubs / "libcuda.so")
    code, said = check(env, "--built-with=13.0")
    assert (code, "loaded 1 library" in said, "NOT RUN: there is no GPU" in said) == (0, True, True)
    install(env, None, source)  # as a build that forgot -lcuda
    assert "undefined symbol: cuInit" in check(env, "--built-with=13.0")[1]


def test_a_package_that_is_not_there_is_named(env):
    code, said = check(env)
    assert (code, "'op' is not installed in" in said) == (2, True)
