"""The hybrid family: each row of floats gets 8-bit codes, on a grid chosen from its own extremes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clbackend.ir.sizes import is_free, larger
from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, DType, Shape, TensorType, Value, ceil_div
from clbackend.kernels.cpu.sizing import cpu_share
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Expression, primitive
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Task, Variant, on_cpu, register
from clbackend.kernels.work import Work, launch

# How many elements one work-item searches for their extremes, unless a row has more such spans than that.
_SPAN = 1024
_LEAST_CPU_ELEMENTS = 2048
_MOST_CPU_LENGTH = 16384  # A longer row is worth sharing among cores.
_CPU_LANES = 16


@dataclass(frozen=True, eq=False)
class QuantizeRows(Task):
    """`codes` is [rows, length]: int16 less their zero point, or else int8 that still hold it."""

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


def as_integers(zeros: Value) -> Expression:
    return primitive("basic.convert", INT32, zeros, to="int")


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


def _emit_apart(task: QuantizeRows, target: Target) -> Iterator[Work]:
    searched, (rows, length) = task.x, task.codes.shape
    if is_free(length) or length > _SPAN:
        span = larger(ceil_div(length, _SPAN // 2), _SPAN)
        parts = ceil_div(length, span)
        extremes = Value(TensorType((rows, parts, 2), FLOAT32))
        sizes = {"length": length, "parts": parts, "span": span}
        yield launch(
            "hybrid/extremes", rows * parts, reads={"x": searched}, writes={"y": extremes}, scalars=sizes
        )
        searched, length = extremes, 2 * parts
    inverses = Value(task.zeros.type)
    yield launch(
        "hybrid/grids",
        rows,
        reads={"x": searched},
        writes={"scales": task.scales, "inverses": inverses, "zeros": task.zeros},
        scalars={"length": length},
        asymmetric=task.asymmetric,
    )
    code = primitive("weighted.hybrid_code", INT16, task.x, inverses, task.zeros)
    if task.codes.dtype == INT8:
        code = primitive("basic.add", INT8, code, as_integers(task.zeros))
    yield Map(task.codes, code)


register(QuantizeRows, Variant("rows", _emit_rows, _row_settings, on_cpu), Variant("apart", _emit_apart))
