"""`build` around a stand-in builder. tests/conda/test_graph.py has the real ones."""

from types import SimpleNamespace

import pytest
from conda_tools import replace_in
from graph_samples import edit, write_collection
from packaging_samples import snapshot
from stand_in_builder import stand_in

from archtable.building.jobs import THIS_PLATFORM, ToolJob, VariantJob
from archtable.channel.index import Index

NEEDS = {"top": {"host": ["mid"]}, "mid": {"host": ["base"]}, "apart": {}, "base": {}}


@pytest.fixture
def build(archtable, tmp_path, monkeypatch):
    write_collection(tmp_path, NEEDS, toolkits="12.9")
    archtable("generate")
    failing, seen = set(), {}
    for kind in (ToolJob, VariantJob):
        monkeypatch.setattr(kind, "output", stand_in(failing, seen))
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*options, fail=()):
        for each in (failing, seen):
            each.clear()
        failing.update(fail)
        result = archtable("build", *options)
        rows = (line.replace(",", "").split() for line in result.out.split("\n\n")[1].splitlines())
        table = {row[1]: row[0] for row in rows if row[0].isalpha()}
        return SimpleNamespace(**vars(result), table=table, seen=seen)

    return run


def test_needs_come_first_and_a_second_run_builds_nothing(build):
    result = build("--recipe=top")
    assert (result.code, list(result.seen)) == (0, ["archtable", "base", "mid", "top"])
    assert set(build("--recipe=top").table.values()) == {"skipped"}
    assert list(build("--recipe=top", "--force").seen) == ["archtable", "top"]


def test_a_failure_blocks_only_what_needs_it(build):
    result = build(fail=["mid"])
    assert (result.code, "Install" in result.out) == (1, False)
    expected = {"mid": "failed", "top": "blocked", "apart": "built", "base": "built"}
    assert result.table == {"archtable": "built", **expected}
    assert result.out.endswith("3 built, 0 skipped, 1 failed, 1 blocked\n")


def test_a_change_is_built_into_its_dependants(archtable, build, tmp_path):
    build()
    assert archtable("status").code == 0
    edit(tmp_path, "base")
    assert f"stale on {THIS_PLATFORM} (its dependency base changed)" in archtable("status").out
    build("--recipe=base")
    held = {file.name for file in Index(tmp_path / "dist/channel").records}
    assert held == {"archtable", "apart", "base"}
    assert list(build().seen) == ["mid", "top"]


def test_what_is_published_is_skipped_and_fetched_when_needed(archtable, build):
    build("--recipe=mid", "--recipe=apart")
    archtable("publish", "dist", "--to", "channel")
    result = build("--channel=channel", "--dist=elsewhere")
    assert (result.code, result.seen) == (0, {"top": {"archtable", "base", "mid"}})


def test_a_forgotten_rebuild_fails_before_any_compile(archtable, build, tmp_path):
    build("--recipe=mid")
    archtable("publish", "dist", "--to", "channel")
    edit(tmp_path, "mid")
    result = build("--channel=channel")
    assert (result.code, list(result.seen), result.table["top"]) == (1, ["apart"], "blocked")
    assert "its sources changed. Run `archtable rebuild mid`" in result.err


def test_a_changed_download_is_not_built_against(archtable, build, tmp_path):
    build("--recipe=base")
    archtable("publish", "dist", "--to", "channel")
    next(tmp_path.glob("channel/*/base-*")).write_bytes(b"other")
    result = build("--recipe=mid", "--channel=channel", "--dist=elsewhere")
    assert (result.table["mid"], "archtable verify" in result.err) == ("failed", True)


def test_a_test_that_runs_no_kernel_never_counts_as_a_gpu_run(build, monkeypatch):
    monkeypatch.setenv("REQUIRE_GPU", "0")  # so that it is put back
    build("--recipe=base")
    assert build("--recipe=base", "--require-gpu").table["base"] == "failed"


def test_no_deps_builds_no_other_recipe(build):
    result = build("--recipe=mid", "--no-deps")
    assert (result.code, list(result.seen), result.table["mid"]) == (1, ["archtable"], "blocked")


def test_a_need_that_the_table_never_builds_is_named(archtable, build, table_file):
    replace_in(table_file, "[12.9]", "[12.8, 12.9]")
    replace_in(table_file, "base: {}", "base: {toolkits: [12.9]}")
    archtable("generate")
    result = build("--recipe=mid", "--cuda=12.8")
    assert (result.code, "it needs base, which has no cuda128 build" in result.out) == (1, True)


def test_a_scratch_build_stays_apart_and_is_not_published(archtable, build, tmp_path):
    build("--recipe=base")
    whole = snapshot(tmp_path / "dist/channel")
    assert build("--recipe=base", "--archs=9.0a").table["base"] == "built"
    assert snapshot(tmp_path / "dist/channel") == whole
    refused = archtable("publish", "dist/scratch", "--to=channel", "--allow-partial")
    assert (refused.code, "against the table" in refused.err) == (1, True)
    assert "needs CUDA 13.0" in archtable("build", "--archs=11.0").err


def test_a_package_on_request_is_passed_over_until_it_is_asked_for(archtable, build, table_file):
    for name in ("apart", "base"):
        replace_in(table_file, f"{name}: {{", f"{name}: {{on_request: true")
    archtable("generate")
    assert list(build().seen) == ["archtable", "base", "mid", "top"]  # mid needs base
    assert (archtable("status").code, archtable("status", "--recipe=apart").code) == (0, 1)
    assert ("apart" in (said := archtable("matrix").out), "base" in said) == (False, True)
    assert list(build("--all").seen) == ["apart"]


def test_a_channel_keeps_one_current_from_its_first_build_on(archtable, build, table_file):
    replace_in(table_file, "apart: {", "apart: {on_request: true")
    archtable("generate")
    build("--recipe=base")
    archtable("publish", "dist", "--to", "channel")
    assert "apart" not in archtable("matrix", "--channel=channel").out
    build("--recipe=apart")
    archtable("publish", "dist", "--to", "channel")
    archtable("bump", "13.0")
    assert "apart          13.0" in archtable("matrix", "--channel=channel").out
    assert "apart 1.0:\n  missing" in archtable("status", "--channel=channel").out
