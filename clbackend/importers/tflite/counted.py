"""Operators whose result is as long as the data says. Each becomes two: one counts, and one fills."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from clbackend.errors import ModelError, ShapeError
from clbackend.ir.module import Application, Declaration, Operands, Operation
from clbackend.ir.values import INT32, INT64, DType
from clbackend.ops.counted.range import Range, RangeLength, check_bounds, integer_length
from clbackend.ops.counted.ranks import Coordinates, RankDistinct, Ranked, RankNonzero
from clbackend.ops.reductions.segments import LastId, SegmentReduction

# How many inputs and outputs each has.
COUNTED = {"RANGE": (3, 1), "SEGMENT_SUM": (2, 1), "UNIQUE": (1, 2), "WHERE": (1, 1)}

_Bind = Callable[[Operands], Application]


def split_in_two(
    name: str, label: str, inputs: Sequence[int | None], outputs: Sequence[int], tensors: list[Declaration]
) -> list[Operation]:
    """Adds what the first hands to the second to `tensors`."""
    if (len(inputs), len(outputs)) != COUNTED[name] or None in inputs:
        raise ModelError(
            f"operator {label}: it must have {COUNTED[name][0]} inputs and {COUNTED[name][1]} outputs"
        )
    if name == "RANGE" and tensors[outputs[0]].dtype in (INT32, INT64):
        return [Operation(label, tuple(inputs), tuple(outputs), _integer_range)]  # That is shape arithmetic.
    count, ranks = len(tensors), len(tensors) + 1
    tensors += [
        Declaration(f"{label} count", (), INT32),
        Declaration(f"{label} ranks", (1,), INT32, free_axes=(0,)),
    ]
    steps: Sequence[tuple[Sequence[int | None], Sequence[int], _Bind]]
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
    return [Operation(label, tuple(ins), tuple(outs), bind) for ins, outs, bind in steps]


def _rank_nonzero(operands: Operands) -> Application:
    return RankNonzero(), operands.values


def _where(operands: Operands) -> Application:
    return Coordinates(*operands.sizes(2)), operands.values[:2]


def _rank_distinct(index_type: DType | None, operands: Operands) -> Application:
    return RankDistinct(INT32 if index_type is None else index_type), operands.values


def _distinct(operands: Operands) -> Application:
    return Ranked(*operands.sizes(2)), operands.values[:2]


def _last_id(operands: Operands) -> Application:
    return LastId(), operands.values


def _segment_sum(operands: Operands) -> Application:
    (x, ids, _), (last,) = operands.values, operands.sizes(2)
    if last < 0 and ids and ids.size:
        raise ShapeError(f"segment_sum: ids must not be negative, but the last is {last}")
    return SegmentReduction("sum", last + 1, is_sorted=True), [x, ids]


def _range_length(operands: Operands) -> Application:
    return RangeLength(), operands.values


def _float_range(operands: Operands) -> Application:
    return Range(*operands.sizes(2)), operands.values[:2]


def _integer_range(operands: Operands) -> Application:
    start, limit, delta = (it for it in operands.values if it is not None)
    check_bounds(start.type, limit.type, delta.type)
    return Range(integer_length(*(operands.sizes(it)[0] for it in range(3)))), [start, delta]
