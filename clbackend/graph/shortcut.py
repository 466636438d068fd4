"""The short way through a plan that is a single relay.

The workers take the caller's core and its caches, so Python runs several times slower between two waits than
in a loop. The general way would be a third of a small model's latency.
"""

from __future__ import annotations

from collections.abc import Sequence

from clbackend.graph.binding import Binding
from clbackend.runtime import host_memory
from clbackend.runtime.engine import Engine
from clbackend.runtime.relay import BoundRelay
from clbackend.values import Array


class Shortcut:
    """Repeats a call on arrays. The plan must be idle, and its latest call must have been on arrays too."""

    def __init__(self, engine: Engine, binding: Binding, relay: BoundRelay) -> None:
        self._engine, self._relay = engine, relay
        schedule, views, loans = binding.plan.schedule, binding.views, binding.loans
        self._inputs = [(views.get(it), loans.get(it, 0)) for it in schedule.inputs]
        self._outputs = [views.get(it) for it in schedule.outputs]
        self._lent_outputs = [
            (at, binding.results[it], loans[it]) for at, it in enumerate(schedule.outputs) if it in loans
        ]
        self._faults = [(fault, views[fault]) for fault in binding.plan.faults]

    @staticmethod
    def suits(binding: Binding) -> bool:
        schedule = binding.plan.schedule
        return all(it in binding.views or it in binding.loans for it in (*schedule.inputs, *schedule.outputs))

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        relay, held, lent = self._relay, [], {}
        for (view, pointer), array in zip(self._inputs, inputs, strict=True):
            if view is None:
                array, relay.addresses[pointer] = host_memory.aligned(array)
                held.append(array)
            else:
                view[...] = array
        for position, results, pointer in self._lent_outputs:
            lent[position], relay.addresses[pointer] = results.new()
        relay.run_to_end(self._engine)
        for fault, words in self._faults:
            fault.raise_if_reported(words)
        return [lent[at] if view is None else view.copy() for at, view in enumerate(self._outputs)]
