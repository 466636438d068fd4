"""How much work one launch may hold. A GPU's kernel driver kills a long job: Panfrost after 500 ms.

Work is counted in steps. A step is one element read and combined, as by a multiply-add or a comparison, and
is taken to cost eight instructions. The budgets are estimates of 100 ms on a Mali-G52 at 650 MHz.
"""

from __future__ import annotations

import sys

from clbackend.ir.sizes import Interval, larger
from clbackend.ir.values import ceil_div
from clbackend.kernels.target import THREADS_PER_CORE, Target

# A core has 16 lanes, and is assumed to keep a quarter of them busy.
STEPS_PER_CORE = 2**25
# Nothing hides a lone work-item's waits for memory, which are assumed to take 250 cycles a step.
STEPS_PER_ITEM = 2**18
# A kernel that only moves data waits for memory, not for its instructions.
STEPS_PER_ACCESS = 8


def launch_steps(target: Target) -> int:
    """The most steps for a launch whose work-items are enough to fill the device."""
    return _unless_cpu(target, STEPS_PER_CORE * target.threads // THREADS_PER_CORE)


def group_steps(target: Target, workers: int = 1) -> int:
    """The most steps for one work-group of so many work-items, which runs on one core."""
    return _unless_cpu(target, min(STEPS_PER_ITEM * workers, STEPS_PER_CORE))


def pieces(count: int, steps_each: int, budget: int) -> list[Interval]:
    """Cut `count` units of work into the fewest runs within `budget`, of one unit at least.

    Free sizes that need another number of runs get another recipe, which has the same kernels.
    """
    runs = int(ceil_div(count, larger(budget // larger(steps_each, 1), 1)))
    return [Interval(count * run // runs, count * (run + 1) // runs) for run in range(runs)]


def _unless_cpu(target: Target, steps: int) -> int:
    return sys.maxsize if target.is_cpu else steps
