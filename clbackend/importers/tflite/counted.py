"""Operators whose result is as long as the data says. Each becomes two: one counts, and one fills."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from clbackend.errors import ModelError, ShapeError
from clbackend.importers.tflite.node import Application, Bind, expansion
from clbackend.ir.module import Declaration, Operation
from clbackend.ir.values import INT32, INT64, DType
from clbackend.ops.builder import Builder
from clbackend.ops.counted.range import Range, RangeLength, check_bounds, integer_length
from clbackend.ops.counted.ranks import Coordinates, RankDistinct, Ranked, RankNonzero
from clbackend.ops.reductions.segments import LastId, SegmentReduction

# How many inputs and outputs each has.
COUNTED = {"RANGE": (3, 1), "SEGMENT_SUM": (2, 1), "UNIQUE": (1, 2), "WHERE": (1, 1)}


def split_in_two(
    name: str, label: str, inputs: Sequence[int | None], outputs: Sequence[int], tensors: list[Declaration]
) -> list[Operation]:
    """Adds what the first hands to the second to `tensors`."""
    if (len(inputs), len(outputs)) != COUNTED[name] or None in inputs:
        raise ModelError(
            f"operator {label}: it must have {COUNTED[name][0]} inputs and {COUNTED[name][1]} outputs"
        )

    def operation(reads: Sequence[int | None], writes: Sequence[int], bind: Bind) -> Operation:
        return Operation(label, tuple(reads), tuple(writes), expansion(bind, [tensors[it] for it in writes]))

    if name == "RANGE" and tensors[outputs[0]].dtype in (INT32, INT64):
        return [operation(inputs, outputs, _integer_range)]  # That is shape arithmetic.
    count, ranks = len(tensors), len(tensors) + 1
    tensors += [
        Declaration(f"{label} count", (), INT32),
        Declaration(f"{label} ranks", (1,), INT32, free_axes=(0,)),
    ]
    steps: Sequence[tuple[Sequence[int | None], Sequence[int], Bind]]
    if name == "RANGE":
        steps = (inputs, [count], _range_length), ([inputs[0], inputs[2], count], outputs, _float_range)
    elif name == "SEGMENT_SUM":
        steps = (inputs[1:], [count], _last_id), ([*inputs, count], outputs, _segment_sum)
    elif name == "WHERE":
        steps = (inputs, [ranks, count], _rank_nonzero), ([*inputs, ranks, count], outputs, _where)
    else:
        rank_distinct = partial(_rank_distinct, tensors[outputs[1]].dtype)
        steps = (
            (inputs, [outputs[1], ranks, count], rank_distinct),
            ([*inputs, ranks, count], outputs[:1], _distinct),
        )
    return [operation(*step) for step in steps]


def _rank_nonzero(builder: Builder) -> Application:
    return RankNonzero(), builder.inputs


def _where(builder: Builder) -> Application:
    return Coordinates(*builder.sizes(2)), builder.inputs[:2]


def _rank_distinct(index_type: DType | None, builder: Builder) -> Application:
    return RankDistinct(INT32 if index_type is None else index_type), builder.inputs


def _distinct(builder: Builder) -> Application:
    return Ranked(*builder.sizes(2)), builder.inputs[:2]


def _last_id(builder: Builder) -> Application:
    return LastId(), builder.inputs


def _segment_sum(builder: Builder) -> Application:
    (x, ids, _), (last,) = builder.inputs, builder.sizes(2)
    if last < 0 and ids and ids.size:
        raise ShapeError(f"segment_sum: ids must not be negative, but the last is {last}")
    return SegmentReduction("sum", last + 1, is_sorted=True), [x, ids]


def _range_length(builder: Builder) -> Application:
    return RangeLength(), builder.inputs


def _float_range(builder: Builder) -> Application:
    return Range(*builder.sizes(2)), builder.inputs[:2]


def _integer_range(builder: Builder) -> Application:
    start, limit, delta = (it for it in builder.inputs if it is not None)
    check_bounds(start.type, limit.type, delta.type)
    return Range(integer_length(*(builder.sizes(it)[0] for it in range(3)))), [start, delta]
