"""A recipe worked out for one call's lengths: every scalar, grid and offset as a plain number."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clbackend import limits
from clbackend.compiler.arena import Arena
from clbackend.compiler.recipe import Recipe, SizedType, busy_cores
from clbackend.execution.layouts import Layouts
from clbackend.ir.size_programs import Lengths, Registers, picker
from clbackend.ir.values import CACHE_LINE, UINT8, UINT32, Array, TensorType, round_up
from clbackend.kernels.target import Target
from clbackend.kernels.work import Fault, Piece
from clbackend.runtime.opencl.memory import Block, Pool

# As `Plan.work` counts: what one core does while workers are woken, and while they meet after a step.
_WORK_OF_WAKING, _WORK_OF_MEETING = 1_400_000, 16_000
_PYTHON_BYTES_PER_END = 256


# A slot, a byte offset and a type. The slots are the loans, the blocks of weights and state, the tables and
# the arena. A decoder's step has over a hundred of these, which named tuples would take too long to make.
Location = tuple[int, int, TensorType]


@dataclass(frozen=True, eq=False)
class Plan:
    lengths: Lengths
    items: Array  # For each launch. One with none is passed over.
    pieces: Mapping[int, Sequence[Piece]]  # Of each launch that is too long for one command, by its position.
    # For each launch in turn, as 32-bit words: a slot and a byte offset for each pointer, then the scalars.
    arguments: Array
    arena: Arena
    tables: Block | None  # For the slot before the arena's.
    parts: int
    locations: Sequence[Location]  # Of the recipe's ends.
    faults: Sequence[Fault]
    output_types: tuple[TensorType, ...]
    work: int  # An estimate, for the backlog.
    is_short: bool  # Whether one core would finish before the others were awake.
    workers: int  # How many cores it can keep busy.
    exchanged_bytes: int

    @property
    def nbytes(self) -> int:
        """An estimate of what keeping it costs. Launchers keep up to two more copies of the arguments."""
        tables = self.tables.nbytes if self.tables else 0
        arrays = self.arguments.nbytes + 2 * self.items.nbytes
        return tables + 3 * arrays + _PYTHON_BYTES_PER_END * len(self.locations)


class _Placement(NamedTuple):
    """What follows from one layout of the arena."""

    arena: Arena
    words: Array  # To add to the arguments.
    end_slots: list[int]
    end_starts: list[int]  # Of each one's home.


class Planner:
    def __init__(self, recipe: Recipe, target: Target, pool: Pool, fixed: Sequence[tuple[int, int]]) -> None:
        """`fixed` has the slot and offset of each home before the tables'."""
        self.recipe, self.target, self._pool = recipe, target, pool
        tables_slot = max((slot + 1 for slot, _ in fixed), default=0)
        self.first_arena_slot = tables_slot + bool(recipe.tables)
        self._fixed = np.array([*fixed, (tables_slot, 0)], np.int64)
        self._layouts = Layouts(recipe.tenants, target)
        self._placement: _Placement | None = None
        self._pick_offsets = picker([end.offset for end in recipe.ends])
        self._pick_types = picker([end.type for end in recipe.ends])

    def plan(self, lengths: Lengths) -> Plan:
        recipe, launches = self.recipe, self.recipe.launches
        registers = recipe.sizes(lengths)
        parts, work = registers[recipe.parts], registers[recipe.work]
        arena = self._layouts.arena(registers, parts)
        if arena.nbytes > limits.MAX_MEMORY_BYTES:
            limits.check_memory(self._layouts.peak_live_bytes(registers, arena.lanes), recipe.largest_writer)
        placement = self._placed(arena)
        arguments = launches.arguments(registers)
        arguments += placement.words
        arguments.flags.writeable = False
        items = np.maximum(launches.items(registers), 0)
        types = [_sized(it, registers) for it in recipe.types]
        end_types = self._pick_types(types)
        offsets = map(operator.add, placement.end_starts, self._pick_offsets(registers))
        cores = int(self.target.compute_units)
        spared = work - work // max(cores, 2)
        return Plan(
            lengths=lengths,
            items=items,
            pieces=pieces_of(recipe, registers, items),
            arguments=arguments,
            arena=arena,
            tables=self._upload_tables(registers),
            parts=parts,
            locations=list(zip(placement.end_slots, offsets, end_types, strict=True)),
            faults=[
                Fault(message=message, bounds=tuple(registers[it] for it in bounds))
                for message, bounds in recipe.faults
            ],
            output_types=tuple(end_types[recipe.inputs : recipe.inputs + recipe.outputs]),
            work=work,
            is_short=spared <= _WORK_OF_WAKING + _WORK_OF_MEETING * int(np.count_nonzero(items)),
            workers=max(min(cores, parts * int(items.max(initial=0)), busy_cores(work)), 1),
            exchanged_bytes=sum(self._pick_types([it.nbytes for it in types])),
        )

    def _placed(self, arena: Arena) -> _Placement:
        if (placement := self._placement) is None or placement.arena is not arena:
            launches = self.recipe.launches
            homes = np.concatenate([self._fixed, arena.places + np.array([self.first_arena_slot, 0])])
            words = np.zeros(len(launches.arguments.static), UINT32)
            words[launches.pointers], words[launches.pointers + 1] = homes[launches.homes].T
            ends = homes[[end.home for end in self.recipe.ends]].T.tolist()
            placement = self._placement = _Placement(arena, words, *ends)
        return placement

    def _upload_tables(self, registers: Registers) -> Block | None:
        if not self.recipe.tables:
            return None
        tables = (registers[it].tobytes() for it in self.recipe.tables)
        joined = b"".join(it.ljust(round_up(len(it), CACHE_LINE), b"\0") for it in tables)
        upload = self._pool.over_host_memory if self.recipe.is_relayed else self._pool.allocate_from
        return upload(np.frombuffer(joined, UINT8))


def pieces_of(recipe: Recipe, registers: Registers, items: Array) -> dict[int, list[Piece]]:
    """Of each launch that is too long for one command, by its position."""
    if not (cuts := recipe.launches.cuts):
        return {}
    too_long = np.flatnonzero((recipe.launches.excess(registers) > 0) & (items > 0)).tolist()
    return {
        at: cuts[at].pieces(int(items[at]), registers[int(cuts[at].count)], registers[int(cuts[at].most)])
        for at in too_long
    }


def _sized(sized: SizedType, registers: Registers) -> TensorType:
    example, shape = sized
    if shape is None:
        return example
    return TensorType(tuple([registers[it] for it in shape]), example.dtype, example.quant, example.layout)
