"""How the GPU convolutions walk the depth, and their operands arranged to match.

Kernels multiply x as it is stored, and read padding as x's zero point; `gpu_epilogue` then takes that out.
Weights are packed less their own zero point, except for the dot instruction, which takes signed bytes.
For it, unsigned x and weights are moved down by 128, and the kernel subtracts `weights_zero * sum(x)`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from clbackend.ir.values import (
    FLOAT16,
    FLOAT32,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    Array,
    DType,
    TensorType,
    Value,
    round_up,
)
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.filtering import padded
from clbackend.kernels.gpu.arithmetic import float_allowance, has_bytes, product_type, sums_fit_float
from clbackend.kernels.gpu.grid import divisors
from clbackend.kernels.target import Target
from clbackend.kernels.work import Work, launch

QUAD = 4  # Filters come in fours, and so does the depth of a dot product.
_ACCESS_BYTES = 16
_LEAST_TO_SHARE_HALVES = 32


@dataclass(frozen=True)
class Scheme:
    """One step multiplies `step` elements of depth with the weights of a block of four filters."""

    x: DType
    weights: DType
    product: DType  # int8 for the dot instruction. Products are summed in this type for one turn of a loop.
    sums: DType  # What carries the sums from turn to turn.
    accumulator: DType
    step: int
    used: int  # Of a step, the elements that are not filler.
    sums_x: bool

    @property
    def is_dot(self) -> bool:
        return self.product == INT8

    @property
    def has_parts(self) -> bool:
        return not self.is_dot and self.product != self.sums

    @property
    def span(self) -> int:
        """The depth that one vector of weights has for the block."""
        span = _ACCESS_BYTES // (QUAD * self.weights.itemsize)
        return 1 if self.step % span else span

    @property
    def vectors(self) -> int:
        """How many vectors of weights a step has."""
        return self.step // self.span

    @property
    def vector_size(self) -> int:
        return self.span * QUAD

    @property
    def sum_registers(self) -> int:
        """For one pixel."""
        return self.sums.itemsize + self.has_parts * self.product.itemsize + self.sums_x


def scheme_for(task: Convolution, target: Target) -> Scheme:
    x, step = _stored_type(task, target), _step(task, target)
    used = min(step, task.depth)
    if has_bytes(task) and task.accumulator == INT32 and target.dot_product:
        return Scheme(x, INT8, INT8, INT32, INT32, step, used, task.weights_zero != _shift(task.weights))
    product, sums = product_type(task, target, step), task.accumulator
    if task.is_float:
        return Scheme(x, product, product, sums, sums, step, used, False)
    if product == FLOAT32 and _whole_sums_fit_float(task):
        sums = FLOAT32
    weights = INT8 if task.weights.dtype == INT8 and not task.weights_zero else task.centered_type
    return Scheme(x, weights, product, sums, task.accumulator, step, used, False)


def _whole_sums_fit_float(task: Convolution) -> bool:
    if sums_fit_float(task, task.taps * task.depth):
        return True
    if not task.weights.is_constant:
        return False
    magnitudes = np.abs(np.subtract(task.weights.data, task.weights_zero, dtype=INT16))
    return bool(magnitudes.reshape(task.filters, -1).sum(axis=1, dtype=INT64).max() <= float_allowance(task))


def _step(task: Convolution, target: Target) -> int:
    if task.weights.dtype.itemsize == 2:  # Two such products may overflow.
        return 1
    element = 2 if task.is_float and target.use_fp16 else task.x.dtype.itemsize
    widest = _ACCESS_BYTES // element
    depth = stored_depth(task, target)
    return next((it for it in (16, 8) if it <= widest and depth % it == 0), min(depth, QUAD))


def _stored_type(task: Convolution, target: Target) -> DType:
    """Floats are made halves beforehand where many work-items would each convert them."""
    is_shared = min(task.filters // task.groups, task.pixels) >= _LEAST_TO_SHARE_HALVES
    return FLOAT16 if task.is_float and target.use_fp16 and is_shared else task.x.dtype


def stored_depth(task: Convolution, target: Target) -> int:
    """The depth of x as the kernel reads it: whole quads, unless it is taken element by element anyway."""
    is_shallow = task.depth < QUAD and task.x.dtype.itemsize > 1 and _stored_type(task, target) != FLOAT16
    return task.depth if is_shallow or task.weights.dtype.itemsize == 2 else round_up(task.depth, QUAD)


def zero_points(task: Convolution, scheme: Scheme) -> tuple[int, int]:
    """Of x and the weights, as the kernel multiplies them."""
    if scheme.is_dot:
        return task.x_zero - _shift(task.x), task.weights_zero - _shift(task.weights)
    return task.x_zero, 0


def inputs(task: Convolution, target: Target) -> tuple[dict[str, Value], list[Work]]:
    """`x` and, for windows, `padding`. An odd depth is filled up first, so that every load is aligned."""
    dtype, depth, filler = _stored_type(task, target), stored_depth(task, target), _shift(task.x)
    tables, work = {"x": task.x}, []
    if not task.is_pointwise:
        pixel = np.where(np.arange(depth) < task.depth, task.x_zero, filler)
        tables["padding"] = Value.constant(pixel.astype(dtype))
    if (depth, dtype) != (task.depth, task.x.dtype):
        tables["x"] = Value(TensorType((task.x.size // task.depth, depth), dtype))
        quads = tables["x"].size // QUAD
        work.append(
            launch(
                "convolution/gpu_widen",
                quads,
                reads={"x": task.x},
                writes={"y": tables["x"]},
                scalars={"depth": task.depth, "filler": filler, **divisors(quads, quads=depth // QUAD)},
                is_filled=depth != task.depth,
            )
        )
    return tables, list(work)


def pack(task: Convolution, scheme: Scheme, blocks: int, tap_order: Array) -> tuple[Value, list[Work]]:
    """The weights, with `blocks` blocks of filters in each group, and the work that packs them.

    They are [tap, span of depth, group and block, vector]. So a work-item walks them at one stride, and its
    neighbours read the neighbouring vectors. A vector is [filter, depth] for the dot instruction, and else
    [depth, filter].
    """

    def arrange(flat: Array) -> Array:
        weights: Array = flat.reshape(task.groups, -1, task.taps, task.depth)
        weights = weights.take(tap_order, axis=2) if task.transposed else weights
        weights = padded(padded(weights, 1, blocks * QUAD), 3, scheme.step)
        weights = weights.reshape(task.groups * blocks, QUAD, task.taps, -1, scheme.span)
        return weights.transpose((2, 3, 0, 1, 4) if scheme.is_dot else (2, 3, 0, 4, 1))

    source = replace(task, weights_zero=_shift(task.weights)) if scheme.is_dot else task
    return source.packed_weights(arrange, scheme.weights)


def _shift(value: Value) -> int:
    return 128 if value.dtype == UINT8 else 0
