"""Finding the hot loop in assembly, by its text alone."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Syntax:
    """Patterns for the lines of a listing."""

    label: str  # Captures the name.
    instruction: str
    jump: str  # Captures the label that it goes to.
    multiply_adds: dict  # How many each match of a pattern does.
    repeats: str = "$^"  # Captures how many more times an instruction is issued.


@dataclass
class Loop:
    instructions: int
    multiply_adds: int

    @property
    def cost(self):
        """Instructions for each multiply-add."""
        return self.instructions / self.multiply_adds


def hot_loop(listing, syntax):
    """The loop with the most multiply-adds outside its inner loops, less those loops.

    If no loop has any, the whole kernel; and None if that has none.
    """
    lines, labels, ends = [], {}, {}
    for line in listing.splitlines():
        if found := re.match(syntax.label, line):
            labels[found[1]] = len(lines)
        elif re.match(syntax.instruction, line):
            lines.append(line)
            if (found := re.search(syntax.jump, line)) and found[1] in labels:
                ends[labels[found[1]]] = len(lines)
    spans = [set(range(start, end)) for start, end in ends.items()]
    bodies = [span.difference(*(inner for inner in spans if inner < span)) for span in spans]
    loops = [_count([lines[index] for index in body], syntax) for body in bodies]
    hottest = max(loops, key=lambda it: it.multiply_adds, default=Loop(0, 0))
    return next((it for it in (hottest, _count(lines, syntax)) if it.multiply_adds), None)


def _count(lines, syntax):
    loop = Loop(0, 0)
    for line in lines:
        issues = 1 + sum(map(int, re.findall(syntax.repeats, line)))
        loop.instructions += issues
        for pattern, each in syntax.multiply_adds.items():
            loop.multiply_adds += issues * each * len(re.findall(pattern, line))
    return loop
