"""A request whose calls run in the calling thread, and so take no command."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from clbackend.execution.launchers.host_ports import LentArrayPort, with_small_loans_copied
from clbackend.execution.launchers.relay import Relay
from clbackend.execution.plan import Plan
from clbackend.execution.ports import Port
from clbackend.execution.request import Request
from clbackend.ir.values import Array
from clbackend.runtime.opencl.memory import Place

# A millisecond's, for each worker. A longer call on places goes to the queue, so that its caller can go on.
_MOST_WORK_OF_A_START = 2**25


class _Routine(NamedTuple):
    """What a call does, worked out once for a plan."""

    inputs: Sequence[tuple[int, Port]]  # With its position.
    outputs: Sequence[Port]
    lent_outputs: Sequence[Port]
    steps: Sequence[Callable[[], object]]


class HostRequest(Request):
    """For a relay that takes orders. On a queue that the user sees, every call remains a command."""

    _launcher: Relay

    def bind(self, plan: Plan, takes_arrays: bool = True) -> None:
        self._routine: _Routine | None = None
        super().bind(plan, takes_arrays)

    def unbind(self) -> None:
        self._routine = None
        super().unbind()

    def start(self, plan: Plan, inputs: Sequence[Place], outputs: Sequence[Place]) -> None:
        self._routine = None  # The loans get other addresses.
        super().start(plan, inputs, outputs)

    def run(self, plan: Plan, inputs: Sequence[Array]) -> list[Array]:
        engine = self._engine
        if engine.shares_queue:
            self._routine = None
            return super().run(plan, inputs)
        engine.check_usable()
        if plan is not self._plan:
            self.bind(plan)
        if self._workspace.is_busy or engine.commands.has_news():
            self._catch_up(plan)
        input_ports, output_ports, lent_outputs, steps = self._routine or self._new_routine(plan)
        for port in lent_outputs:  # First, since an input takes the place of an output that overwrites it.
            port.expect_array()
        for position, port in input_ports:
            port.put_array(inputs[position])
        for step in steps:
            step()
        arrays = []
        for port in output_ports:
            arrays.append(port.take())  # A small model would notice a comprehension.
        return self._without_faults(arrays) if plan.faults else arrays

    def _start_legs(self) -> bool:
        engine, plan = self._engine, self._plan
        assert plan is not None
        is_brief = plan.work <= _MOST_WORK_OF_A_START * plan.workers
        if not is_brief or engine.shares_queue or not engine.commands.is_idle():
            return super()._start_legs()
        engine.commands.forget_ended()
        for step in self._steps():
            step()
        return True

    def _steps(self) -> list[Callable[[], object]]:
        on_host = partial(Request._run_on_host, weakref.proxy(self))  # A cycle would keep the model's memory.
        return [
            self._launcher.order(leg) if isinstance(leg, range) else partial(on_host, leg)
            for leg in self._legs
        ]

    def _catch_up(self, plan: Plan) -> None:
        """Waits for the commands that may use the same memory or need the same cores."""
        engine, workspace = self._engine, self._workspace
        self._start, self.event = engine.begin(self._states), None
        may_collide = workspace.is_busy or self._states or not plan.is_short
        engine.wait(engine.marker() if may_collide and not engine.commands.is_idle() else None, self._start)
        self._is_exposed = workspace.is_busy = False

    def _new_routine(self, plan: Plan) -> _Routine:
        ends = len(self._inputs) + len(self._outputs)
        ports = with_small_loans_copied(self._ports[:ends], plan.locations[:ends])
        inputs, outputs = ports[: len(self._inputs)], ports[len(self._inputs) :]
        only_read = set(inputs).difference(outputs)
        forgetting = [port.forget for port in only_read if isinstance(port, LentArrayPort)]
        steps = self._steps() + forgetting
        lent_outputs = [port for port in outputs if isinstance(port, LentArrayPort)]
        self._routine = _Routine([*enumerate(inputs)], outputs, lent_outputs, steps)
        return self._routine
