import pytest
from conda_tools import ROOT, run

from recipe_tools.environments import ensure

pytestmark = pytest.mark.slow


def test_the_workflow_passes_actionlint():
    workflows = list(ROOT.glob(".github/workflows/*.yml"))
    assert workflows
    run(ensure("lint") / "bin/actionlint", *workflows)
