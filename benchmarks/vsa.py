"""Times vsa_kernel beside FastVideo, FlexAttention and dense cuDNN attention on a Hopper GPU.

    python benchmarks/vsa.py --json vsa.json     measure, check the answers, print the tables
    python benchmarks/vsa.py --compare-only      only compare one Wan layer with FastVideo's

FastVideo is installed into the cache folder on first use; vsa_peers.py does that ahead of time.
vsa_report.py turns the JSON into the tables and the plot of docs/vsa-kernel.md.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import vsa_kernel
import vsa_measure as measure
import vsa_report
import vsa_verify as verify
from vsa_inputs import SELECTIONS, SHAPES, VARIATIONS, Inputs
from vsa_peers import DEFAULT_CACHE, FASTVIDEO, Contender, load_fastvideo

OURS = [
    Contender(f"vsa_kernel {backend}", vsa_kernel, {"VSA_KERNEL_BACKEND": backend})
    for backend in ("wgmma", "mma")
]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--json", type=Path, help="where to write every measurement")
    parser.add_argument("--cache", type=Path, default=DEFAULT_CACHE, help="FastVideo's folder")
    parser.add_argument("--compare-only", action="store_true")
    options = parser.parse_args()
    if not torch.cuda.is_available() or vsa_kernel.backend() != "wgmma":
        raise SystemExit("This needs a Hopper GPU, and a vsa_kernel build that holds sm_90a.")

    if options.compare_only:
        compare_layer(load_fastvideo(options.cache))
        return
    results = measure_all(options.cache)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1) + "\n")
    print(vsa_report.tables(results))


def measure_all(cache: Path) -> dict[str, Any]:
    peers = load_fastvideo(cache)
    differences = compare_layer(peers)
    rows = time_shapes(peers) + time_variations()
    return {
        "gpu": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "toolkit": vsa_kernel.build_info()["toolkit"],
        "fastvideo": FASTVIDEO,
        "layer_differences": differences,
        "rows": rows,
    }


def compare_layer(peers: list[Contender]) -> dict[str, dict[str, float]]:
    differences = {}
    for ours, peer in ((ours, peer) for ours in OURS for peer in peers):
        pair = f"{ours.name} against {peer.name}"
        differences[pair] = verify.against_fastvideo(SHAPES[0], ours, peer)
        print(f"{pair}:", ", ".join(f"{k} {error:.1e}" for k, error in differences[pair].items()))
    return differences


def time_shapes(peers: list[Contender]) -> list[dict[str, Any]]:
    rows, start = [], time.monotonic()
    for shape, selection in ((shape, kind) for shape in SHAPES for kind in SELECTIONS):
        print(
            f"{time.monotonic() - start:3.0f} s: timing {shape.name}, {selection}", file=sys.stderr
        )
        inputs = Inputs(shape, selection)
        for contender in (OURS if selection == "random" else OURS[:1]) + peers:
            with contender.chosen() as module:
                errors = verify.against_reference(inputs) if contender in OURS else None
                measured = [m | {"errors": errors} for m in measure.sparse(module, inputs)]
                measured += measure.whole(module, inputs)
            rows += labelled(measured, shape.name, selection, contender.name)
        if selection == "random":
            rows += labelled(measure.flex(inputs), shape.name, selection, "FlexAttention")
            rows += labelled(measure.dense(inputs), shape.name, selection, "dense cuDNN")
    return rows


def time_variations() -> list[dict[str, Any]]:
    rows = []
    for shape in VARIATIONS:
        measured = measure.whole(vsa_kernel, Inputs(shape, "random"))
        rows += labelled(measured, shape.name, "variation", OURS[0].name)
    return rows


def labelled(
    measured: Iterable[measure.Measurement], shape: str, selection: str, who: str
) -> list[dict[str, Any]]:
    return [{"shape": shape, "selection": selection, "who": who} | each for each in measured]


if __name__ == "__main__":
    main()
