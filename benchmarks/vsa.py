"""Times vsa_kernel beside FastVideo, FlexAttention and dense cuDNN attention on a Hopper GPU.

    python benchmarks/vsa.py --json vsa.json     measure, check the answers, print the tables
    python benchmarks/vsa.py --compare-only      only compare one Wan layer with FastVideo's

FastVideo is installed into the cache folder on first use; vsa_peers.py does that ahead of time.
vsa_report.py turns the JSON into the tables and the plot of docs/vsa-kernel.md.
"""

import argparse
import json
import sys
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
    parser.add_argument("--no-context", action="store_true", help="skip FlexAttention and cuDNN")
    options = parser.parse_args()
    if not torch.cuda.is_available() or vsa_kernel.backend() != "wgmma":
        raise SystemExit("This needs a Hopper GPU, and a vsa_kernel build that holds sm_90a.")

    peers = load_fastvideo(options.cache)
    results: dict[str, Any] = {
        "gpu": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "toolkit": vsa_kernel.build_info()["toolkit"],
        "fastvideo": FASTVIDEO,
        "layer_differences": compare_layer(peers),
    }
    if not options.compare_only:
        results["rows"] = time_shapes(peers, not options.no_context) + time_variations()
        print(vsa_report.tables(results))
    if options.json:
        options.json.write_text(json.dumps(results, indent=1) + "\n")


def compare_layer(peers: list[Contender]) -> dict[str, dict[str, float]]:
    differences = {}
    for ours, peer in ((ours, peer) for ours in OURS for peer in peers):
        pair = f"{ours.name} against {peer.name}"
        differences[pair] = verify.against_fastvideo(SHAPES[0], ours, peer)
        print(f"{pair}:", ", ".join(f"{k} {error:.1e}" for k, error in differences[pair].items()))
    return differences


def time_shapes(peers: list[Contender], with_context: bool) -> list[dict[str, Any]]:
    rows = []
    for shape, selection in ((shape, kind) for shape in SHAPES for kind in SELECTIONS):
        print(f"timing {shape.name}, {selection}", file=sys.stderr)
        inputs = Inputs(shape, selection)
        for contender in OURS + peers:
            with contender.chosen() as module:
                errors = verify.against_reference(inputs) if contender in OURS else None
                measured = [m | {"errors": errors} for m in measure.sparse(module, inputs)]
                measured += measure.whole(module, inputs)
            rows += labelled(measured, shape.name, selection, contender.name)
        if with_context and selection == "random":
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
