"""What is left to build, in stages. A stage needs only the channel and the stages before it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from ..embedded.graph import Graph
from .status import Status
from .units import Unit, units_of

_Release = tuple[str, str]  # a recipe on a platform, which is published whole or not at all


@dataclass
class Plan:
    stages: dict[Unit, int] = field(default_factory=dict)  # from 1
    left_out: dict[_Release, str] = field(default_factory=dict)


def plan(
    graph: Graph, status: Status | None, platforms: Collection[str] = (), limit: int | None = None
) -> Plan:
    """`limit` counts CI jobs. One builds all the ABIs of a toolkit."""
    result, jobs = Plan(), 0
    for release, units in _releases(graph, status, platforms):
        standings = {unit: status.of(unit) for unit in units} if status else {}
        wanted = [unit for unit in units if not status or standings[unit].can_be_built]
        count = len({unit.variant.toolkit for unit in wanted})
        needed = [each for unit in wanted for each in unit.prerequisites(graph)]
        reasons = [unit.obstacle(graph) for unit in wanted]
        if any(standing.state == "rebuild" for standing in standings.values()):
            reasons.append("it needs a rebuild. Run `archtable rebuild --stale`")
        reasons += [
            f"it needs {each.recipe.name}, which is neither published nor to be built"
            for each in needed
            if each not in result.stages and not (status and status.of(each).state == "current")
        ]
        if limit is not None and jobs + count > limit:
            reasons.append(f"it is past the limit of {limit} jobs. Run this again afterwards")
        if reason := next(filter(None, reasons), None):
            result.left_out[release] = reason
        else:
            stage = 1 + max((result.stages.get(each, 0) for each in needed), default=0)
            result.stages |= dict.fromkeys(wanted, stage)
            jobs += count
    return result


def _releases(
    graph: Graph, status: Status | None, platforms: Collection[str]
) -> Iterator[tuple[_Release, list[Unit]]]:
    recipes = graph.project.recipes
    followed = (r for r in recipes if (status.follows(r) if status else not r.package.on_request))
    for recipe in graph.in_order(followed):
        units = list(units_of(graph, [recipe], platforms))
        for platform in dict.fromkeys(unit.platform for unit in units):
            yield (recipe.name, platform), [unit for unit in units if unit.platform == platform]
