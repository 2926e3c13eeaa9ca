"""Print, as Markdown, what each CUDA kernel occupies and what each of its loops holds.

    python tools/machine_code.py [FILE] [--arch sm_90] [--kernels PATTERN]

It needs no GPU, but c++filt, cuobjdump and nvdisasm. The last two come with the CUDA toolkit, or
from `pip install nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm`.

The counts are of instructions in the code, not of instructions run. A loop counts both sides of
each `if`, and one pass of an unrolled loop is several of the source's. It leaves out its inner
loops, the routines that it calls (such as 64-bit division), and the detours that a warp takes only
if it has diverged. Loops that begin at the same instruction count as one. Occupancy is for blocks
of 128 threads without dynamic shared memory.
"""

import argparse
import importlib.util
import math
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

Code = dict[int, str]  # instructions by address
Graph = dict[int, set[int]]  # addresses by address

# The most warps and KiB of shared memory on one SM. The rules of allocation are those of the
# toolkit's cuda_occupancy.h, whose limit on the number of blocks never binds at 128 threads.
LIMITS = {
    80: (64, 164),
    86: (48, 100),
    89: (48, 100),
    90: (64, 228),
    100: (64, 228),
    120: (48, 100),
}
WARPS_PER_BLOCK = 4
PARTITIONS, REGISTERS_PER_PARTITION, REGISTER_UNIT = 4, 16384, 256
RESERVED_BYTES, SHARED_UNIT = 1024, 128

# Each column counts the instructions that begin so.
KINDS = {
    "Tensor": r"[A-Z]+MMA",
    # An HFMA2 of zeros is how the compiler loads a constant.
    "Float": r"[FDH](ADD|MUL|FMA|MNMX|SETP?)(2|3|32I)?(?!.*-RZ, RZ,)|MUFU",
    "Converts": r"(F2F|F2I|I2F)P?|FRND",
    "Global loads": r"LDG?|LDGSTS",
    "Shared loads": r"LDSM?",
    "Stores": r"ST[GS]?|STSM|ATOM[GS]?|REDG?",
    "Local accesses": r"LDL|STL",
    "Barriers": r"BAR",
    "Calls": r"CALL",
}


class Kernel(NamedTuple):
    """A kernel as compiled for one architecture, such as 90."""

    symbol: str
    arch: int
    registers: int
    shared_bytes: int
    local_bytes: int  # of each thread's stack, which is where spills go
    code: Code


class Loop(NamedTuple):
    """A loop, with the addresses that it holds outside its inner loops."""

    depth: int
    start: int
    own: set[int]


