"""Reading what Mesa prints about a kernel.

Rusticl builds each kernel twice. The second build, for grids without an offset, is the one that would run.
"""

import re
from collections import Counter
from dataclasses import dataclass

_MALI_BLOCK = re.compile(r"^block(\d+)[^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_MALI_INSTRUCTION = re.compile(r"^[\s*+]+(?:\S.* = )?([A-Z][\w.]+)", re.MULTILINE)
_MALI_ACCESS = re.compile(r"(LOAD|STORE)\.i(\d+)")


@dataclass
class Resources:
    registers: int
    threads: int  # On a Mali 2, or 1 beyond 32 registers. On a Radeon, the waves that fit a SIMD.
    spills: int  # On a Radeon, private arrays that were left in memory count too.


def is_complete(listing):
    return "Shader Stats:" in listing or "spills:fills" in listing


def resources(listing):
    if "Shader Stats:" in listing:
        line = listing[listing.rindex("Shader Stats:") :].partition("\n")[0]
        numbers = {name: int(number) for name, number in re.findall(r" ([A-Za-z ]+): (\d+)", line)}
        spills = numbers["Spilled SGPRs"] + numbers["Spilled VGPRs"] + bool(numbers["Scratch"])
        return Resources(numbers["VGPRS"], numbers["Max Waves"], spills)
    threads, spills, fills = map(int, re.findall(r"(\d+) threads,.* (\d+):(\d+) spills", listing)[-1])
    code = "".join(_final_blocks(listing).values())
    return Resources(len(set(re.findall(r"\br\d+\b", code))), threads, spills + fills)


def instructions(listing):
    """The operations in each block of a Mali kernel, by the block's number."""
    return {
        number: [it for it in _MALI_INSTRUCTION.findall(code) if not it.startswith("NOP")]
        for number, code in _final_blocks(listing).items()
    }


def accesses(operations):
    """How many there are of each ("LOAD" or "STORE", bits)."""
    return Counter((found[1], int(found[2])) for it in operations if (found := _MALI_ACCESS.match(it)))


def nir(listing):
    """The kernel in Mesa's intermediate form, whose blocks have the numbers of the machine code's."""
    return listing[listing.rindex("shader: MESA_SHADER_KERNEL") :].partition("\nblock0")[0]


def _final_blocks(listing):
    return {int(number): code for number, code in _MALI_BLOCK.findall(listing, listing.rindex("\nblock0"))}
