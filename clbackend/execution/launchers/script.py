"""A plan as the words that lib/relay.cl.mako reads."""

from __future__ import annotations

import numpy as np

from clbackend.execution.plan import Plan, Planner
from clbackend.ir.values import UINT32, Array, ceil_div

_HEADER_WORDS = 4
_TICKETS_PER_WORKER = 32


class ScriptWriter:
    def __init__(self, planner: Planner, slots: int) -> None:
        self.slots, self._planner = slots, planner
        members = {it: index for index, it in enumerate(planner.recipe.kernels)}
        self._members = [members[it.kernel] for it in planner.launches]

    def __call__(self, plan: Plan, workers: int) -> Array:
        """The workers' layout, two strides for each slot, a header for each launch, and the arguments."""
        strides = np.zeros((self.slots, 2), UINT32)  # From part to part, and from lane to lane.
        if plan.parts > 1:  # Then every input and output is a loan.
            for slot, _, described in plan.locations.values():
                strides[slot, 0] = described.nbytes // plan.parts
            for slot, size in enumerate(plan.arena.block_sizes, self._planner.first_arena_slot):
                strides[slot] = 0, size // plan.lanes
        items, tickets = plan.items, 1 if workers == 1 else workers * _TICKETS_PER_WORKER
        starts = np.add(self._planner.starts, _HEADER_WORDS * len(items))
        headers = np.stack([self._members, items, np.maximum(-(-items // tickets), 1), starts], 1)
        layout = workers, plan.parts, plan.lanes, ceil_div(workers, plan.lanes)
        return np.concatenate([layout, strides.ravel(), headers.ravel(), plan.arguments]).astype(UINT32)
