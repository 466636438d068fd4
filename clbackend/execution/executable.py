"""A recipe built for a device, with its weights in place. It runs any plan of that recipe."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, groupby

import numpy as np

from clbackend.compiler.recipe import Recipe, make_recipe
from clbackend.compiler.schedule import Schedule
from clbackend.execution.building import build_recipe
from clbackend.execution.launchers.base import Launcher
from clbackend.execution.launchers.launch_list import LaunchList
from clbackend.execution.launchers.relay import MOST_SLOTS, Relay, can_relay, relay_kernel
from clbackend.execution.loans import all_loans, with_loans
from clbackend.execution.plan import Plan, Planner
from clbackend.execution.request import Request
from clbackend.execution.weights import WeightStore
from clbackend.execution.workspaces import Workspace, Workspaces
from clbackend.ir.dimensions import STATIC, Sizes
from clbackend.ir.sizes import example_of
from clbackend.ir.state import State
from clbackend.ir.values import CACHE_LINE, UINT8, Array, Value, round_up
from clbackend.kernels.variants import Selector
from clbackend.kernels.work import Launch, Tabulated
from clbackend.runtime.opencl.building import BuildError
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block, Place
from clbackend.runtime.opencl.programs import Program

log = logging.getLogger("clbackend")

_ARENA_SLOTS_IF_FREE = 4  # Blocks of 2 GiB, up to the limit on a model's memory.
_PYTHON_BYTES_PER_LAUNCH = 16 * 1024


class Executable:
    """Threads may share it, unless it has state.

    `loans` are the inputs, outputs and faults to use where the caller has them. Each must own its memory.
    By default a relay borrows the large ones, and a list of launches all that it can.
    With `joins`, a GPU takes small independent launches as one, which costs kernels of their own.
    """

    def __init__(
        self,
        engine: Engine,
        schedule: Schedule,
        selector: Selector,
        weights: WeightStore | None = None,
        workspaces: Workspaces | None = None,
        loans: Sequence[Value] = (),
        joins: bool = False,
    ) -> None:
        self._engine, self._workspaces = engine, workspaces or Workspaces(engine)
        self._requests: dict[Workspace, Request] = {}
        self.overwritten = schedule.overwritten
        self._launcher: type[Launcher] = Relay
        weights = weights or WeightStore(engine)
        if not (selector.target.relays and self._build_relay(schedule, selector, weights, loans)):
            loans = loans or all_loans(schedule)
            recipe, self._program = build_recipe(engine, schedule, selector, set(loans), joins)
            self._launcher = LaunchList
            self._place(recipe, weights, loans)

    @property
    def recipe(self) -> Recipe:
        return self._planner.recipe

    @cached_property
    def holdings(self) -> dict[object, int]:
        """The bytes that it keeps in use, by what holds them. Others may share its blocks and program."""
        example_tables = sum(example_of(it.type.nbytes) for it in self._tables)
        own = example_tables + _PYTHON_BYTES_PER_LAUNCH * (len(self._planner.launches) + 1)
        shared: list[Block | Program] = [self._program, *filter(None, self._blocks)]
        return {self._planner: own} | {it: it.nbytes for it in shared}

    def plan(self, sizes: Sizes = STATIC) -> Plan:
        return self._planner.plan(sizes, self._upload_tables(sizes))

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
                request.submit(plan, inputs)
                return request.results()
            except BaseException:
                request.abandon()
                raise

    def suits_caller(self, plan: Plan) -> bool:
        """Whether `run` can leave out the queue, and leaves its arrays as they are."""
        is_direct = self._launcher is Relay and self._engine.target.shared_memory
        return plan.suits_caller and is_direct and not self.overwritten

    def start(self, plan: Plan, inputs: Sequence[Place], outputs: Sequence[Place]) -> None:
        """Run on the device's memory, without waiting. `outputs` end with a place for each of the faults."""
        backlog, workspace = self._engine.backlog, self._workspaces.vacant()
        backlog.make_room()
        with workspace.lock:
            request = self._requests.get(workspace) or self._request(workspace)
            request.submit(plan, inputs, outputs)
            if request.event is not None:
                backlog.add(request.event, plan.work, plan.exchanged_bytes)
            if plan.arena.peak_live_bytes > self._workspaces.most_kept_bytes:
                workspace.release()

    def time_launches(
        self, plan: Plan, inputs: Sequence[Array], key: Callable[[Launch], Hashable] = lambda launch: launch
    ) -> dict[Hashable, tuple[int, int]]:
        """When each launch with work started and ended, in nanoseconds. Neighbours of one key are joined."""
        launches, running = self._planner.launches, (at for at, items in enumerate(plan.items) if items)
        runs = [(name, list(run)) for name, run in groupby(running, lambda at: key(launches[at]))]
        workspace = self._workspaces.vacant()
        with workspace.lock:
            times = self._request(workspace).time_launches(plan, inputs, (run for _, run in runs))
        return dict(zip((name for name, _ in runs), times, strict=True))

    def _upload_tables(self, sizes: Sizes) -> Block | None:
        if not self._tables:
            return None
        sizes = sizes.copy()
        parts = (sizes(it.entries).tobytes() for it in self._tables)
        joined = b"".join(it.ljust(round_up(len(it), CACHE_LINE), b"\0") for it in parts)
        return self._engine.pool.allocate_from(np.frombuffer(joined, UINT8))

    def _request(self, workspace: Workspace) -> Request:
        if workspace not in self._requests:
            self._engine.check_usable()
            launcher = self._launcher(self._engine, self._program, self._planner)
            self._requests[workspace] = Request(
                self._engine, self._planner, launcher, workspace, self._blocks, self._states
            )
        return self._requests[workspace]

    def _build_relay(
        self, schedule: Schedule, selector: Selector, weights: WeightStore, loans: Sequence[Value]
    ) -> bool:
        runs_on_places = bool(loans)
        if selector.target.shared_memory and not runs_on_places:
            schedule, loans = with_loans(schedule)
        recipe = make_recipe(schedule, selector, set(loans))
        # An eager call's lone launch has nothing to gain.
        if not can_relay(recipe) or (
            runs_on_places and not schedule.owns_inputs and len(recipe.launches) == 1
        ):
            return False
        self._place(recipe, weights, loans)
        arena_slots = (
            len(recipe.arena(STATIC).block_sizes) if recipe.has_static_arena else _ARENA_SLOTS_IF_FREE
        )
        if selector.target.exact_buffers:
            arena_slots = len(recipe.tenants)
        if (slots := self._planner.first_arena_slot + arena_slots) > MOST_SLOTS:
            return False
        try:
            self._program = self._engine.programs.get([relay_kernel(recipe.kernels, slots)], selector.target)
        except BuildError as error:
            log.info("launching kernels one by one, since their relay did not build: %s", error)
            return False
        return True

    def _place(self, recipe: Recipe, weights: WeightStore, loans: Sequence[Value]) -> None:
        """Give a slot to each loan, and to each block of weights or state."""
        used = [value for it in recipe.steps for value in (*it.action.reads, *it.action.writes)]
        homes = dict.fromkeys(recipe.schedule.home(it)[0] for it in (*used, *recipe.schedule.outputs))
        states = {it: (weights.state(it.variable), 0) for it in homes if isinstance(it, State)}
        places: Mapping[Value, Place] = {**weights.constants(homes), **states}  # type: ignore[dict-item]
        blocks = dict.fromkeys(block for block, _ in places.values())
        slots = {block: slot for slot, block in enumerate(blocks, len(loans))}
        fixed = {value: (slots[block], offset) for value, (block, offset) in places.items()}
        fixed |= {value: (slot, 0) for slot, value in enumerate(loans)}
        self._blocks: list[Block | None] = [*(None for _ in loans), *blocks]
        self._states = list(states.values())
        self._tables = [it for it in homes if isinstance(it, Tabulated)]
        starts = accumulate((round_up(it.type.nbytes, CACHE_LINE) for it in self._tables), initial=0)
        fixed |= {it: (len(self._blocks), start) for it, start in zip(self._tables, starts, strict=False)}
        self._planner = Planner(recipe, fixed, len(self._blocks) + bool(self._tables))
