"""The top-k planner, compiled for the host and given the limits of each supported kind of GPU."""

import json
import os
import subprocess
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest

CSRC = Path(__file__).parents[3] / "kernels" / "vortex-topk" / "csrc"
TASKS = ["values", "pages", "packed", "windows"]
FORMATS = {"bf16": 2, "fp16": 2, "fp32": 4}
STRATEGIES = ["resident", "cluster", "streaming", "gather", "aimed"]
SORTERS = ["block", "cluster", "passes"]
FROM_SPANS = -1


class Gpu(NamedTuple):
    multiprocessors: int
    shared_bytes: int  # the most that a block can opt in to
    cluster_span: int  # multiprocessors that one cluster can reach; 0 before sm_90


class Problem(NamedTuple):
    task: str
    format: str
    rows: int
    n: int
    k: int
    sorted: bool
    offset: int


GPUS = {
    "T4": Gpu(40, 64 * 1024, 0),
    "A100": Gpu(108, 163 * 1024, 0),
    "RTX 3090": Gpu(82, 99 * 1024, 0),
    "L4": Gpu(58, 99 * 1024, 0),
    "H100": Gpu(132, 227 * 1024, 16),
    "a slice of an H100": Gpu(16, 227 * 1024, 16),
    "a slice too small for clusters": Gpu(6, 227 * 1024, 6),
    "B200": Gpu(148, 227 * 1024, 18),
    "RTX 5090": Gpu(170, 99 * 1024, 14),
}


def problems():
    lengths = (1, 257, 4096, 8200, 24577, 32768, 40960, 131072, 262145, 524289, 2**23, 2**31 - 1)
    calls = [("values", False), ("values", True), *((task, task == "packed") for task in TASKS[1:])]
    for (task, by_score), format, rows, n in product(
        calls, ("bf16", "fp32"), (1, 16, 128, 300, 5000), lengths
    ):
        ks = {k for k in (1, 512, 2048, 4096, 9000, 30000, 65535) if k < n} | {n}
        for k in sorted(ks) + [FROM_SPANS] * (task == "packed"):
            if rows * n < 2**37:
                yield Problem(task, format, rows, n, k, by_score, 4 * (k == 512))


@pytest.fixture(scope="module")
def planner(tmp_path_factory):
    program = tmp_path_factory.mktemp("planner") / "print_topk_plans"
    sources = [Path(__file__).with_name("print_topk_plans.cpp"), "plan.cpp", "schedule.cpp"]
    compiler = [os.environ.get("CXX", "c++"), "-std=c++17", "-I.", "-ftrapv"]
    subprocess.run([*compiler, *sources, "-o", program], cwd=CSRC, check=True)
    return program


@pytest.fixture(scope="module", params=GPUS)
def planned(request, planner):
    gpu, asked = GPUS[request.param], list(problems())
    lines = [
        (*gpu, TASKS.index(p.task), list(FORMATS).index(p.format), *map(int, p[2:])) for p in asked
    ]
    text = "\n".join(" ".join(map(str, line)) for line in lines)
    done = subprocess.run([planner], input=text, text=True, stdout=subprocess.PIPE, check=True)
    plans = [SimpleNamespace(**json.loads(line)) for line in done.stdout.splitlines()]
    for plan in plans:
        plan.problem = asked[plan.line]
        plan.strategy = STRATEGIES[plan.strategy]
        plan.sorter = SORTERS[plan.sorter] if plan.sorts_apart else None
    assert {plan.line for plan in plans} == set(range(len(asked)))
    return gpu, plans


def is_block(threads):
    return threads in range(32, 1025, 32)


def test_every_strategy_that_the_gpu_has_is_reached_and_no_other(planned):
    gpu, plans = planned
    absent = set() if gpu.cluster_span >= 8 else {"cluster"}
    assert {plan.strategy for plan in plans} == set(STRATEGIES) - absent
    assert {plan.sorter for plan in plans} == {None, *SORTERS} - absent
    assert {plan.sieved for plan in plans} == {0, 1}
    assert {plan.parts > 1 for plan in plans if plan.strategy == "streaming"} == {False, True}
    for strategy in ("gather", "aimed"):
        splits = {plan.parts > 1 for plan in plans if plan.strategy == strategy}
        assert splits == {False, gpu.cluster_span > 0}
    assert {plan.overlaps_launches for plan in plans} == {gpu.cluster_span > 0}


