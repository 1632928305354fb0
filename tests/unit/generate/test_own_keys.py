import pytest
import yaml

MINE = "\n# Why we pin it.\ncutlass_version:\n  - 3.10  # [linux]\n\n  - '4'\nflavour:\n- mild\n"


@pytest.fixture
def config(archtable, tmp_path):
    archtable("generate")
    return tmp_path / "recipes/vsa-kernel/conda_build_config.yaml"


@pytest.mark.parametrize(
    "add",
    [
        lambda text: text + MINE,
        lambda text: text + MINE.rstrip(),
        lambda text: "\ufeff" + (text + MINE).replace("\n", "\r\n"),
        lambda text: text.replace("c_stdlib:", MINE + "c_stdlib:"),
    ],
    ids=["appended", "no last line end", "from Windows", "in the middle"],
)
def test_own_keys_survive_as_typed(archtable, config, tmp_path, add):
    config.write_bytes(add(config.read_text()).encode())
    assert archtable("generate", "--check").code == 0
    for toolkit in ("13.1", "13.3"):
        archtable("bump", toolkit)
        assert config.read_text().endswith(MINE)
        assert config.read_text().count("flavour") == 1
        assert toolkit in yaml.safe_load(config.read_text())["cuda_compiler_version"]
    assert not list(tmp_path.rglob("*.orig"))
    assert archtable("generate", "--check").code == 0


def test_a_removed_packages_keys_are_not_taken_for_the_recipes(archtable, config, table_file):
    config.write_text(config.read_text() + MINE)
    table_file.write_text(table_file.read_text().replace("vortex-topk:", "other:"))
    archtable("generate")
    assert ("vortex" in config.read_text(), MINE in config.read_text()) == (False, True)


def test_an_edited_generated_key_is_set_aside(archtable, config):
    edited = config.read_text().replace("gxx", "clangxx") + MINE
    config.write_text(edited)
    archtable("generate")
    assert config.with_suffix(".yaml.orig").read_text() == edited
    assert ("clangxx" in config.read_text(), MINE in config.read_text()) == (False, True)
