"""The hybrid family: each row of floats gets 8-bit codes, on a grid chosen from its own extremes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from clbackend.ir.sizes import common_divisor, is_free, larger, reaches, typical
from clbackend.ir.values import FLOAT32, DType, Shape, TensorType, Value, ceil_div, round_up
from clbackend.kernels.cpu.sizing import cpu_share
from clbackend.kernels.gpu.grid import bounded_launches
from clbackend.kernels.gpu.watchdog import STEPS_PER_ACCESS
from clbackend.kernels.reducer import Reducer
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Preference, Settings, Task, Variant, on_cpu, on_gpu, register
from clbackend.kernels.work import Work, launch

# A longer row is searched in parts, by a launch of its own.
_MOST_WHOLE_LENGTH = 32768
_LEAST_SPAN, _MOST_PARTS = 4096, 256
_LEAST_CPU_ELEMENTS = 2048
_MOST_CPU_LENGTH = 16384  # A longer row is worth sharing among cores.
_CPU_LANES = 16


@dataclass(frozen=True, eq=False)
class QuantizeRows(Task):
    """`codes` is [rows, length]: int16 less their zero point, or int8 that still hold it, as in LiteRT.

    Codes of uint8 hold it too, and follow the rule of ONNX's DynamicQuantizeLinear.
    """

    family = "hybrid"
    x: Value
    codes: Value
    scales: Value
    zeros: Value  # As floats.
    asymmetric: bool

    @staticmethod
    def of(x: Value, rows: Shape, dtype: DType, *, asymmetric: bool) -> QuantizeRows:
        """Splits `x` into equal rows, whose scales have the shape `rows`."""
        count = math.prod(rows)
        codes = Value(TensorType((count, x.size // count), dtype))
        scales, zeros = (Value(TensorType(shape, FLOAT32)) for shape in (rows, (count, 1)))
        return QuantizeRows(x, codes, scales, zeros, asymmetric)

    @property
    def reads(self) -> Sequence[Value]:
        return [self.x]

    @property
    def writes(self) -> Sequence[Value]:
        return [self.codes, self.scales, self.zeros]

    @property
    def signature(self) -> str:
        return f"{self.codes.type} asymmetric={int(self.asymmetric)}"


def _emit_rows(task: QuantizeRows, target: Target) -> Iterator[Work]:
    rows, length = task.codes.shape
    span = cpu_share(rows, target, _LEAST_CPU_ELEMENTS // length)
    yield launch(
        "hybrid/rows",
        ceil_div(rows, span),
        reads={"x": task.x},
        writes={"codes": task.codes, "scales": task.scales, "zeros": task.zeros},
        scalars={"rows": rows, "length": length, "span": span},
        group=1,
        asymmetric=task.asymmetric,
        lanes=_CPU_LANES,
    )


def _row_settings(task: QuantizeRows, target: Target) -> list[Settings]:
    length = task.codes.shape[1]
    return [{}] if not is_free(length) and _CPU_LANES <= length <= _MOST_CPU_LENGTH else []


def _emit_teams(task: QuantizeRows, target: Target, members: int = 1, parted: int = 0) -> Iterator[Work]:
    rows, length = task.codes.shape
    span = larger(round_up(ceil_div(length, _MOST_PARTS), 64), _LEAST_SPAN) if parted else length
    parts = ceil_div(length, span) if parted else 1
    shared = partial(
        bounded_launches,
        items=rows * parts * members,
        steps_each=STEPS_PER_ACCESS * ceil_div(span, members),
        target=target,
        scalars={"length": length, "parts": parts, "span": span},
        group=members if members > 1 or target.is_cpu else None,
        members=members,
        lanes=_CPU_LANES if target.is_cpu else common_divisor(4, length),
        extremes=tuple(Reducer.of(it, FLOAT32, 1) for it in ("min", "max")),
    )
    reads = {"x": task.x}
    if parted:
        reads["found"] = Value(TensorType((rows, parts, 2), FLOAT32))
        yield from shared("hybrid/extremes", reads={"x": task.x}, writes={"y": reads["found"]})
    writes = {"codes": task.codes, "scales": task.scales, "zeros": task.zeros}
    yield from shared("hybrid/teams", reads=reads, writes=writes, asymmetric=task.asymmetric)


def _team_settings(task: QuantizeRows, target: Target) -> list[Settings]:
    """Every member works out the grid, so a device that is soon full gets few."""
    rows, length = map(typical, task.codes.shape)
    most = min(length // (8 if rows * length < 16 * target.threads else 32), target.threads // 32)
    sizes = [it for it in (256, 128, 64, 32, 16) if it <= min(max(most, 16), target.max_group_size)]
    return [{"members": members, **parting} for members in sizes for parting in ({}, {"parted": 1})]


def _preferences(task: QuantizeRows, target: Target) -> list[Preference]:
    is_long = reaches(task.codes.shape[1], _MOST_WHOLE_LENGTH + 1)
    if target.is_gpu and (teams := _team_settings(task, target)):
        return [Preference("teams", teams[1], is_long)]
    return [Preference("alone", {"parted": 1}, is_long)]


register(
    QuantizeRows,
    Variant("rows", _emit_rows, _row_settings, on_cpu),
    Variant("teams", _emit_teams, _team_settings, on_gpu),
    Variant("alone", _emit_teams, lambda task, target: [{}, {"parted": 1}]),
    preferences=_preferences,
)
