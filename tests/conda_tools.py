"""Drives the real conda tools, each from its own environment under .tools."""

import asyncio
import functools
import hashlib
import http.server
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import rattler
from packaging_samples import library_files, write_package

from archtable.building.toolbox import CHANNEL, SPECS, Toolbox
from archtable.embedded.core.versions import Version
from archtable.embedded.table.load import load

ROOT = Path(__file__).resolve().parents[1]
TOOLBOX = Toolbox((ROOT / ".tools").resolve())
TABLE = load()
KERNELS = {name: row for name, row in TABLE.packages.items() if row.groups}
RECIPES = [f"--recipe={name}" for name in KERNELS]
CLIENTS = ["conda", "micromamba"]
EXAMPLE = "add-one"
ENVIRONMENTS = {
    **SPECS,
    "actionlint": ["actionlint", "shellcheck", "jq"],
    "clients": ["python=3.12", "conda>=25", "micromamba>=2"],
    "disassembler": ["cuda-cuobjdump", "cuda-nvdisasm"],
    "lint": ["conda-smithy>=3.50"],
    "make": ["cmake", "make"],
    "oldest-python": ["python=3.10", "pip"],
    "pinning": ["conda-forge-pinning"],
    "pixi": ["pixi"],
    "redis": ["redis-server"],
    "rsync": ["rsync"],
    "s3": ["seaweedfs"],
}

isolated = TOOLBOX.isolated


def ensure(name, specs=None):
    return TOOLBOX.ensure(name, specs or ENVIRONMENTS[name])


@contextmanager
def served(folder):
    """The folder's address on the loopback interface."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def pip_environment(folder, *requirements, python=sys.executable):
    """A plain virtualenv's bin folder, and variables that show it nothing of this checkout."""
    run(python, "-m", "venv", folder)
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run(folder / "bin/pip", "install", *requirements, env=env)
    return folder / "bin", env


def run(*command, check=True, env=None, cwd=None):
    done = subprocess.run(
        list(map(str, command)),
        env=env,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert not check or done.returncode == 0, done.stdout[-6000:]
    return done


def archtable_in(folder, *arguments, check=True):
    """A copy of the checkout runs its own tool."""
    source = folder / "src" if (folder / "src/archtable").is_dir() else ROOT / "src"
    env = {**os.environ, "PYTHONPATH": str(source)}
    return run(sys.executable, "-m", "archtable", *arguments, env=env, cwd=folder, check=check)


def client(name, verb, prefix, *arguments, channels=(CHANNEL,), driver="", check=True):
    """An empty `driver` is a machine without one."""
    command = [ensure("clients") / "bin" / name, verb, "--yes", "--prefix", prefix]
    command += ["--override-channels", *(word for c in channels for word in ("-c", c))]
    return run(*command, *arguments, env=client_variables(driver), check=check)


def client_variables(driver=""):
    env = {**isolated(), "CONDA_OVERRIDE_CUDA": driver}
    env |= {f"{tool}_ADD_PIP_AS_PYTHON_DEPENDENCY": "false" for tool in ("CONDA", "MAMBA")}
    # conda trusts this bundle. A micromamba inside an environment would trust only that one's.
    if bundle := env.get("REQUESTS_CA_BUNDLE"):
        env.setdefault("MAMBA_SSL_VERIFY", bundle)
    return env


def solve(name, prefix, *specs, **options):
    """Each chosen package's build string."""
    return planned(client(name, "create", prefix, "--dry-run", "--json", *specs, **options).stdout)


def solved_version(address):
    """Of vortex-topk, by rattler. Also checks that each chosen file is there, whole."""
    with tempfile.TemporaryDirectory() as cache:
        options = {"gateway": rattler.Gateway(cache), "platforms": ["linux-64", "noarch"]}
        records = asyncio.run(rattler.solve([address], ["vortex-topk"], **options))
    for record in records:
        with urllib.request.urlopen(record.url) as file:
            assert hashlib.sha256(file.read()).digest() == record.sha256
    (version,) = {str(record.version) for record in records}
    return version


def planned(output):
    plan = json.JSONDecoder().raw_decode(output[output.index("{\n") :])[0]["actions"]["LINK"]
    return {each["name"]: each.get("build_string") or each["build"] for each in plan}


def installed(prefix):
    records = (json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json"))
    return {record["name"]: f"{record['version']}={record['build']}" for record in records}


def compilers(toolkit):
    """That toolkit's bin folder, and the variables that it runs under."""
    gcc = TABLE.variant(Version.parse(str(toolkit))).gcc
    specs = [
        f"cuda-version={toolkit}",
        "cuda-nvcc",
        "cuda-cuobjdump",
        "cuda-cudart-static",
        f"gxx={gcc}",
    ]
    prefix = ensure(f"nvcc-{toolkit}", specs)
    return prefix / "bin", isolated(prefix)


def render(root, recipe):
    """Every output of every variant of recipe.yaml, as index records."""
    command = [ensure("rattler-build") / "bin/rattler-build", "build", "--render-only"]
    command += ["--recipe", root / "recipes" / recipe / "recipe.yaml"]
    done = subprocess.run(command, env=isolated(), capture_output=True, check=True)
    for output in json.loads(done.stdout):
        built, needs = output["recipe"]["build"], output["recipe"]["requirements"]
        pins = output["build_configuration"]["subpackages"]
        yield {
            **output["recipe"]["package"],
            "build": built["string"],
            "build_number": built["number"],
            "subdir": output["build_configuration"]["target_platform"],
            "depends": [
                spec
                if isinstance(spec, str)
                else "{name} =={version} {build_string}".format(
                    **pins[spec["pin_subpackage"]["name"]]
                )
                for spec in needs["run"]
            ],
            "constrains": needs.get("run_constraints", []),
        }


def write_rendered(root, recipe, folder, *, newest_first=False, **changes):
    """The real recipe's packages, with a token library in place of a compiled one."""
    table = load(root / "archs.yaml")
    toolkits = {table.packages[recipe].build_string(each): each for each in table.built}
    records = sorted(render(root, recipe), key=lambda r: r["build_number"], reverse=newest_first)
    for order, record in enumerate(records):
        files = {f"share/{record['name']}/source-digest": record["build"][-7:].encode()}
        record["timestamp"] = 1_700_000_000_000 + order * 1000
        if record["subdir"] != "noarch":
            files |= library_files(table, recipe, toolkits[record["build"]])
            record |= changes
        write_package(folder, record, files)
    return folder


def copy_checkout(folder):
    """The sources as a new clone has them, sharing this one's tool environments."""
    litter = shutil.ignore_patterns("__pycache__", "*.so", "*.manifest.json", "*.egg-info")
    for name in ("src", "scripts", "kernels", "recipes", "variants", "schemas", "docs"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=litter)
    for built in folder.glob("kernels/*/build"):
        shutil.rmtree(built)
    for name in ("archs.yaml", "LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    return with_shared_tools(folder)


def with_shared_tools(folder):
    for each in (folder, TOOLBOX.folder):
        each.mkdir(exist_ok=True)
    (folder / ".tools").symlink_to(TOOLBOX.folder)
    return folder


def unpack_released_collection(folder):
    with tarfile.open(ROOT / "tests/released/collection.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def freeze_table(checkout):
    """For tests that name toolkits, and must outlive a bump of the real table."""
    (checkout / "archs.yaml").write_bytes((ROOT / "tests/released/archs.yaml").read_bytes())
    archtable_in(checkout, "generate")
    return checkout


def replace_in(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
