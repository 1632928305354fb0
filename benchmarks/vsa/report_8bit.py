"""The tables that compare the precisions."""

from typing import Any

from .names import CUDNN_FP8, EIGHT_BIT, SPARSE_8BIT, WGMMA, WHOLE_8BIT
from .rows import SELECTIONS, Line, Rows, styled


def tables(rows: Rows) -> str:
    passes = {WHOLE_8BIT: "whole call", SPARSE_8BIT: "sparse call"}
    names = {WGMMA: "16 bits", EIGHT_BIT: "8 bits", CUDNN_FP8: CUDNN_FP8}
    gains: list[Line] = []
    times: list[Line] = []
    for what, label in passes.items():
        for kind in SELECTIONS:
            gains.append((f"{label}, {kind}", styled(rows.gains(EIGHT_BIT, [WGMMA], what, kind))))
            times += [
                (f"{label}, {kind}: {name}", rows.timings(who, what, kind))
                for who, name in names.items()
            ]
    costs: list[Line] = []
    for who, name in names.items():
        errors: list[Any] = rows.of(who, SPARSE_8BIT, "errors")
        costs.append((f"error: {name}", styled([e and e["out"] for e in errors], "{:.1%}")))
    costs += [
        (f"MiB, {label}: {name}", styled(rows.of(who, what, "peak_mib"), "{:.0f}"))
        for what, label in passes.items()
        for who, name in names.items()
    ]
    parts = [
        rows.table("speed-up of 8 bits over 16, by selection", gains),
        rows.table("ms (spread)", times),
        rows.table("error and peak extra memory, random selection", costs),
    ]
    return "\n\n".join(filter(None, parts))
