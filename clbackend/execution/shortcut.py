"""The short way through a plan that is a single relay.

The workers take the caller's core and its caches, so Python runs several times slower between two waits than
in a loop. The general way would be a third of a small model's latency.
"""

from __future__ import annotations

from collections.abc import Sequence

from clbackend.execution.binding import Binding
from clbackend.execution.launchers.relay import BoundRelay
from clbackend.ir.values import Array, Value
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import enqueue
from clbackend.runtime.pocl import host_memory


class Shortcut:
    """Repeats a call on arrays. The plan must be idle, and its latest call must have been on arrays too."""

    def __init__(self, engine: Engine, binding: Binding, relay: BoundRelay) -> None:
        self._engine, self._relay = engine, relay
        schedule, views, loans = binding.plan.schedule, binding.views, binding.loans
        self._inputs = [(it, views.get(it), loans.get(it, 0)) for it in schedule.inputs]
        self._outputs = [(it, views.get(it)) for it in schedule.outputs]
        self._lent_outputs = [(it, results, loans[it]) for it, results in binding.results.items()]
        self._faults = [(fault, views[fault]) for fault in binding.plan.faults]

    @staticmethod
    def suits(binding: Binding) -> bool:
        schedule = binding.plan.schedule
        return all(it in binding.views or it in binding.loans for it in (*schedule.inputs, *schedule.outputs))

    def __call__(self, inputs: Sequence[Array], lent: dict[Value, Array], start: int) -> list[Array]:
        """Adds the arrays that the kernels use to `lent`."""
        relay = self._relay
        for (value, view, pointer), array in zip(self._inputs, inputs, strict=True):
            if view is None:
                lent[value], relay.addresses[pointer] = host_memory.aligned(array)
            else:
                view[...] = array
        for value, results, pointer in self._lent_outputs:
            lent[value], relay.addresses[pointer] = results.new()
        enqueue(self._engine, (relay,))
        self._engine.finish(start)
        for fault, words in self._faults:
            fault.raise_if_reported(words)
        return [lent[value] if view is None else view.copy() for value, view in self._outputs]
