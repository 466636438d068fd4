"""From chosen kernels to a Recipe, which refers to no task, value or symbolic size."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from clbackend.compiler.arena import lanes_for, lay_out, lifetimes_of
from clbackend.compiler.recipe import End, HostCall, Launches, Part, Recipe, Report, SizedType, Tenants
from clbackend.compiler.selection import Selection, Step
from clbackend.compiler.stored_limits import largest_writer
from clbackend.ir.size_programs import Register, SizeList, SizeWriter, float_word, list_of, low_word
from clbackend.ir.sizes import Length, example_of, is_free
from clbackend.ir.state import State
from clbackend.ir.values import CACHE_LINE, FLOAT32, INT32, UINT32, DType, TensorType, Value, round_up
from clbackend.kernels.convolution import Convolution
from clbackend.kernels.variants import Task
from clbackend.kernels.work import HostStep, Launch, Tabulated
from clbackend.threads import cached_property

_MULTIPLY_ADDS_PER_BYTE = 2  # Those that take about as long as touching one.


class RecipeWriter:
    """`loans` are the inputs, outputs and faults to use where the caller has them. Each owns its memory."""

    def __init__(self, selection: Selection, loans: Sequence[Value] = ()) -> None:
        self._selection, self._schedule, self._loans = selection, selection.schedule, loans
        self._sizes = SizeWriter()
        self._types: dict[Hashable, tuple[int, SizedType]] = {}
        self._results = [*self._schedule.outputs, *selection.faults]
        touched = [self._schedule.inputs, *map(_touched, selection.steps), self._results]
        owners = [[self._schedule.home(value)[0] for value in values] for values in touched]
        distinct = dict.fromkeys(owner for step_owners in owners for owner in step_owners)
        self.weights = [it for it in distinct if it.is_constant]
        self._states = [it for it in distinct if isinstance(it, State)]
        self._tables = [it for it in distinct if isinstance(it, Tabulated)]

        self._homes: dict[Value, tuple[int, Length]]
        self._homes = {owner: (at, 0) for at, owner in enumerate([*loans, *self.weights, *self._states])}
        tables_home = len(loans) + len(self.weights) + len(self._states)
        starts = accumulate((round_up(it.type.nbytes, CACHE_LINE) for it in self._tables), initial=0)
        self._homes |= {table: (tables_home, at) for table, at in zip(self._tables, starts, strict=False)}
        self._spans = lifetimes_of([it for it in used if it not in self._homes] for used in owners)
        self._first_tenant = tables_home + 1
        self._homes |= {tenant: (at, 0) for at, tenant in enumerate(self._spans, self._first_tenant)}

    def recipe(self, is_relayed: bool = False) -> Recipe:
        schedule, selection, register = self._schedule, self._selection, self._sizes.register
        ends = [self._end(value) for value in (*schedule.inputs, *self._results)]
        host_calls = self._host_calls(ends)
        return Recipe(
            sizes=self._sizes.program,
            launches=self._launches(selection.launches),
            is_relayed=is_relayed,
            host_calls=host_calls,
            steps=[tuple(map(self._part, step.parts)) for step in selection.steps],
            loans=len(self._loans),
            weight_bytes=[int(it.type.nbytes) for it in self.weights],
            states=[it.variable for it in self._states],
            tables=[register(it.entries) for it in self._tables],
            tenants=self._tenants(),
            largest_writer=largest_writer((step.labels, step.action.writes) for step in selection.steps),
            types=[sized for _, sized in self._types.values()],
            ends=ends,
            inputs=len(schedule.inputs),
            outputs=len(schedule.outputs),
            faults=[Report(it.message, tuple(map(register, it.bounds))) for it in selection.faults],
            overwritten=schedule.overwritten,
            parts=register(schedule.parts),
            work=register(self.work),
        )

    def _place(self, value: Value) -> tuple[int, Length]:
        """Its home, and its byte offset there."""
        owner, offset = self._schedule.home(value)
        home, start = self._homes[owner]
        return home, start + offset

    def _end(self, value: Value) -> End:
        home, offset = self._place(value)
        return End(home, self._sizes.register(offset), self._type(value.type))

    def _type(self, described: TensorType) -> int:
        """A decoder's many caches have two types between them."""
        shape = tuple(map(self._sizes.register, described.shape))
        example = replace(described, shape=tuple(map(example_of, described.shape)))
        sized = SizedType(example, shape if any(map(is_free, described.shape)) else None)
        return self._types.setdefault(sized, (len(self._types), sized))[0]

    def _host_calls(self, ends: list[End]) -> list[HostCall]:
        """Adds their tensors to `ends`."""

        def added(values: Iterable[Value]) -> tuple[int, ...]:
            first = len(ends)
            ends.extend(map(self._end, values))
            return tuple(range(first, len(ends)))

        calls: list[HostCall] = []
        for position, step in enumerate(self._selection.steps):
            if isinstance(on_host := step.action, HostStep):
                follows = position - len(calls)
                calls.append(HostCall(on_host.function, follows, added(on_host.reads), added(on_host.writes)))
        return calls

    def _part(self, step: Step) -> Part:
        items = self._sizes.register(step.action.items) if isinstance(step.action, Launch) else None
        return Part(step.labels, step.name, items)

    def _launches(self, launches: Sequence[Launch]) -> Launches:
        kernels = {kernel: number for number, kernel in enumerate(self._selection.kernels)}
        words, register = _Words(self._sizes), self._sizes.register
        starts, pointers, homes = [], [], []
        for launch in launches:
            starts.append(len(words))
            for pointer in launch.pointers:
                home, offset = self._place(pointer.value)
                pointers.append(len(words))
                homes.append(home)
                words.add(0, INT32)
                words.add(offset + pointer.offset * pointer.dtype.itemsize, INT32)
            for scalar, (_, dtype) in zip(launch.scalars, launch.kernel.scalars, strict=True):
                words.add(scalar, dtype)
        cuts = {at: launch.cut for at, launch in enumerate(launches) if launch.cut}
        return Launches(
            kernels=np.array([kernels[it.kernel] for it in launches], np.int64),
            items=self._sizes.size_list(it.items for it in launches),
            starts=np.array(starts, np.int64),
            arguments=words.as_list(),
            pointers=np.array(pointers, np.int64),
            homes=np.array(homes, np.int64),
            cuts={
                at: replace(it, count=register(it.count), most=register(it.most)) for at, it in cuts.items()
            },
            excess=self._sizes.size_list(it.cut.count - it.cut.most if it.cut else 0 for it in launches),
        )

    def _tenants(self) -> Tenants:
        parts = [part for step in self._selection.steps for part in step.parts]
        items = [*(it.action.items if isinstance(it.action, Launch) else 1 for it in parts), 1]
        touched = [*map(_touched, parts), (*self._schedule.inputs, *self._results)]
        uses = [
            (user, home - self._first_tenant)
            for user, values in enumerate(touched)
            for value in values
            if (home := self._homes[self._schedule.home(value)[0]][0]) >= self._first_tenant
        ]
        users, used = np.array(uses, np.int64).reshape(-1, 2).T
        spans = np.array([*self._spans.values()], np.int64).reshape(-1, 2)
        nbytes, target = [it.type.nbytes for it in self._spans], self._selection.target
        example = np.array([max(example_of(it), 0) for it in nbytes], np.int64)
        example[np.setdiff1d(used, used[np.array([example_of(it) > 0 for it in items])[users]])] = 0
        lanes = lanes_for(example_of(self._schedule.parts), target)
        arena = lay_out(spans, example, lanes, target, is_final=not any(map(is_free, nbytes)))
        sizes = self._sizes.size_list
        return Tenants(spans, sizes(nbytes), sizes(items), users, used, example, arena)

    @cached_property
    def work(self) -> Length:
        selection = self._selection
        touched = sum(
            step.task.bytes_used(value) if step.task else value.type.nbytes
            for step in selection.steps
            for value in _touched(step)
        )
        multiply_adds = sum(task.multiply_adds // self._at_once(task) for task in selection.tasks)
        return self._schedule.parts * (touched + multiply_adds // _MULTIPLY_ADDS_PER_BYTE)

    def _at_once(self, task: Task) -> int:
        """How many of its multiply-adds take the time of one on floats."""
        has_bytes = isinstance(task, Convolution) and task.x.dtype.itemsize == 1
        return 4 if has_bytes and self._selection.target.dot_product else 1


def _touched(step: Step) -> list[Value]:
    return [*step.action.reads, *step.action.writes]


class _Words:
    """Kernel arguments, as 32-bit words."""

    def __init__(self, sizes: SizeWriter) -> None:
        self._sizes, self._static = sizes, bytearray()
        self._free: dict[int, Register] = {}

    def __len__(self) -> int:
        return len(self._static) // 4

    def add(self, number: Any, dtype: DType) -> None:
        if is_free(number):
            self._free.update(enumerate(self._words_of(self._sizes.register(number), dtype), len(self)))
            self._static += bytes(dtype.itemsize)
        elif dtype == INT32:
            self._static += low_word(number).to_bytes(4, "little")
        else:
            self._static += number.tobytes()

    def as_list(self) -> SizeList:
        return list_of(np.frombuffer(self._static, UINT32), self._free)

    def _words_of(self, number: Register, dtype: DType) -> list[Register]:
        apply, register = self._sizes.apply, self._sizes.register
        if dtype == FLOAT32:
            return [apply(float_word, number)]
        low = apply(low_word, number)
        return (
            [low] if dtype == INT32 else [low, apply(low_word, apply(operator.rshift, number, register(32)))]
        )
