import socket
import subprocess
import time
from pathlib import Path

import pytest
import s3_server
from conda_tools import (
    EXAMPLE,
    KERNELS,
    RECIPES,
    ROOT,
    TABLE,
    archtable_in,
    copy_checkout,
    ensure,
    run,
)
from stand_ins import StandIns


@pytest.fixture
def checkout(tmp_path):
    return copy_checkout(tmp_path / "checkout")


@pytest.fixture(scope="module")
def s3_endpoint(tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as patch,
        s3_server.running(tmp_path_factory.mktemp("s3"), patch) as endpoint,
    ):
        yield endpoint


@pytest.fixture
def redis(tmp_path):
    """The address of a real server on the loopback interface. ccache reads its $$ as $."""
    (port,) = s3_server.free_ports(1)
    command = [ensure("redis") / "bin/redis-server", "--bind", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen([*command, "--requirepass", "pa$sword"], cwd=tmp_path) as server:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        yield f"redis://pa$$sword@127.0.0.1:{port}"
        server.kill()


@pytest.fixture(scope="session")
def gpu(tmp_path_factory):
    """The variables under which a stand-in driver reports one 9.0 GPU. No kernel runs on it."""
    made = StandIns(tmp_path_factory.mktemp("driver"))
    source = Path(__file__).with_name("fake_driver.cpp").read_text()
    return {"LD_LIBRARY_PATH": str(made.compile(made.elsewhere / "libcuda.so.1", source).parent)}


@pytest.fixture
def example(checkout):
    """A checkout with the tiny kernel added."""
    archtable_in(checkout, "new", "--kernel", EXAMPLE)
    return checkout


@pytest.fixture(
    scope="session",
    params=[
        pytest.param(toolkit, marks=[pytest.mark.slow] * (position > 0), id=str(toolkit))
        for position, toolkit in enumerate(TABLE.built)
    ],
)
def toolkit(request):
    return request.param


@pytest.fixture(scope="session")
def dist(toolkit, tmp_path_factory):
    """Both packages, built once for all the tests that read them."""
    folder = tmp_path_factory.mktemp("dist")
    said = run(ROOT / "scripts/build", *RECIPES, "--cuda", toolkit, "--dist", folder).stdout
    assert said.count("built and tested") == len(KERNELS)
    assert f"conda install -c {(folder / 'channel').as_uri()}" in said
    return folder
