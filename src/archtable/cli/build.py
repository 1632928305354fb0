"""Build and test recipes into an indexed channel."""

import argparse
import os
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from ..building.builders import Builder
from ..building.jobs import THIS_PLATFORM, Job, ToolJob, VariantJob
from ..building.options import add_build_options
from ..building.order import Result, Step, steps_for
from ..building.published import Published
from ..building.toolbox import CHANNEL
from ..building.wheels import make_wheel
from ..channel.status import Status
from ..checking.script import why_unfilled
from ..embedded.core.builds import CONDA_INSTALL
from ..embedded.core.errors import BuildFailed, Failure, InputError
from ..embedded.core.switches import REQUIRE_GPU, is_on
from ..embedded.core.versions import Version
from ..embedded.graph import Graph
from ..embedded.project import TOOL_NAME, Dist, Project
from ..embedded.table.arch_lists import parse_list, refuse_clashes
from ..embedded.table.model import Package, Table
from .building import builder_for, dist_of, showing
from .common import NO, YES, note
from .progress import Progress
from .selection import current_project
from .stores import index_at

configure = add_build_options
_PUBLISHED = "already published"


def run(options: argparse.Namespace) -> int:
    project = current_project(options)
    dist = dist_of(project, options)
    if options.archs is not None:
        project, dist = _for_scratch(project, dist, options)
    progress, graph = Progress(), Graph(project)
    steps = steps_for(graph, _jobs(project, dist, options))
    published = None
    if options.channel is not None:
        published = Published(Status(graph, index_at(options.channel, project.table)))
    builder = builder_for(project, options.tool, progress)
    if options.require_gpu:
        os.environ[REQUIRE_GPU] = "1"
    for position, step in enumerate(steps, 1):
        try:
            with showing(progress, f"[{position}/{len(steps)}] {step.job}"):
                _take(step, published, builder, progress, options)
        except Failure as failure:
            note(str(failure))
            step.result, step.reason = (
                "failed",
                str(failure).rpartition("\n\n")[2].partition("\n")[0],
            )
    _tabulate(steps)
    if any(step.result in ("failed", "blocked") for step in steps):
        return NO
    held = [step.job for step in steps if step.is_asked_for and step.reason != _PUBLISHED]
    if held:
        _say_how_to_install(held, dist, options.wheels)
    return YES


def _for_scratch(project: Project, dist: Dist, options: argparse.Namespace) -> tuple[Project, Dist]:
    """Apart from the whole builds, which took hours and would give way to these."""
    if options.wheels or options.channel is not None:
        raise InputError(
            "--archs makes a scratch build, which goes with neither --wheels nor --channel. "
            "For a wheel, use `archtable install --archs LIST --wheel-dir DIR`."
        )
    table = project.table
    targets = parse_list(table, options.archs)
    toolkits = sorted(map(Version.parse, options.cuda or [])) or table.built
    refuse_clashes(targets)
    for target in targets:
        if not any(table.toolkit(each).has(target) for each in toolkits):
            raise InputError(table.why_not(target, toolkits[-1]))
    options.cuda = [str(each) for each in toolkits if any(map(table.toolkit(each).has, targets))]
    return replace(project, table=table.only_for(targets)), Dist(dist.root / "scratch")


def _jobs(project: Project, dist: Dist, options: argparse.Namespace) -> list[Job]:
    table = project.table
    unasked = [name for name, row in table.packages.items() if options.all or not row.on_request]
    names = dict.fromkeys(Path(name).name for name in options.recipe or unasked)
    recipes = [project.recipe(name) for name in names if name != TOOL_NAME]
    for recipe in recipes:
        if not recipe.text:
            raise InputError(
                f"{recipe.folder} has no recipe. Add one, or take it out of the table."
            )
    toolkits = sorted(set(map(Version.parse, options.cuda))) if options.cuda else table.built
    if unbuilt := [toolkit for toolkit in toolkits if toolkit not in table.built]:
        raise InputError(
            f"CUDA {unbuilt[0]} is not built. Use one of {', '.join(map(str, table.built))}, "
            f"or add it with `archtable bump {unbuilt[0]}`."
        )
    jobs: list[Job] = []
    for recipe in recipes:
        own = table.narrowed_to(recipe.package)
        if reason := _why_left_out(table, recipe.package, toolkits):
            if options.recipe:
                raise InputError(f"{recipe.name} {reason}. Change that, or its row in the table.")
            note(f"{recipe.name} {reason}.")
            continue
        variants = [variant for variant in own.variants if variant.toolkit in toolkits]
        abis = recipe.package.abis
        jobs += [VariantJob(project, dist, recipe, v, abi) for v in variants for abi in abis]
    # A collection that does not hold the tool has no other way to give it to its users.
    if not options.recipe or TOOL_NAME in names or not project.tool_source:
        jobs.insert(0, ToolJob(project, dist))
    return jobs


