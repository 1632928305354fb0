"""The support table: what each GPU gets from each build."""

from .core.builds import Build
from .core.versions import Capability, Version
from .table.model import Table

_INTRODUCTION = """\
# GPU support

What each GPU runs, and the lowest Linux driver that it needs for that. This follows from the
images in each build; the [README](../README.md#limits) says which GPUs have really run them.

- **tuned**: machine code, from kernels tuned on that GPU.
- **portable**: machine code, from kernels that were not tuned on it.
- **PTX**: the driver compiles the portable kernels at first use.
- **PyTorch fallback**: no kernel fits. Results stay right, with one warning.

A GPU newer than the driver listed needs that GPU's own first driver.
"""


def support_page(table: Table) -> str:
    lines = [_INTRODUCTION]
    for package in table.packages.values():
        builds = table.builds_of(package)
        rows = [
            ["GPU", *(build.toolkit.tag for build in builds)],
            ["---"] * (len(builds) + 1),
            ["conda offers it from driver", *(table.driver_for(b.driver_floor) for b in builds)],
        ]
        rows += [
            [f"{gpu}: {', '.join(names)}", *(_cell(table, build, gpu) for build in builds)]
            for gpu, names in table.gpus.items()
        ]
        lines += [f"## {package.name}\n", *(f"| {' | '.join(row)} |" for row in rows), ""]
    return "\n".join(lines)


def _cell(table: Table, build: Build, gpu: Capability) -> str:
    group, verdict = build.best_group(table.rules, gpu, None)
    if group is None:
        return "PyTorch fallback"
    if verdict.runs == "ptx":
        return f"PTX, {table.driver_for(build.toolkit)}"
    kind = "tuned" if gpu in group.tuned_for else "portable"
    return f"{kind}, {table.driver_for(Version(build.toolkit.major, 0))}"