def test_no_launch_is_illegal(planned):
    gpu, plans = planned
    for plan in plans:
        assert 1 <= plan.problem.rows * plan.parts < 2**31, plan
        assert plan.shared_bytes + plan.fixed_shared_bytes <= gpu.shared_bytes, plan
        if plan.strategy != "streaming":
            assert is_block(plan.threads), plan
        if plan.strategy == "cluster" or (plan.strategy != "streaming" and plan.parts > 1):
            assert plan.parts <= min(16, gpu.cluster_span), plan
            # A block's counts travel in 16 bits.
            assert min(plan.k, plan.threads * plan.groups * 8) < 0xFFFF, plan
        if plan.strategy == "cluster":
            assert plan.problem[:2] != ("windows", "fp32"), plan  # there is no such kernel
        if plan.sorter:
            assert is_block(plan.sort_threads), plan
        if plan.sorter == "cluster":
            assert 2 <= plan.sort_parts <= min(8, gpu.cluster_span), plan


def test_a_plan_has_room_for_its_row_and_its_winners(planned):
    for plan in planned[1]:
        if plan.strategy in ("resident", "cluster"):
            held = plan.threads * plan.groups * 8
            assert plan.parts * held >= plan.slots, plan
            assert plan.winner_capacity >= min(plan.k, held), plan
            assert plan.shared_bytes >= 2 * plan.winner_capacity, plan
        if plan.strategy == "gather":
            assert plan.threads.bit_count() == 1, plan
            assert plan.k < plan.candidate_capacity < 32 * plan.threads, plan
            assert plan.shared_bytes >= 8 * plan.candidate_capacity + 2 * plan.k, plan
        if plan.strategy == "aimed":
            # It has no room for candidates, so no row may be too long to hold.
            assert plan.problem.format == "fp32" and plan.parts * plan.threads * 32 >= plan.slots
        if plan.strategy in ("gather", "aimed"):
            assert not plan.sieved and plan.problem.task != "packed", plan
        if plan.strategy in ("gather", "aimed") and plan.problem.format == "fp32":
            inboxes = 2048 * plan.parts * (plan.parts > 1)
            winners = 2 * min(plan.k, plan.threads * 32)
            assert plan.threads >= 256, plan
            assert plan.shared_bytes >= inboxes + plan.aimed_shared_bytes + winners, plan
        if plan.sorter == "cluster":
            assert plan.sort_parts * plan.sort_threads * 8 >= plan.k, plan
        if plan.sorter == "block" and plan.problem.task != "packed":
            assert plan.sort_threads * 8 >= plan.k, plan


def test_a_binning_block_has_room_for_its_share_of_any_row_that_it_takes(planned):
    gpu, plans = planned
    binned = [plan for plan in plans if plan.binned_capacity]
    assert {plan.parts > 1 for plan in binned} == {False, gpu.cluster_span > 0}
    for plan in binned:
        assert (*plan.problem[:2], plan.problem.offset) == ("windows", "fp32", 0), plan
        assert (plan.strategy, plan.threads) == ("gather", 512) and plan.k <= 2048, plan
        assert plan.binned_bytes <= gpu.shared_bytes and plan.binned_capacity % 16 == 0, plan
        unshared = min(plan.longest_binned, plan.longest_unshared)
        share = plan.longest_binned // plan.parts + 33 * (plan.parts > 1)
        assert 0 < max(unshared, share) <= plan.binned_capacity <= 31 * 16 * 512, plan


def test_the_workspace_stays_under_a_tenth_of_the_scores(planned):
    for plan in planned[1]:
        problem = plan.problem
        assert 10 * plan.workspace_bytes <= problem.rows * problem.n * FORMATS[problem.format], plan
