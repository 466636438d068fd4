"""One call in flight: `run` it to its end, or `start` it and leave it to the queue."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from clbackend.compiler.recipe import HostCall, Recipe
from clbackend.execution.launchers.base import Launcher
from clbackend.execution.plan import Location, Plan
from clbackend.execution.ports import Port
from clbackend.execution.staging import Staging
from clbackend.execution.workspaces import Workspace
from clbackend.ir.values import Array
from clbackend.runtime.opencl.commands import Event
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import enqueue
from clbackend.runtime.opencl.memory import Block, Place
from clbackend.runtime.opencl.timing import time_runs


class Request:
    """Serves one call after another, from whoever holds its workspace's lock, with any plan of one recipe."""

    def __init__(
        self,
        engine: Engine,
        recipe: Recipe,
        launcher: Launcher,
        workspace: Workspace,
        fixed: Sequence[Block | None],
        states: Sequence[Place],
    ) -> None:
        self._engine, self._recipe, self._launcher, self._workspace = engine, recipe, launcher, workspace
        self._fixed, self._states = fixed, states
        self._legs = _legs(recipe)
        self._start = 0
        # Whether commands may use memory that only the caller keeps alive. Stays set if a call is cut short.
        self._is_exposed = False
        self.event: Event | None = None  # That of its last command.
        self.unbind()
        workspace.users.add(self)

    def unbind(self) -> None:
        self._plan: Plan | None = None
        self._has_moved = True
        self._staging: Staging | None = None
        self._takes_arrays = False
        self._inputs: list[Port] = []
        self._outputs: list[Port] = []  # And then the faults'.
        self._ports: list[Port] = []  # Of all the recipe's ends.
        self._launcher.unbind()

    def bind(self, plan: Plan, takes_arrays: bool = True) -> None:
        workspace, recipe = self._workspace, self._recipe
        self._plan = None
        sides = (
            slice(recipe.inputs),
            slice(recipe.inputs, recipe.inputs + recipe.outputs + len(recipe.faults)),
        )
        staging = None
        if takes_arrays and self._launcher.needs_staging:
            staging = Staging(self._engine, *(self._lent_bytes(plan.locations[side]) for side in sides))
        workspace.reserve([*plan.arena.block_sizes, *(staging.block_sizes if staging else ())])
        blocks = [*self._fixed, *filter(None, [plan.tables]), *workspace.blocks]
        has_moved, self._has_moved = self._has_moved, True
        self._launcher.bind(plan, blocks, has_moved)
        port = self._launcher.port
        self._ports = [port(location, blocks[location[0]], workspace) for location in plan.locations]
        self._inputs, self._outputs = (self._ports[side] for side in sides)
        if staging:
            staging.attach(self._inputs, self._outputs, workspace, len(plan.arena.block_sizes))
        self._staging, self._takes_arrays = staging, takes_arrays or not self._launcher.needs_staging
        self._plan, self._has_moved = plan, False

    def run(self, plan: Plan, inputs: Sequence[Array]) -> list[Array]:
        """A call on dense arrays. It waits for its own commands, and for no later ones."""
        engine, states = self._engine, self._states
        start = self._start = engine.begin(states)
        if plan is not self._plan or not self._takes_arrays:
            self.bind(plan)
        self.event = None
        try:
            self._put_arrays(inputs)
            self._enqueue_legs()
            if self.event is not None:
                engine.end(start, states, self.event)
        except BaseException:
            engine.end(start, states)
            raise
        if self._staging:
            self.event = self._staging.fetch() or self.event
        arrays = self._collect(self._outputs)
        if self._recipe.loans:
            for port in self._inputs:
                port.forget()
        self._is_exposed = self._workspace.is_busy = False
        return self._without_faults(arrays) if plan.faults else arrays

    def start(self, plan: Plan, inputs: Sequence[Place], outputs: Sequence[Place]) -> None:
        """Enqueue a call on places. `outputs` are for its results and its faults."""
        engine = self._engine
        start = self._start = engine.begin((*inputs, *self._states))
        if plan is not self._plan:
            self.bind(plan, takes_arrays=False)
        self.event, last, is_done = None, None, False
        try:
            self._put_places(inputs, outputs)
            has_run = self._start_legs()
            self._deliver(outputs)
            memory = self._launcher.hidden_memory()
            if self._is_exposed and self.event is not None:
                engine.commands.add(self.event, memory)
            self._is_exposed, last, is_done = False, self.event, has_run
        finally:
            engine.end(start, (*outputs, *self._states), last, is_done)

    def abandon(self) -> None:
        """After an exception, even Ctrl-C: the caller may change or free its arrays once we return."""
        if self._is_exposed:
            self._engine.drain()

    def time_launches(
        self, plan: Plan, inputs: Sequence[Array], runs: Iterable[Sequence[int]]
    ) -> list[tuple[int, int]]:
        """When each run of launches, given by their positions, started and ended, in nanoseconds."""
        self._start = self._engine.begin()
        self.bind(plan)
        self._put_arrays(inputs)
        kernels = self._launcher.kernels  # One launch at a time, or a relay would join them.
        return time_runs(
            self._engine, ((kernel for at in run for kernel in kernels(range(at, at + 1))) for run in runs)
        )

    def _lent_bytes(self, locations: Sequence[Location]) -> dict[int, int]:
        """Of each of those that is a loan, by its position."""
        return {
            at: described.static_nbytes
            for at, (slot, _, described) in enumerate(locations)
            if slot < self._recipe.loans
        }

    def _start_legs(self) -> bool:
        """Whether they have ended too."""
        self._enqueue_legs()
        return False

    def _enqueue_legs(self) -> None:
        for leg in self._legs:
            if isinstance(leg, range):
                self.event = enqueue(self._engine, self._launcher.kernels(leg)) or self.event
            else:
                self._run_on_host(leg)

    def _put_arrays(self, arrays: Sequence[Array]) -> None:
        if self._workspace.is_busy and self._launcher.touches_device_memory:
            self._engine.wait(self._engine.marker(), self._start)
        self._is_exposed = self._workspace.is_busy = True
        if self._recipe.loans:  # First, since an input takes the place of an output that overwrites it.
            for port in self._outputs:
                port.expect_array()
        for position, port in enumerate(self._inputs):
            self.event = port.put_array(arrays[position]) or self.event
        if self._staging:
            self.event = self._staging.send() or self.event

    def _put_places(self, inputs: Sequence[Place], outputs: Sequence[Place]) -> None:
        if self._is_exposed:  # A kernel may not yet have read the addresses that change below.
            self._engine.finish(self._start)
        self._is_exposed, self._workspace.is_busy = self._launcher.touches_device_memory, True
        for port, place in zip(self._inputs, inputs, strict=True):
            self.event = port.put(place) or self.event
        for port, place in zip(self._outputs, outputs, strict=True):
            port.expect(place)

    def _deliver(self, outputs: Sequence[Place]) -> None:
        for port, place in zip(self._outputs, outputs, strict=True):
            self.event = port.deliver(place) or self.event

    def _run_on_host(self, call: HostCall) -> None:
        assert self._plan is not None
        faults = self._outputs[self._recipe.outputs :]
        arrays = self._without_faults(self._collect([*(self._ports[end] for end in call.inputs), *faults]))
        for end, result in zip(call.outputs, call.function(*arrays), strict=True):
            _, _, described = self._plan.locations[end]
            dense = np.require(result, described.dtype, "C").reshape(described.shape)
            self.event = self._ports[end].put_array(dense) or self.event

    def _collect(self, ports: Sequence[Port]) -> list[Array]:
        event, arrays = self.event, []
        for port in ports:
            event = port.deliver_array() or event
        self._engine.wait(event, self._start)
        for port in ports:
            arrays.append(port.take())
        return arrays

    def _without_faults(self, arrays: list[Array]) -> list[Array]:
        """Raises what the last of them report."""
        assert self._plan is not None
        if faults := self._plan.faults:
            for fault, words in zip(faults, arrays[-len(faults) :], strict=True):
                fault.raise_if_reported(words)
            del arrays[-len(faults) :]
        return arrays


def _legs(recipe: Recipe) -> list[range | HostCall]:
    """Runs of consecutive launches, and the host's calls between them."""
    legs: list[range | HostCall] = []
    first = 0
    for call in recipe.host_calls:
        legs += [range(first, call.follows), call]
        first = call.follows
    legs.append(range(first, len(recipe.launches.kernels)))
    return [leg for leg in legs if leg]
