"""The whole path: build both recipes, serve the channel, install from it and run."""

import pytest
from conda_tools import (
    KERNELS,
    RECIPES,
    ROOT,
    TABLE,
    archtable_in,
    client,
    installed,
    isolated,
    run,
    served,
)

from archtable.building.toolbox import CHANNEL
from archtable.embedded.core.driver import driver_version

# The first toolkit meets the PyTorch that it was built against, and the others a later one.
OLDEST_PYTORCH, LATER_PYTORCH = "pytorch=2.10", "pytorch>=2.11"


@pytest.fixture(scope="module")
def prefix(toolkit, dist, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("installed") / "env"
    specs = [*KERNELS, "pytest", "hypothesis", "pyyaml", "numpy", "pip"]
    driver = str(max(driver_version(), toolkit)) if driver_version() else ""
    on_cpu = OLDEST_PYTORCH if toolkit == TABLE.built[0] else LATER_PYTORCH
    specs += [] if driver else [on_cpu]
    with served(dist / "channel") as address:
        client("conda", "create", prefix, *specs, channels=[address, CHANNEL], driver=driver)
    return prefix


def test_the_packages_hold_what_the_table_says(toolkit, dist):
    for name, package in KERNELS.items():
        (file,) = dist.glob(f"channel/*/lib{name}-*.conda")
        images = " ".join(map(str, TABLE.variant(toolkit).build_of(package).images))
        archtable_in(ROOT, "audit", file, "--expect", images)
        assert file.stat().st_size < 15e6


def test_a_second_build_is_skipped_and_makes_wheels(toolkit, dist):
    said = run(
        ROOT / "scripts/build", *RECIPES, "--cuda", toolkit, "--dist", dist, "--wheels"
    ).stdout
    assert said.count("up to date") == len(KERNELS)
    tag = f"+cu{toolkit.major}{toolkit.minor}-py3-none-manylinux_2_{TABLE.glibc.minor}_"
    wheels = list(dist.glob(f"wheels/*{tag}*.whl"))
    assert len(wheels) == len(KERNELS)
    assert archtable_in(ROOT, "audit", dist / "wheels").stdout.count("matches its") == len(wheels)


def test_the_installed_packages_pass_their_own_tests(toolkit, prefix, capsys):
    assert all(toolkit.tag in installed(prefix)[name] for name in KERNELS)
    assert (prefix / "share/libvortex-topk/LICENSE-NVIDIA").stat().st_size > 10_000
    for name in KERNELS:
        script = f"import {name.replace('-', '_')} as package; print(package.__version__)"
        version = run(prefix / "bin/python", "-c", script, env=isolated(prefix)).stdout.split()[-1]
        assert installed(prefix)[name].startswith(f"{version}=")
    suites = ["tests/installed", "tests/topk", "tests/vsa"]
    command = [
        prefix / "bin/python",
        "-m",
        "pytest",
        "-q",
        "-rfE",
        "-p",
        "no:cacheprovider",
        *suites,
    ]
    summary = run(*command, env=isolated(prefix), cwd=ROOT).stdout.splitlines()[-1]
    with capsys.disabled():
        print(f"\n{toolkit.tag} on pytorch {installed(prefix)['pytorch']}: {summary}")
        if "skipped" in summary:
            print("  GPU tests that were skipped have NOT RUN.")


@pytest.mark.slow
@pytest.mark.parametrize("toolkit", TABLE.built[:1], indirect=True, ids=str)
def test_the_cudnn_backend_installs_and_compiles_for_blackwell(toolkit, prefix):
    tests = "tests/vsa/cudnn_backend/test_vsa_cudnn_compiles.py"
    command = [
        prefix / "bin/python",
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "--all",
        tests,
    ]
    assert "4 passed" in run(*command, env=isolated(prefix), cwd=ROOT).stdout


def test_doctor_reads_the_installed_packages(toolkit, prefix):
    said = archtable_in(ROOT, "doctor", "--prefix", prefix, "--gpu", "T4", check=False).stdout
    vortex, vsa = (
        said.partition(f"\n{name} ")[2].splitlines()[0]
        for name in ("libvortex-topk", "libvsa-kernel")
    )
    assert "runs natively" in vortex
    assert "cannot run" in vsa
