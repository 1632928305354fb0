import pytest
from conda_tools import replace_in
from graph_samples import write_collection

ROWS = {"proven": "on_request: true, needs: [wgmma]", "waiting": "on_request: yes"}
TRIALS = """\
format: 1
packages:
  proven:
    - {version: 1.0, as: conda, cuda: 12.9, pytorch: 2.10, targets: [sm_90a, sm_100a]}
    - {version: 1.0, as: wheel, cuda: 13.0, targets: [sm_90a], checked_on: H100}
  waiting:
    - {version: 1.0, as: conda, cuda: 12.9, targets: [sm_90a], checked_on: CPU}
"""


@pytest.fixture
def trials(archtable, tmp_path):
    write_collection(tmp_path, {"proven": {}, "waiting": {}, "usual": {}}, rows=ROWS)
    (path := tmp_path / "recipes/trials.yaml").write_text(TRIALS)
    return path


@pytest.fixture
def sections(archtable, trials, tmp_path):
    def read():
        assert archtable("generate").code == 0
        return (tmp_path / "docs/shelf.md").read_text().split("\n## ")[1:]

    return read


def test_only_a_check_on_a_gpu_puts_a_package_on_the_shelf(sections):
    shelf, rest = sections()
    built = "conda: sm_90a and sm_100a (CUDA 12.9, PyTorch 2.10); wheel: sm_90a (CUDA 13.0)"
    assert shelf.endswith(f"| --- |\n| proven | 1.0 |  | 9.0 | {built} | wheel: H100 |\n")
    gpus = "8.6 to 9.0, but not 8.7"
    assert rest.endswith(
        f"--- |\n| waiting | 1.0 |  | {gpus} | conda: sm_90a (CUDA 12.9) | conda: CPU |\n"
    )


def test_another_version_has_none_of_its_trials(sections, tmp_path):
    replace_in(tmp_path / "recipes/proven/package.yaml", '"1.0"', '"1.1"')
    shelf, rest = sections()
    assert ("None yet" in shelf, "| proven | 1.1 |  | 9.0 | not yet | not run |" in rest) == (1, 1)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("H100", "B200", ":5: none of its targets runs on B200"),
        ("H100", "my laptop", ":5: "),
        ("waiting:", "wating:", ":6: the table has no package"),
        ("as: wheel", "as: egg", "Write conda or wheel"),
    ],
)
def test_a_record_that_cannot_be_true_is_refused(archtable, trials, old, new, cause):
    replace_in(trials, old, new)
    result = archtable("generate")
    assert (result.code, cause in result.err) == (2, True)


def test_the_page_goes_with_its_last_package(archtable, sections, table_file, tmp_path):
    sections()
    table_file.write_text(table_file.read_text().replace("true", "no").replace("yes", "no"))
    assert archtable("generate").code == 0
    assert [path.name for path in tmp_path.glob("docs/*")] == ["support.md"]


def test_packages_with_the_same_gpus_share_a_part_of_the_support_page(sections, tmp_path):
    sections()
    lines = (tmp_path / "docs/support.md").read_text().splitlines()
    assert [line for line in lines if line.startswith("###")] == [
        "### proven",
        "### waiting, usual",
    ]
