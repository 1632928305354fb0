"""Build packages for an environment's Python, PyTorch and GPUs; audit, check and install them."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from ..checking.package import Installed
from ..checking.trial import try_package
from ..embedded.core.driver import driver_version, visible_gpus
from ..embedded.core.errors import Failure, InputError
from ..embedded.core.switches import REQUIRE_GPU, is_on
from ..embedded.core.targets import Target
from ..embedded.graph import Graph
from ..embedded.project import Project
from ..embedded.recipe import Recipe
from ..embedded.table.arch_lists import check_list, parse_list
from ..embedded.table.load import BUNDLED
from ..embedded.table.nvcc import read_toolkit
from ..files import replace_all
from ..hardware.gpu_names import parse_gpu
from ..installing import bundled, choice
from ..installing.destination import Destination
from ..installing.layers import Layer
from ..installing.toolkit import nvcc_for
from ..installing.wheel import WheelJob, Workshop, description_of
from ..wrap.interception import cache_home
from ..wrap.toolkit import Layout
from .building import showing, stop_cleanly
from .check import show
from .common import GPU_HELP, YES, add_prefix_option, local_folder, prefix_of, table_path
from .progress import Progress


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME", help="a package of the collection")
    add_prefix_option(parser)
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--gpu", action="append", metavar="G", help=f"for another machine; {GPU_HELP}; may repeat"
    )
    which.add_argument("--archs", metavar="LIST", help="for these targets")
    parser.add_argument(
        "--wheel-dir", metavar="DIR", help="keep the wheels there, and install none"
    )
    parser.add_argument(
        "--require-gpu",
        action="store_true",
        default=is_on(REQUIRE_GPU),
        help=f"fail unless each check has run on a GPU (also {REQUIRE_GPU}=1)",
    )


def run(options: argparse.Namespace) -> int:
    stop_cleanly()
    folder = None if options.wheel_dir is None else local_folder(options.wheel_dir)
    with tempfile.TemporaryDirectory(prefix="archtable-install-") as temporary:
        scratch, progress, table = Path(temporary), Progress(), table_path(options)
        project = (
            bundled.laid_out_in(scratch / "shelf") if table is BUNDLED else Project.load(table)
        )
        asked = [project.recipe(Path(name).name) for name in options.names]
        place = Destination.at(prefix_of(options))
        _refuse_early(project, place, folder, options)
        with showing(progress, f"PyTorch {place.torch} for CUDA {place.cuda}, in {place.prefix}"):
            shop = _workshop(project, place, scratch, progress)
            progress.finish(f"building with CUDA {shop.cuda}")
        wheels = _wheels(shop, asked, progress, options)
        needed = {name: wheels[name] for name in _installed_with(shop.graph, asked)}
        layer = Layer.on(place, scratch / "trial")
        _try(shop, layer, needed, progress, options)
        if folder:
            replace_all({folder / each.name: each.read_bytes() for each in needed.values()})
            print("\n".join(f"wrote {folder / each.name}" for each in needed.values()))
        else:
            added = [f"{name} {each.version}" for name, each in sorted(layer.packages().items())]
            layer.move_down({parse_wheel_filename(e.name)[0]: e for e in needed.values()})
            print(f"installed {', '.join(added)}")
    return YES


def _refuse_early(
    project: Project, place: Destination, folder: Path | None, options: argparse.Namespace
) -> None:
    """Before anything is fetched or compiled."""
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    else:
        place.refuse_if_closed()
    for text in options.gpu or []:
        parse_gpu(project.table, text)
    has_gpu, driver = bool(visible_gpus()), driver_version()
    if options.require_gpu and not has_gpu:
        raise Failure("a GPU run is required, but there is no GPU.")
    if options.gpu or options.archs is not None:
        return
    if not has_gpu:
        raise InputError("there is no GPU here. Name the one to build for with --gpu or --archs.")
    if driver and driver.major < place.cuda.major:
        raise InputError(
            f"PyTorch {place.torch} is for CUDA {place.cuda}, which this driver (CUDA {driver}) "
            "cannot run. `archtable doctor` names a PyTorch that it can."
        )


def _workshop(project: Project, place: Destination, scratch: Path, progress: Progress) -> Workshop:
    cache = cache_home() / "archtable"
    toolkit = read_toolkit(nvcc := nvcc_for(place, cache, scratch, progress.announce))
    graph = Graph(replace(project, table=project.table.knowing(toolkit)))
    say, on_step = progress.announce, progress.step
    return Workshop(graph, place, nvcc, toolkit.version, cache, scratch, say, on_step)


def _wheels(
    shop: Workshop, asked: list[Recipe], progress: Progress, options: argparse.Namespace
) -> dict[str, Path]:
    recipes, wheels = shop.graph.in_order(asked), dict[str, Path]()
    targets = [_targets(shop, recipe, options) for recipe in recipes]
    for position, (recipe, own) in enumerate(zip(recipes, targets, strict=True), 1):
        needs = (need.recipe for need in shop.graph.needs(recipe) if need.is_built_against)
        against = {name: wheels[name] for name in _installed_with(shop.graph, list(needs))}
        with showing(progress, f"[{position}/{len(recipes)}] {recipe.name}"):
            wheels[recipe.name], is_new = WheelJob(shop, recipe, own, against).wheel()
        built = f"built and audited in {progress.seconds:.0f} s"
        progress.finish(built if is_new else "built before, so nothing is compiled")
    return wheels


def _targets(shop: Workshop, recipe: Recipe, options: argparse.Namespace) -> tuple[Target, ...]:
    table = shop.graph.project.table
    if options.archs is not None:
        check_list(table, listed := parse_list(table, options.archs, shop.cuda), shop.cuda)
        return choice.for_list(table, recipe.package, shop.cuda, listed)
    gpus = [parse_gpu(table, text) for text in options.gpu or []] or visible_gpus()
    return choice.for_gpus(table, recipe.package, shop.cuda, gpus)


def _installed_with(graph: Graph, asked: list[Recipe]) -> list[str]:
    """Each after those that it needs. One that gives only headers stays behind."""
    order, names = graph.in_order(asked), {recipe.name for recipe in asked}
    for recipe in reversed(order):
        if recipe.name in names:
            names |= {need.recipe.name for need in graph.needs(recipe) if need.is_installed_with}
    return [recipe.name for recipe in order if recipe.name in names]


def _try(
    shop: Workshop,
    layer: Layer,
    wheels: dict[str, Path],
    progress: Progress,
    options: argparse.Namespace,
) -> None:
    names = {recipe: parse_wheel_filename(wheel.name)[:2] for recipe, wheel in wheels.items()}
    with showing(progress, "requirements"):
        progress.step("installing them for a trial")
        layer.add_alone(list(wheels.values()))
        layer.add([f"{name}=={version}" for name, version in names.values()])
        layer.show_nvidias_libraries()
    progress.finish(f"{len(layer.packages()) - len(wheels)} to add or change")
    project = shop.graph.project
    for recipe, (name, _) in names.items():
        print(f"checking {recipe}", flush=True)
        report = try_package(
            Installed.find(layer.prefix, name),
            project.table.rules,
            imports=description_of(project.recipe(recipe)).imports,
            toolkit=shop.cuda,
            toolkit_home=Layout.of(shop.nvcc).nvcc.parents[1],
        )
        if not show(report, must_run=options.require_gpu, indent="    "):
            raise Failure(f"{recipe} fails its check, so nothing was installed or written.")
