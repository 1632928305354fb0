import pytest
from conda_tools import EXAMPLE, RECIPES, ROOT, TABLE, archtable_in, copy_checkout, replace_in, run

# The manual of release 0.1.0, with that release's files.
RELEASED_MANUAL = """
cp -r "$0/add-one" kernels/
cd kernels/add-one
ln -s ../common/setup.py ../common/MANIFEST.in ../common/kernel_build ../../LICENSE .
ln -s ../../common/include csrc/common
ln -s ../../common/runtime add_one/_runtime
cd ../..
mkdir recipes/add-one
rename='s/vortex-topk/add-one/g; s/vortex_topk/add_one/g; s/Exact, stable .* CUDA/Adds one/'
sed "$rename" "$0/recipe/pyproject.toml" > kernels/add-one/pyproject.toml
sed "$rename" "$0/recipe/meta.yaml" > recipes/add-one/meta.yaml
sed "$rename" "$0/recipe/recipe.yaml" > recipes/add-one/recipe.yaml
"""


@pytest.fixture
def checkout(tmp_path):
    return copy_checkout(tmp_path / "checkout")


@pytest.fixture
def example(checkout):
    """A checkout with the tiny kernel added."""
    archtable_in(checkout, "new", "--kernel", EXAMPLE)
    return checkout


@pytest.fixture
def released_example(checkout):
    """The same, as it was done with release 0.1.0."""
    run("bash", "-ec", RELEASED_MANUAL, ROOT / "tests/released", cwd=checkout)
    row = "packages:\n  add-one:\n    groups:\n      portable: {needs: []}\n"
    replace_in(checkout / "archs.yaml", "packages:\n", row)
    archtable_in(checkout, "generate")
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
    assert said.count("built and tested") == len(TABLE.packages)
    assert f"conda install -c {(folder / 'channel').as_uri()}" in said
    return folder