def find_program(name: str) -> str | None:
    """Look on the PATH, then in the CUDA toolkit, then among NVIDIA's Python packages."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    packages = Path(sysconfig.get_path("platlib")).glob("nvidia/*/bin")
    return shutil.which(
        name, path=os.pathsep.join(map(str, [*os.get_exec_path(), toolkit, *packages]))
    )


def disassemble(file: Path, arch: str) -> str:
    """Return cuobjdump's listing of the resources and the code in a file."""
    cuobjdump, nvdisasm = find_program("cuobjdump"), find_program("nvdisasm")
    if not (cuobjdump and nvdisasm):
        sys.exit("This needs: pip install nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm")
    done = subprocess.run(
        [cuobjdump, "--dump-resource-usage", "--dump-sass", "--gpu-architecture", arch, file],
        env=os.environ | {"NVDISASM_PATH": str(Path(nvdisasm).parent)},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        sys.exit(done.stderr.strip())
    return done.stdout


def parse(listing: str) -> Iterator[Kernel]:
    """Read the kernels in a listing."""
    usage = {
        symbol: {key: int(value) for key, value in re.findall(r"(\w+):(\d+)", line)}
        for symbol, line in re.findall(r"Function (\S+):\n(.*)", listing)
    }
    for part in listing.split("Function : ")[1:]:
        symbol = part.split()[0]
        used = usage[symbol]
        arch = int(re.findall(r"EF_CUDA_SM(\d+)", part)[0])
        # From sm_90 on, a kernel that has any shared memory also lists what the system reserves.
        shared = max(0, used["SHARED"] - (RESERVED_BYTES if arch >= 90 else 0))
        lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", part)
        code = {int(address, 16): text for address, text in lines}
        yield Kernel(symbol, arch, used["REG"], shared, used["STACK"] + used["LOCAL"], code)


def blocks_per_sm(arch: int, registers: int, shared_bytes: int) -> int:
    """Return how many of a kernel's blocks fit on one SM at once."""
    most_warps, shared_kib = LIMITS[arch]
    warp_registers = math.ceil(32 * registers / REGISTER_UNIT) * REGISTER_UNIT
    warps = min(most_warps, PARTITIONS * (REGISTERS_PER_PARTITION // warp_registers))
    block_bytes = math.ceil((shared_bytes + RESERVED_BYTES) / SHARED_UNIT) * SHARED_UNIT
    return min(warps // WARPS_PER_BLOCK, 1024 * shared_kib // block_bytes)


def control_flow(code: Code) -> Graph:
    """Return where a warp that has not diverged can go from each instruction."""
    after: Graph = {address: set() for address in code}
    targets = set()
    for address, text in code.items():
        # A jump is conditional if a predicate or a register comes before it or before its target.
        if not re.fullmatch(r"BRA(\.U)? 0x\w+|EXIT|(RET|BRX).*", text):
            after[address] |= {address + 16} & code.keys()
        if jump := re.search(r"\b(BRA|CALL)(\S*) .*?(0x\w+)$", text):
            targets.add(target := int(jump[3], 16))
            # Every kernel is padded with a branch to itself.
            if jump[1] == "BRA" and jump[2] != ".DIV" and target != address:
                after[address].add(target)
    # The listing lacks a switch's table, so its cases are taken to be what nothing else leads to.
    cases = code.keys() - targets.union(*after.values())
    for address, text in code.items():
        if "BRX" in text:
            after[address] |= {case for case in cases if case > address}
    return after


def reachable(start: int, graph: Graph, within: set[int]) -> set[int]:
    """Return the addresses that are one step or more from start, without leaving a region."""
    seen: set[int] = set()
    frontier = {start}
    while frontier:
        frontier = {end for address in frontier for end in graph[address] if end in within} - seen
        seen |= frontier
    return seen


def find_loops(code: Code) -> list[Loop]:
    """Return the loops in order, each followed by its inner loops.

    The target of a backward branch is in a loop only if it leads back to itself: the compiler also
    puts rare paths after the end of a kernel, and they branch back once.
    """
    after = control_flow(code)
    before: Graph = {address: set() for address in code}
    for address, ends in after.items():
        for end in ends:
            before[end].add(address)
    targets = sorted({end for address, ends in after.items() for end in ends if end < address})

    def loops_in(region: set[int], depth: int) -> Iterator[Loop]:
        for target in targets:
            if target not in region:
                continue
            if body := reachable(target, after, region) & reachable(target, before, region):
                start = min((each for each in body if before[each] - body), default=target)
                inner = list(loops_in(body - {start}, depth + 1))
                yield Loop(depth, start, body.difference(*(loop.own for loop in inner)))
                yield from inner
                region = region - body

    return list(loops_in(set(code), 0))


def count(instructions: list[str]) -> dict[str, int]:
    """Count the instructions, and those of each kind. Those under @!PT are fillers, of no kind."""
    return {"Instructions": len(instructions)} | {
        kind: sum(bool(re.match(rf"(@(?!!PT)\S+ )?({start})\b", text)) for text in instructions)
        for kind, start in KINDS.items()
    }


def short_name(symbol: str) -> str:
    """Demangle a kernel's name, and drop its namespaces, return type and parameters."""
    name = subprocess.check_output(["c++filt", "--no-params", symbol], text=True)
    return re.sub(r"(\w+|\(anonymous namespace\))::| (?=>)", "", name.strip())


def table(kernels: list[tuple[str, Kernel]]) -> str:
    """Return a row for each named kernel, which counts all its code, and one for each loop."""
    resources = ["Registers", "Shared bytes", "Local bytes", "Blocks/SM", "Warps/SM"]
    header = [f"Kernel or loop, sm_{kernels[0][1].arch}", *resources, *count([])]
    rows: list[list[object]] = [[*header], ["---", *["--:"] * (len(header) - 1)]]
    for name, (_, arch, registers, shared, local, code) in kernels:
        blocks = blocks_per_sm(arch, registers, shared)
        whole = count([text for text in code.values() if text != "NOP"]).values()
        rows.append(
            [f"`{name}`", registers, shared, local, blocks, blocks * WARPS_PER_BLOCK, *whole]
        )
        for depth, start, own in find_loops(code):
            counts = count([code[address] for address in own]).values()
            rows.append(
                [f"{'· ' * (depth + 1)}loop at {start:#x}", *[""] * len(resources), *counts]
            )
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def installed_module() -> Path:
    """Find beoskit's CUDA module without importing it."""
    spec = importlib.util.find_spec("beoskit")
    for folder in (spec and spec.submodule_search_locations) or []:
        for file in Path(folder).glob("_kernels/_cuda*.so"):
            return file
    sys.exit("This Python has no beoskit with CUDA kernels. Name a _cuda*.so or a .cubin.")


def main(arguments: list[str] | None = None) -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "file", nargs="?", type=Path, help="a _cuda*.so or a .cubin; by default, beoskit's"
    )
    parser.add_argument(
        "--arch",
        default="sm_90",
        choices=[f"sm_{arch}" for arch in LIMITS],
        help="which of a module's builds to read; a .cubin has only one (default: sm_90)",
    )
    parser.add_argument(
        "--kernels",
        default="",
        metavar="PATTERN",
        help="a regular expression to find in their names",
    )
    options = parser.parse_args(arguments)
    try:
        pattern = re.compile(options.kernels)
    except re.error as error:
        sys.exit(f"--kernels is not a regular expression: {error}.")
    file = options.file or installed_module()
    kernels = list(parse(disassemble(file, options.arch)))
    if not kernels:
        sys.exit(f"{file} has no machine code for {options.arch}.")
    if kernels[0].arch not in LIMITS:
        sys.exit(f"{file} is for sm_{kernels[0].arch}, which is not in this script's LIMITS.")
    named = [(short_name(kernel.symbol), kernel) for kernel in kernels]
    chosen = sorted(each for each in named if pattern.search(each[0]))
    if not chosen:
        sys.exit(f"No kernel's name matches {options.kernels!r}.")
    print(table(chosen))


if __name__ == "__main__":
    main()
