#!/usr/bin/env python3
"""Writes the files that follow from archs.yaml. Needs only Python and PyYAML."""

import sys
from pathlib import Path

ROOT = Path(__file__).absolute().parent.parent
sys.path.insert(0, str(ROOT / "src"))

try:
    from archtable.cli import main
except ModuleNotFoundError as error:
    print(f"{error}. Run `pip install pyyaml`.", file=sys.stderr)
    sys.exit(2)

sys.exit(main(["generate", *sys.argv[1:]], default_table=str(ROOT / "archs.yaml")))
