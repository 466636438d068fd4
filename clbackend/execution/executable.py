"""A compilation on a device, with its kernels built and its weights in place. It runs any of its plans."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from clbackend.compiler.guard import Guard
from clbackend.compiler.recipe import Recipe
from clbackend.execution.host_request import HostRequest
from clbackend.execution.launchers.launch_list import LaunchList
from clbackend.execution.launchers.relay import Relay
from clbackend.execution.plan import Plan, Planner
from clbackend.execution.request import Request
from clbackend.execution.weights import States
from clbackend.execution.workspaces import Workspace, Workspaces
from clbackend.ir.size_programs import Lengths
from clbackend.ir.values import Array
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block, Place
from clbackend.runtime.opencl.programs import Program
from clbackend.runtime.pocl.crew import crew_of
from clbackend.threads import cached_property

_PYTHON_BYTES_PER_LAUNCH = 4 * 1024


@dataclass(frozen=True, eq=False)
class Compilation:
    """Nothing in it changes, so every model that is loaded from the same contents may share it."""

    guard: Guard
    recipe: Recipe
    program: Program
    weights: Sequence[Place]
    output_indices: Sequence[int] = ()  # Of the tensors that it gives, in their function.

    @cached_property
    def holdings(self) -> dict[object, int]:
        """The bytes that it keeps in use, by what holds them. Others may share its blocks and program."""
        shared: list[Block | Program] = [self.program, *(block for block, _ in self.weights)]
        own = _PYTHON_BYTES_PER_LAUNCH * (len(self.recipe.steps) + 1)
        return {self.recipe: own} | {it: it.nbytes for it in shared}


def bytes_held(compilations: Iterable[Compilation]) -> int:
    return sum({holder: size for it in compilations for holder, size in it.holdings.items()}.values())


class Executable:
    """Threads may share it, unless it has state."""

    def __init__(
        self,
        engine: Engine,
        compilation: Compilation,
        states: States | None = None,
        workspaces: Workspaces | None = None,
    ) -> None:
        self.compilation, self.recipe = compilation, compilation.recipe
        self._engine, self._workspaces = engine, workspaces or Workspaces(engine)
        self._crew = crew_of(engine) if self.recipe.is_relayed else None
        self._requests: dict[Workspace, Request] = {}
        states = States(engine) if states is None else states
        self._states = [(states.block(it), 0) for it in self.recipe.states]
        places, loans = [*compilation.weights, *self._states], range(self.recipe.loans)
        blocks = dict.fromkeys(block for block, _ in places)
        slots = {block: slot for slot, block in enumerate(blocks, len(loans))}
        self._blocks: list[Block | None] = [*(None for _ in loans), *blocks]
        fixed = [*((slot, 0) for slot in loans), *((slots[block], offset) for block, offset in places)]
        self._planner = Planner(self.recipe, engine.target, engine.pool, fixed)

    @property
    def overwritten(self) -> dict[int, int | None]:
        return self.recipe.overwritten

    def plan(self, lengths: Lengths | None = None) -> Plan:
        return self._planner.plan(lengths or {})

    def prepare(self, plan: Plan) -> None:
        """Do now what the first call would: allocate, and make the kernel objects."""
        workspace = self._workspaces.vacant()
        with workspace.lock:
            self._request(workspace).bind(plan)

    def run(self, plan: Plan, inputs: Sequence[Array]) -> list[Array]:
        """Dense arrays in, new arrays out, and one wait for the device."""
        workspace = self._workspaces.vacant()
        with workspace.lock:
            request = self._requests.get(workspace) or self._request(workspace)
            try:
                return request.run(plan, inputs)
            except BaseException:
                request.abandon()
                raise

    def suits_caller(self, plan: Plan) -> bool:
        """Whether `run` ends before `start` would begin. It then changes the `overwritten` arrays."""
        return plan.is_short and self.recipe.is_relayed

    def places_to_overwrite(
        self, plan: Plan, inputs: list[Place], is_spare: Callable[[int], bool]
    ) -> dict[int | None, Place]:
        """Before `start`: puts a copy among `inputs` for each that it would change, unless that `is_spare`.

        Gives the places of the outputs that lie in those, by position.
        """
        for position in self.overwritten:
            if not is_spare(position):
                _, _, described = plan.locations[position]
                inputs[position] = self._engine.duplicate(inputs[position], described.static_nbytes)
        return {output: inputs[position] for position, output in self.overwritten.items()}

    def start(self, plan: Plan, inputs: Sequence[Place], outputs: Sequence[Place]) -> None:
        """Run on the device's memory, without waiting. `outputs` end with a place for each of the faults."""
        backlog, workspace = self._engine.backlog, self._workspaces.vacant()
        backlog.make_room()
        with workspace.lock:
            request = self._requests.get(workspace) or self._request(workspace)
            try:
                request.start(plan, inputs, outputs)
            except BaseException:
                request.abandon()
                raise
            if request.event is not None:
                backlog.add(request.event, plan.work, plan.exchanged_bytes)
            if plan.arena.nbytes > self._workspaces.most_kept_bytes:
                workspace.release()

    def time_launches(
        self, plan: Plan, inputs: Sequence[Array], key: Callable[[int], Hashable] = lambda position: position
    ) -> dict[Hashable, tuple[int, int]]:
        """When each launch with work started and ended, in nanoseconds. Neighbours of one key are joined."""
        running = (position for position, items in enumerate(plan.items) if items)
        runs = [(name, list(run)) for name, run in groupby(running, key)]
        workspace = self._workspaces.vacant()
        with workspace.lock:
            times = self._request(workspace).time_launches(plan, inputs, (run for _, run in runs))
        return dict(zip((name for name, _ in runs), times, strict=True))

    def _request(self, workspace: Workspace) -> Request:
        if workspace not in self._requests:
            self._engine.check_usable()
            given = self._engine, self.compilation.program, self._planner
            launcher = Relay(*given, self._crew) if self.recipe.is_relayed else LaunchList(*given)
            kind = HostRequest if isinstance(launcher, Relay) and launcher.takes_orders else Request
            self._requests[workspace] = kind(
                self._engine, self.recipe, launcher, workspace, self._blocks, self._states
            )
        return self._requests[workspace]
