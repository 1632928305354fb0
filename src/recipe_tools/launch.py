"""Starts one of the scripts inside its tool environment."""

import os
import sys

from archtable.core.errors import InputError

from .environments import ROOT, ensure
from .options import parse_options


def launch(command: str) -> int:
    parse_options(command)  # --help and typing mistakes need no environment
    try:
        python = ensure("test" if command == "test" else "build") / "bin/python"
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONHOME"}
    variables["PYTHONPATH"] = str(ROOT / "src")
    arguments = [str(python), "-P", "-s", "-u", "-m", f"recipe_tools.{command}", *sys.argv[1:]]
    os.execve(python, arguments, variables)
