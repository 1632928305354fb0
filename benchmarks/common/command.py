"""The command line that every benchmark has."""

import argparse
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Results = dict[str, Any]


@dataclass(frozen=True)
class Benchmark:
    description: str
    peers: Path  # the default folder of the peers' files
    build_peers: Callable[[Path, str], None]  # for a compute capability, with no GPU at hand
    measure: Callable[[Path], Results]
    markdown: Callable[[Results], str]
    update_docs: Callable[[Results], None]
    # Further flags, each with its help and what it does instead of measuring.
    modes: Mapping[str, tuple[str, Callable[[Path], object]]] = field(default_factory=dict)


def main(benchmark: Benchmark) -> None:
    options = _parse_arguments(benchmark)
    if options.build_peers:
        benchmark.build_peers(options.peers, options.build_peers)
    elif options.update_docs:
        benchmark.update_docs(read_results(options.update_docs))
    elif options.mode:
        options.mode(options.peers)
    else:
        results = benchmark.measure(options.peers)
        if options.json:
            write_results(options.json, results)
        else:
            print(json.dumps(results))
        print(benchmark.markdown(results))


def read_results(path: Path) -> Results:
    try:
        results: Results = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise SystemExit(f"Cannot read {path}: {error}. Name a file that --json wrote.") from None
    return results


def write_results(path: Path, results: Results) -> None:
    path.write_text(json.dumps(results, indent=1) + "\n")


def writable_file(name: str) -> Path:
    """The type of --json, which is checked before minutes of measuring."""
    path = Path(name)
    if path.is_dir():
        raise argparse.ArgumentTypeError(f"{path} is a folder. Name a file.")
    if not (path.parent.is_dir() and os.access(path if path.exists() else path.parent, os.W_OK)):
        raise argparse.ArgumentTypeError(
            f"{path} is read-only, or its folder is missing or read-only. Name another file."
        )
    return path


def _parse_arguments(benchmark: Benchmark) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=benchmark.description)
    parser.add_argument(
        "--peers",
        type=Path,
        default=benchmark.peers,
        help="the folder that caches the peers; missing ones are fetched with pip",
    )
    parser.add_argument(
        "--json", type=writable_file, help="write the results here, and not to stdout"
    )
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument(
        "--build-peers", metavar="CAPABILITY", help="only prepare the peers, for a GPU such as 9.0"
    )
    modes.add_argument(
        "--update-docs", metavar="JSON", type=Path, help="only put earlier results into docs/"
    )
    parser.set_defaults(mode=None)
    for flag, (text, action) in benchmark.modes.items():
        modes.add_argument(flag, dest="mode", action="store_const", const=action, help=text)
    return parser.parse_args()
