"""How much work one launch may hold. A GPU's kernel driver kills a long job: Panfrost after 500 ms.

Work is counted in steps. A step is one element read and combined, as by a multiply-add or a comparison, and
is taken to cost eight instructions. The budgets are estimates of 100 ms on a Mali-G52 at 650 MHz.
"""

from __future__ import annotations

import sys
from dataclasses import replace

from clbackend.ir.sizes import Interval, Length, larger, typical
from clbackend.kernels.target import THREADS_PER_CORE, Target
from clbackend.kernels.work import Cut, Launch, even_runs

# A core has 16 lanes, and is assumed to keep a quarter of them busy.
STEPS_PER_CORE = 2**25
# Nothing hides a lone work-item's waits for memory, which are assumed to take 250 cycles a step.
STEPS_PER_ITEM = 2**18
# A kernel that only moves data waits for memory, not for its instructions.
STEPS_PER_ACCESS = 8


def launch_steps(target: Target) -> int:
    """The most steps for a launch whose work-items are enough to fill the device."""
    return _unless_cpu(target, STEPS_PER_CORE * typical(target.threads) // THREADS_PER_CORE)


def group_steps(target: Target, workers: int = 1) -> int:
    """The most steps for one work-group of so many work-items, which runs on one core."""
    return _unless_cpu(target, min(STEPS_PER_ITEM * workers, STEPS_PER_CORE))


def most_units(steps_each: Length, budget: Length) -> Length:
    """How many units of work fit `budget`; one at least."""
    return larger(budget // larger(steps_each, 1), 1)


def shared_out(whole: Launch, target: Target, start: str, units: Length, steps_each: Length) -> Launch:
    """Each plan cuts the `units` of its work-items into launches. The scalar `start` is 0 in `whole`."""
    if target.is_cpu:
        return whole
    return replace(whole, cut=Cut(units, most_units(steps_each, launch_steps(target)), start))


def resumed(whole: Launch, target: Target, start: str, stop: str, turns: Length, budget: Length) -> Launch:
    """Each plan cuts the `turns` of its loop, which runs between those two scalars, into launches."""
    return whole if target.is_cpu else replace(whole, cut=Cut(turns, most_units(1, budget), start, stop))


def pieces(count: Length, steps_each: Length, budget: Length) -> list[Interval]:
    """The fewest runs within `budget`, for launches that differ in more than their scalars.

    Free sizes that need another number of runs get another recipe, which has the same kernels.
    """
    return even_runs(count, most_units(steps_each, budget))


def _unless_cpu(target: Target, steps: int) -> int:
    return sys.maxsize if target.is_cpu else steps
