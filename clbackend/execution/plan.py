"""A recipe worked out for one set of sizes: every scalar, grid and offset as a plain number."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clbackend.compiler.arena import Arena
from clbackend.compiler.recipe import Recipe
from clbackend.ir.dimensions import Sizes
from clbackend.ir.size_programs import SizeList, SizeProgram
from clbackend.ir.sizes import is_free, key_of
from clbackend.ir.values import INT32, UINT32, Array, DType, TensorType, Value
from clbackend.kernels.convolution import Convolution
from clbackend.kernels.variants import Task
from clbackend.kernels.work import Cut, Fault, HostStep, Launch, Piece
from clbackend.runtime.opencl.memory import Block

_MULTIPLY_ADDS_PER_BYTE = 2  # Those that take about as long as touching one.
# As `Plan.work` counts: what one core does while workers are woken, and while they meet after a step.
_WORK_OF_WAKING, _WORK_OF_MEETING = 1_400_000, 16_000
_PYTHON_BYTES_PER_LAUNCH = 512
_UNCUT = Cut(0, 0, "")


class Location(NamedTuple):
    """Memory goes by *slot*: the loans, the blocks of weights and state, the tables, and the arena."""

    slot: int
    offset: int
    type: TensorType


@dataclass(frozen=True, eq=False)
class Plan:
    sizes: Sizes
    items: Array  # For each launch. One with none is passed over.
    pieces: Mapping[int, Sequence[Piece]]  # Of each launch that is too long for one command, by its position.
    # For each launch in turn, as 32-bit words: a slot and a byte offset for each pointer, then the scalars.
    arguments: Array
    arena: Arena
    tables: Block | None  # For the slot before the arena's.
    parts: int
    lanes: int
    locations: Mapping[Value, Location]  # Of the values that the host exchanges.
    faults: Sequence[Fault]
    output_types: tuple[TensorType, ...]
    work: int  # An estimate, for the backlog.
    suits_caller: bool  # Whether one core would finish before the others were awake.
    exchanged_bytes: int

    @property
    def nbytes(self) -> int:
        """An estimate of what keeping it costs. Launchers keep up to two more copies of the arguments."""
        tables = self.tables.nbytes if self.tables else 0
        return tables + 3 * self.arguments.nbytes + _PYTHON_BYTES_PER_LAUNCH * len(self.items)


class Planner:
    """Lays out the arguments once. A new plan then costs one evaluation of each distinct free size."""

    def __init__(self, recipe: Recipe, fixed: Mapping[Value, tuple[int, int]], first_arena_slot: int) -> None:
        """`fixed` has the slot and offset of every owner of memory that is not in the arena."""
        self.recipe, self.first_arena_slot, self._fixed = recipe, first_arena_slot, fixed
        self.launches = recipe.launches
        self.starts: list[int] = []  # Of each launch's arguments.
        self._tenants = {value: index for index, value in enumerate(recipe.tenants)}
        self._words = bytearray()
        self._free: dict[
            tuple[Hashable, DType], tuple[int, list[int]]
        ] = {}  # A size, and the words that it fills.
        self._in_arena: list[tuple[int, int]] = []  # The word of a pointer's slot, and its tenant.
        for it in self.launches:
            self._add(it)
        self._free_numbers = SizeProgram([size for size, _ in self._free.values()])
        cuts = [it.cut or _UNCUT for it in self.launches]
        self._items = SizeList(it.items for it in self.launches)
        self._excess = SizeList(it.count - it.most for it in cuts)
        self._placed: tuple[object, Array] = None, np.empty(0)  # The latest places, and the words with them.

    @cached_property
    def exchanged(self) -> list[Value]:
        recipe = self.recipe
        host_steps = [it.action for it in recipe.steps if isinstance(it.action, HostStep)]
        on_host = [value for it in host_steps for value in (*it.reads, *it.writes)]
        return [*recipe.schedule.inputs, *recipe.schedule.outputs, *recipe.faults, *on_host]

    def plan(self, sizes: Sizes, tables: Block | None) -> Plan:
        recipe, arena, given = self.recipe, self.recipe.arena(sizes), sizes.atom_values
        words = np.frombuffer(self._words, UINT32).copy()
        free_words, free_sources, _, _ = self._indices
        numbers = b"".join(map(_packed, self._free_numbers(given), [dtype for _, dtype in self._free]))
        words[free_words] = np.frombuffer(numbers, UINT32)[free_sources]
        words += self._arena_words(arena)
        words.flags.writeable = False
        locations = self._locate(sizes, arena)
        items, work = self._items(given).clip(0), sizes(self._work)
        too_long = np.flatnonzero((self._excess(given) > 0) & (items > 0)).tolist()
        spared = work - work // max(recipe.target.compute_units, 2)
        return Plan(
            sizes,
            items,
            {at: self.launches[at].pieces(sizes) for at in too_long},
            words,
            arena,
            tables,
            sizes(recipe.schedule.parts),
            recipe.lanes(sizes),
            locations,
            [replace(it, bounds=sizes.shape(it.bounds)) for it in recipe.faults],
            tuple(locations[it].type for it in recipe.schedule.outputs),
            work,
            spared <= _WORK_OF_WAKING + _WORK_OF_MEETING * int(np.count_nonzero(items)),
            sum(it.type.nbytes for it in locations.values()),
        )

    def _arena_words(self, arena: Arena) -> Array:
        """What its places add to each word. Near lengths share them."""
        places, words = self._placed
        if places is not arena.places:
            _, _, pointers, tenants = self._indices
            words = np.zeros(len(self._words) // 4, UINT32)
            words[pointers], words[pointers + 1] = np.array(arena.places, UINT32).reshape(-1, 2)[tenants].T
            self._placed = arena.places, words
        return words

    @cached_property
    def _indices(self) -> tuple[Array, ...]:
        pairs, source = [], 0
        for (_, dtype), (_, positions) in self._free.items():
            halves = range(dtype.itemsize // 4)
            pairs += [(it + half, source + half) for it in positions for half in halves]
            source += len(halves)
        return tuple(
            column for it in (pairs, self._in_arena) for column in np.array(it, int).reshape(-1, 2).T
        )

    @cached_property
    def _work(self) -> int:
        steps = self.recipe.steps
        touched = sum(value.type.nbytes for it in steps for value in (*it.action.reads, *it.action.writes))
        multiply_adds = sum(it.multiply_adds // self._at_once(it) for it in self.recipe.tasks)
        return self.recipe.schedule.parts * (touched + multiply_adds // _MULTIPLY_ADDS_PER_BYTE)

    def _at_once(self, task: Task) -> int:
        """How many of its multiply-adds take the time of one on floats."""
        has_bytes = isinstance(task, Convolution) and task.x.dtype.itemsize == 1
        return 4 if has_bytes and self.recipe.target.dot_product else 1

    def _add(self, launch: Launch) -> None:
        self.starts.append(len(self._words) // 4)
        for pointer in launch.pointers:
            home, offset = self.recipe.schedule.home(pointer.value)
            slot, start = self._fixed.get(home, (self.first_arena_slot, 0))
            if home in self._tenants:
                self._in_arena.append((len(self._words) // 4, self._tenants[home]))
            self._append(slot, INT32)
            self._append(start + offset + pointer.offset * pointer.dtype.itemsize, INT32)
        for scalar, (_, dtype) in zip(launch.scalars, launch.kernel.scalars, strict=True):
            if is_free(scalar):
                self._append(scalar, dtype)  # type: ignore[arg-type]
            else:
                self._words += scalar.tobytes()  # type: ignore[union-attr]

    def _append(self, size: int, dtype: DType) -> None:
        if is_free(size):
            self._free.setdefault((key_of(size), dtype), (size, []))[1].append(len(self._words) // 4)
        self._words += _packed(0 if is_free(size) else size, dtype)

    def _locate(self, sizes: Sizes, arena: Arena) -> dict[Value, Location]:
        locations: dict[Value, Location] = {}
        for described, homes in self._exchanged_by_type:
            is_static = not any(map(is_free, described.shape))
            sized = described if is_static else replace(described, shape=sizes.shape(described.shape))
            for value, home, offset in homes:
                if home in self._tenants:
                    block, start = arena.places[self._tenants[home]]
                    slot = self.first_arena_slot + block
                else:
                    slot, start = self._fixed[home]
                locations[value] = Location(slot, sizes(start) + sizes(offset), sized)
        return locations

    @cached_property
    def _exchanged_by_type(self) -> list[tuple[TensorType, list[tuple[Value, Value, int]]]]:
        """Each with its home and its offset there. A decoder's many caches have two types between them."""
        groups: dict[Hashable, tuple[TensorType, list[tuple[Value, Value, int]]]] = {}
        for value in self.exchanged:
            key = replace(value.type, shape=()), *map(key_of, value.shape)
            groups.setdefault(key, (value.type, []))[1].append((value, *self.recipe.schedule.home(value)))
        return list(groups.values())


def _packed(number: int, dtype: DType) -> bytes:
    """An int wraps: a launch that a call passes over may be given anything."""
    if dtype == INT32:
        return (int(number) & 0xFFFFFFFF).to_bytes(4, "little")
    return np.array(number, dtype).tobytes()