def _why_left_out(table: Table, package: Package, toolkits: Sequence[Version]) -> str | None:
    if package.platforms and THIS_PLATFORM not in package.platforms:
        return f"is not built on {THIS_PLATFORM}: its row lists {', '.join(package.platforms)}"
    if set(toolkits).isdisjoint(table.narrowed_to(package).built):
        return f"is not built with CUDA {toolkits[0]}: {table.why_not_built(package, toolkits[0])}"
    return None


def _take(
    step: Step,
    published: Published | None,
    builder: Builder,
    progress: Progress,
    options: argparse.Namespace,
) -> None:
    job, details = step.job, []
    is_kernel = isinstance(job, VariantJob) and job.recipe.has_manifest
    is_forced = options.force and step.is_asked_for
    # A held package may never have met a GPU.
    must_run = isinstance(job, VariantJob) and step.is_asked_for and is_on(REQUIRE_GPU)
    if published and not is_forced and published.outputs(job):
        step.result, step.reason, result = "skipped", _PUBLISHED, _PUBLISHED
    elif reason := step.why_blocked():
        step.result, step.reason = "blocked", reason
    elif must_run and (reason := _why_no_kernel_runs(job)):
        raise BuildFailed(f"Its test runs no kernel, so it cannot pass --require-gpu: {reason}.")
    elif not (is_forced or must_run) and job.current_outputs():
        step.result, result = "skipped", "up to date: the channel holds a build of these sources"
    elif options.no_deps and not step.is_asked_for:
        step.result, step.reason = "blocked", "it is not there, and --no-deps was given"
    else:
        for needed in step.all_needs():
            if published and needed.reason == _PUBLISHED:
                progress.announce(f"fetching {needed.job}")
                published.fetch(needed.job)
        progress.announce(f"building with {builder.tool}; the log is {job.log}")
        details = job.run(builder)
        step.result, result = "built", f"built and tested in {progress.seconds:.0f} s"
    if step.result == "blocked":
        progress.finish(f"blocked: {step.reason}")
        return
    if options.wheels and step.is_asked_for and isinstance(job, VariantJob):
        progress.step("making the wheel")
        if published and is_kernel and step.reason == _PUBLISHED:
            published.fetch(job)
        no_wheel = "no wheel: an upstream package is linked to conda's libraries"
        details.append(str(make_wheel(job, builder.toolbox)) if is_kernel else no_wheel)
    progress.finish(result)
    for line in details:
        print(f"    {line}")


def _why_no_kernel_runs(job: Job) -> str | None:
    if not isinstance(job, VariantJob) or job.recipe.has_manifest:
        return None
    if job.recipe.is_described:
        return why_unfilled(job.recipe.check_file)
    return None if REQUIRE_GPU in job.recipe.text else f"its recipe does not read {REQUIRE_GPU}"


def _tabulate(steps: list[Step]) -> None:
    width = max((len(str(step.job)) for step in steps), default=0)
    print()
    for step in steps:
        print(f"{step.result:<8} {step.job!s:<{width}}  {step.reason}".rstrip())
    counts = Counter(step.result for step in steps)
    print(", ".join(f"{counts[result]} {result}" for result in get_args(Result)))


def _say_how_to_install(jobs: list[Job], dist: Dist, has_wheels: bool) -> None:
    built = [job for job in jobs if isinstance(job, VariantJob)]
    kernels = [job for job in built if job.recipe.has_manifest]
    command = f"{CONDA_INSTALL} -c {shlex.quote(dist.channel.as_uri())} -c {CHANNEL}"
    print(f"\nInstall with:\n  {command} {_names(built) or TOOL_NAME}")
    if bound := [job for job in built if job.abi.pytorch]:
        print(f"Without an NVIDIA driver, set CONDA_OVERRIDE_CUDA={bound[-1].variant.toolkit}.")
    if has_wheels and kernels:
        print("Or beside a PyTorch from pip, from the index for your driver:")
        for variant in dict.fromkeys(job.variant for job in kernels):
            index = dist.wheels / variant.toolkit.tag.replace("cuda", "cu")
            command = f"pip install --index-url {shlex.quote(index.as_uri())} {_names(kernels)}"
            print(f"  {command}  # CUDA {variant.driver_floor} and later")


def _names(jobs: list[VariantJob]) -> str:
    return " ".join(dict.fromkeys(job.recipe.name for job in jobs))
