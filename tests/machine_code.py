"""Reads what compiled kernels take of a multiprocessor, with NVIDIA's disassembler."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from conda_tools import ensure, isolated, run

REGISTERS, REGISTER_GRAIN, WARP_SIZE = 65536, 8, 32
RESERVED_BYTES = 1024  # of shared memory, for each thread block
INSTRUCTION_BYTES = 16


@dataclass(frozen=True)
class Kernel:
    name: str
    target: str
    registers: int
    static_shared_bytes: int
    code: dict[int, str]  # by address

    def __str__(self) -> str:
        return f"{self.name} for {self.target}"

    def resident_warps(self, warps_in_block: int, shared_bytes: int) -> int:
        allotted = -(-self.registers // REGISTER_GRAIN) * REGISTER_GRAIN
        by_registers = REGISTERS // (allotted * WARP_SIZE * warps_in_block)
        by_memory = shared_bytes // (self.static_shared_bytes + RESERVED_BYTES)
        return min(by_registers, by_memory) * warps_in_block

    def inner_loops(self) -> list[list[str]]:
        """The loops that use the tensor cores and hold no other such loop."""
        products = {
            at for at, text in self.code.items() if re.search(r"\b(HMMA|[HIQ]GMMA)\b", text)
        }
        loops = [loop for loop in _loops(self.code) if loop & products]
        inner = [loop for loop in loops if not any(other < loop for other in loops)]
        return [[self.code[at] for at in sorted(loop)] for loop in inner]

    def inner_spills(self) -> list[str]:
        inner = (text for loop in self.inner_loops() for text in loop)
        return [text for text in inner if re.search(r"\b(LDL|STL)\b", text)]


def read_kernels(binary: Path, named: str) -> list[Kernel]:
    """Every target's image of the kernels whose mangled names match a pattern."""
    prefix = ensure("disassembler")
    command = [prefix / "bin/cuobjdump", "--dump-sass", "--dump-resource-usage", binary]
    kernels = []
    for image in run(*command, env=isolated(prefix)).stdout.split("Fatbin elf code:")[1:]:
        target = re.findall(r"arch = (\w+)", image)[0]
        usage = re.findall(r"Function (\w+):\s+REG:(\d+) STACK:\d+ SHARED:(\d+)", image)
        listings = {text.split(None, 1)[0]: text for text in image.split("Function : ")[1:]}
        for name, registers, shared in usage:
            if re.search(named, name):
                lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?) ?;", listings[name])
                code = {int(address, 16): text for address, text in lines}
                kernels.append(Kernel(name, target, int(registers), int(shared), code))
    return kernels


def kept_registers(code: list[str]) -> set[int]:
    """The left operands of the warpgroup products whose right operand is not transposed."""
    firsts = re.findall(r"HGMMA\S* R\d+, R(\d+), gdesc\[\w+\],", "\n".join(code))
    return {int(first) + offset for first in firsts for offset in range(4)}


def written_registers(code: list[str]) -> set[int]:
    """Of a result that takes several registers, only the first."""
    return set(map(int, re.findall(r"^(?:@\S+ +)?\S+ R(\d+),", "\n".join(code), re.MULTILINE)))


def _successors(at: int, text: str) -> list[int]:
    branch = re.search(r"\b((?:BRA|CALL)\b.*)0x([0-9a-f]+)", text)  # some loops leave by a CALL
    goes_on = text.startswith("@") or bool(branch and re.search(",|CALL", branch[1]))
    leaves = branch or re.search(r"\b(EXIT|RET)\b", text)
    following = [at + INSTRUCTION_BYTES] if goes_on or not leaves else []
    return [int(branch[2], 16), *following] if branch else following


def _loops(code: dict[int, str]) -> list[set[int]]:
    """Each loop's addresses. The compiler moves blocks about, so a loop is no single range."""
    predecessors, returns = defaultdict(list), defaultdict(list)
    path, on_path, seen = [(0, _successors(0, code[0]))], {0}, {0}
    while path:
        at, pending = path[-1]
        if not pending:
            on_path.remove(path.pop()[0])
        elif (to := pending.pop()) in code:
            predecessors[to].append(at)
            if to in on_path:
                returns[to].append(at)
            elif to not in seen:
                seen.add(to)
                on_path.add(to)
                path.append((to, _successors(to, code[to])))

    loops = []
    for head, unvisited in returns.items():
        loop = {head}
        while unvisited:
            if (at := unvisited.pop()) not in loop:
                loop.add(at)
                unvisited += predecessors[at]
        loops.append(loop)
    return loops
