"""CPU seconds that compilers take after each kind of change, beside a cold plain build."""

import argparse
from pathlib import Path

from common.command import read_results, writable_file, write_results
from compile_cache import measure, report

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    modes = parser.add_mutually_exclusive_group(required=True)
    modes.add_argument(
        "--pythons",
        nargs=2,
        type=Path,
        metavar="PYTHON",
        help="of two releases, each with one CUDA PyTorch, pip, setuptools and PyYAML",
    )
    modes.add_argument("--update-docs", metavar="JSON", type=Path, help="from earlier results")
    parser.add_argument("--package", action="append", help="NAME==VERSION, or one of our kernels")
    parser.add_argument("--json", type=writable_file, default="compile-cache.json")
    options = parser.parse_args()
    if options.update_docs:
        report.update(read_results(options.update_docs))
    else:
        results = {}
        for package in options.package or measure.PACKAGES:
            results[package] = measure.changes(package, *options.pythons)
            write_results(options.json, results)
        print(report.table(results))
