import re

import pytest
from conda_tools import EXAMPLE, archtable_in, copy_checkout, replace_in, run


@pytest.fixture
def checkout(tmp_path):
    return copy_checkout(tmp_path / "checkout")


@pytest.fixture
def example(checkout):
    """A checkout with the tiny kernel added, by running what the manual says to."""
    manual = (checkout / "docs/adding-a-recipe.md").read_text()
    run("bash", "-ec", re.search(r"```sh\n(.*?)```", manual, re.S)[1], cwd=checkout)
    entry = re.search(r"```yaml\n(.*?)```", manual, re.S)[1]
    replace_in(checkout / "archs.yaml", "packages:\n", entry)
    archtable_in(checkout, "generate")
    assert (checkout / "recipes" / EXAMPLE / "conda_build_config.yaml").exists()
    return checkout
