"""Reading what Mesa prints about a Mali's kernel.

Rusticl builds each kernel twice. The second build, for grids without an offset, is the one that would run.
"""

import re
from collections import Counter

_MALI_BLOCK = re.compile(r"^block(\d+)[^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_MALI_INSTRUCTION = re.compile(r"^[\s*+]+(?:\S.* = )?([A-Z][\w.]+)", re.MULTILINE)
_MALI_ACCESS = re.compile(r"(LOAD|STORE)\.i(\d+)")


def registers_in(listing):
    return set(re.findall(r"\br\d+\b", "".join(_final_blocks(listing).values())))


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
