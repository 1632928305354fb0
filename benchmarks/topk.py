"""Times vortex-topk beside SGLang, FlashInfer, torch.topk and a CUB block sort."""

import argparse
import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
import vortex_topk
from topk_bench import peers, report
from topk_bench.suites import SUITES

ROOT = Path(__file__).resolve().parent.parent


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers",
        type=Path,
        default=ROOT / "build" / "topk-peers",
        help="the folder that caches the peers' libraries; missing ones need pip and nvcc",
    )
    parser.add_argument("--json", type=Path, help="write the results here, and not to stdout")
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument(
        "--build-peers", metavar="CAPABILITY", help="only build the peers, for a GPU such as 9.0"
    )
    modes.add_argument(
        "--update-docs", metavar="JSON", type=Path, help="only put earlier results into docs/"
    )
    return parser.parse_args()


def measure(cache: Path) -> dict[str, Any]:
    if not torch.cuda.is_available():
        sys.exit("The benchmark needs a GPU and a CUDA build of PyTorch.")
    peers.build(cache, "{}.{}".format(*torch.cuda.get_device_capability()))
    rivals = peers.Peers(cache)
    machine = {
        "gpu": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "toolkit": vortex_topk.build_info()["toolkit"],
        "backend": vortex_topk.backend("cuda"),
    }
    results: dict[str, Any] = {"machine": machine}
    for name, suite in SUITES.items():
        start = time.monotonic()
        results[name] = list(suite(rivals))
        torch.cuda.empty_cache()
        print(f"{name}: {time.monotonic() - start:.1f} s", file=sys.stderr)
    return results


def main() -> None:
    options = parse_arguments()
    if options.build_peers:
        peers.build(options.peers, options.build_peers)
    elif options.update_docs:
        results = json.loads(options.update_docs.read_text())
        report.update_document(ROOT / "docs" / "vortex-topk.md", results)
        report.plot(results, ROOT / "docs" / "img" / "topk.png")
    else:
        results = measure(options.peers)
        if options.json:
            options.json.write_text(json.dumps(results, indent=1) + "\n")
        else:
            print(json.dumps(results))
        print(report.markdown(results))


if __name__ == "__main__":
    main()
