"""SGLang and vLLM from their wheels, and stand-ins, under `python -m vortex_topk run`."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

RUN = [sys.executable, "-m", "vortex_topk", "run", "--"]
# Those that would bring another PyTorch, and the rest that the plugin loader and top-k import.
WHEELS = {
    "sglang": (
        "sglang==1.0.1 flashinfer-python==0.7.8",  # SGLang's own kernels use its CUTLASS headers
        "aiohttp apache-tvm-ffi ipython meteorjson msgspec psutil pybase64 pydantic pyzmq "
        "requests tqdm triton",
    ),
    "vllm": (
        "vllm==0.36.0 xgrammar==0.2.9",
        "aiohttp apache-tvm-ffi cachetools cbor2 llguidance msgspec pillow psutil pybase64 "
        "pydantic pyzmq regex requests transformers",
    ),
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def path_with(*folders):
    return os.pathsep.join(map(str, filter(None, [*folders, os.environ.get("PYTHONPATH")])))


def install(name, factory):
    """PYTHONPATH, with that framework on it."""
    if find_spec(name):
        return path_with()
    (wheels, imports), folder = WHEELS[name], str(factory.mktemp(name))
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", folder]
    # These wheels serve every interpreter: none has a library that is built for one and used here.
    tags = ["--only-binary=:all:", "--python-version=3.12"]
    tags += [f"--platform=manylinux_2_{glibc}_x86_64" for glibc in (27, 28, 34)]
    subprocess.run([*pip, *tags, "--no-deps", *wheels.split()], check=True)
    subprocess.run([*pip, *imports.split()], check=True)
    return os.pathsep.join([path_with(), folder]).lstrip(os.pathsep)


@pytest.fixture(scope="module")
def sglang_path(tmp_path_factory):
    return install("sglang", tmp_path_factory)


@pytest.fixture(scope="module")
def vllm_path(tmp_path_factory):
    return install("vllm", tmp_path_factory)


def worker(name, device):
    return [sys.executable, str(Path(__file__).with_name(f"{name}_worker.py")), device]


def run(command, **variables):
    return subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)


def run_script(script, folder, files):
    """Under `run`, beside these modules."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    done = run([*RUN, sys.executable, "-c", script], PYTHONPATH=path_with(folder))
    assert done.returncode == 0, done.stderr
    return done


def assert_replaced(done, framework, calls):
    assert done.stdout.endswith("replaced, and right\n"), done.stderr
    assert " alone, as " not in done.stderr
    for call in calls:
        assert done.stderr.count(f"vortex_topk replaces {framework}'s {call} (") == 1


@pytest.mark.slow
@pytest.mark.parametrize("allowed_plugins", ["", "another"])
def test_an_sglang_worker_uses_our_kernel_and_says_so_once(sglang_path, device, allowed_plugins):
    command = [*RUN, *worker("sglang", device.type)]
    done = run(command, PYTHONPATH=sglang_path, SGLANG_PLUGINS=allowed_plugins)
    assert_replaced(done, "SGLang", ["DSATopKBackend.topk_func", "DSATopKBackend.topk_transform"])


@pytest.mark.slow
def test_the_newer_indexers_of_sglang_use_our_kernel(sglang_path, device):
    done = run([*RUN, *worker("sglang_v4", device.type)], PYTHONPATH=sglang_path)
    calls = [f"topk_transform_{kind}" for kind in ("paged_v2", "ragged_v2", "bf16_small")]
    assert_replaced(done, "SGLang", [*calls, "topk", "topk_page_transform", "qsa_fast_topk"])


@pytest.mark.slow
@pytest.mark.parametrize("allowed_plugins", [{}, {"VLLM_PLUGINS": ""}])
def test_a_vllm_worker_uses_our_kernel_and_says_so_once(vllm_path, device, allowed_plugins):
    done = run([*RUN, *worker("vllm", device.type)], PYTHONPATH=vllm_path, **allowed_plugins)
    calls = ["SparseIndexerTopk.forward", "SparseIndexerTopk.forward_prefill"]
    assert_replaced(done, "vLLM", calls)


@pytest.mark.slow
@pytest.mark.parametrize("name", WHEELS)
def test_installing_the_package_changes_nothing_in_a_framework(name, request):
    assert run([*RUN, "true"]).returncode == 0
    done = run(worker(name, "cpu"), PYTHONPATH=request.getfixturevalue(f"{name}_path"))
    assert done.stdout.endswith("not replaced; imported: False\n"), done.stderr


def test_a_call_whose_signature_changed_is_left_alone_and_named_once(tmp_path):
    changed = """
class SparseIndexerTopk:
    def forward(self, logits, seq_lens, topk_indices): return "theirs"
    def forward_prefill(self, logits, row_starts, row_ends, topk_indices, topk_tokens): pass
    def takes_bf16_logits(self, logits, topk_tokens, num_rows): return False
"""
    script = """
from importlib.metadata import entry_points
import vllm
entry_points(group="vllm.general_plugins")["vortex_topk"].load()()
from vllm.model_executor.layers.indexer_topk import SparseIndexerTopk as Topk
print(Topk().forward(1, 2, 3), Topk().forward(1, 2, 3))
print([name for name, method in vars(Topk).items() if hasattr(method, "__wrapped__")])
"""
    files = {"vllm/__init__.py": "", "vllm/model_executor/layers/indexer_topk.py": changed}
    done = run_script(script, tmp_path, files)
    assert done.stdout == "theirs theirs\n['forward_prefill']\n"
    assert done.stderr.count("forward alone, as its parameters have changed to (self, logits,") == 1
    assert done.stderr.count("deep_select_topk alone, as this version has no such function") == 1


def test_a_module_that_a_framework_lacks_is_named(tmp_path):
    script = "import sglang, vortex_topk._frameworks.sglang as plugin; plugin.register()"
    done = run_script(script, tmp_path, {"sglang/__init__.py": ""})
    assert done.stderr.count("dsv4.topk alone, as this version has no such module") == 1


@pytest.mark.parametrize("is_changed", [False, True])
def test_run_wraps_the_find_of_vortex_before_it_is_imported_by_name(tmp_path, is_changed):
    first = "request" if is_changed else "op_name"
    files = {
        "vortex_torch/__init__.py": "from .custom_ops import find",
        "vortex_torch/custom_ops/__init__.py": (
            f"def find({first}, backend='flashinfer', **kwargs): return lambda: print"
        ),
        "sitecustomize.py": "print('started')",
    }
    script = "from vortex_torch import find; print(find('topk_output')().__name__)"
    done = run_script(script, tmp_path, files)
    assert done.stdout.split()[-2:] == ["started", "print" if is_changed else "topk_output"]
    assert done.stderr.count("vortex_topk leaves Vortex's") == is_changed
    assert done.stderr.count("vortex_topk replaces Vortex's") == (not is_changed)


def test_run_declares_the_plugin_and_keeps_the_exit_code():
    script = """
from importlib.metadata import entry_points
print(entry_points(group="sglang.srt.plugins")["vortex_topk"].load().__module__)
raise SystemExit(7)
"""
    done = run([*RUN, sys.executable, "-c", script])
    assert (done.returncode, done.stdout) == (7, "vortex_topk._frameworks.sglang\n"), done.stderr


def test_run_explains_a_cache_that_it_cannot_write():
    done = run([*RUN, "true"], XDG_CACHE_HOME=__file__)
    assert done.returncode == 1
    assert "Set XDG_CACHE_HOME" in done.stderr
