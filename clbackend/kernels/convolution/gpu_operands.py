"""How the GPU convolutions walk the depth, and their operands arranged to match.

Kernels multiply x as it is stored, and read padding as x's zero point; `gpu_epilogue` then takes that out.
Weights are packed less their own zero point, except for the dot instruction, which takes signed bytes.
For it, unsigned x and weights are moved down by 128, and the kernel subtracts `weights_zero * sum(x)`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from clbackend.ir.sizes import typical
from clbackend.ir.values import (
    FLOAT16,
    FLOAT32,
    INT8,
    INT32,
    UINT8,
    Array,
    DType,
    TensorType,
    Value,
    round_up,
)
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.filtering import Layout, in_nibbles, padded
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
    has_nibbles: bool = False  # Whether a vector of 16 weights is stored in 8 bytes.
    is_off_centre: bool = False  # Whether the kernel must take `stored_zero` from each weight.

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
    def stored_size(self) -> int:
        """Of a vector of weights."""
        return self.vector_size // 2 if self.has_nibbles else self.vector_size

    @property
    def sum_registers(self) -> int:
        """For one pixel."""
        return self.sums.itemsize + self.has_parts * self.product.itemsize + self.sums_x


def scheme_for(task: Convolution, target: Target) -> Scheme:
    x, step = _stored_type(task, target), _step(task, target)
    used, has_nibbles = min(step, task.depth), task.has_nibbles and task.has_large_weights and step >= QUAD
    if has_bytes(task) and task.accumulator == INT32 and target.dot_product:
        return Scheme(
            x, INT8, INT8, INT32, INT32, step, used, task.weights_zero != _shift(task.weights), has_nibbles
        )
    product, sums = product_type(task, target, step), task.accumulator
    if task.is_float:
        return Scheme(x, product, product, sums, sums, step, used, False)
    if product == FLOAT32 and _whole_sums_fit_float(task):
        sums = FLOAT32
    is_centred = task.weights.dtype == INT8 and not task.weights_zero
    stays_narrow = is_centred or (
        task.has_large_weights and task.weights.dtype.itemsize == 1 and step >= QUAD
    )
    weights = INT8 if stays_narrow else task.centered_type
    is_off_centre = stays_narrow and bool(task.stored_zero)
    return Scheme(x, weights, product, sums, task.accumulator, step, used, False, has_nibbles, is_off_centre)


def _whole_sums_fit_float(task: Convolution) -> bool:
    if sums_fit_float(task, task.taps * task.depth):
        return True
    if not task.weights.is_constant:
        return False
    return task.largest_magnitude_sum <= float_allowance(task)


def _step(task: Convolution, target: Target) -> int:
    if task.weights.dtype.itemsize == 2:  # Two such products may overflow.
        return 1
    element = 2 if task.is_float and target.use_fp16 else task.x.dtype.itemsize
    widest = _ACCESS_BYTES // element
    depth = stored_depth(task, target)
    return next((it for it in (16, 8) if it <= widest and depth % it == 0), min(depth, QUAD))


def _stored_type(task: Convolution, target: Target) -> DType:
    """Floats are made halves beforehand where many work-items would each convert them."""
    is_shared = min(task.filters // task.groups, typical(task.pixels)) >= _LEAST_TO_SHARE_HALVES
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
        weights = weights.transpose((2, 3, 0, 1, 4) if scheme.is_dot else (2, 3, 0, 4, 1))
        if scheme.has_nibbles:
            return in_nibbles(weights, scheme.stored_size)
        return weights + task.stored_zero if scheme.is_off_centre else weights

    source = replace(task, weights_zero=_shift(task.weights)) if scheme.is_dot else task
    name = "gpu", blocks, scheme.step, scheme.span, scheme.is_dot, scheme.has_nibbles, scheme.is_off_centre
    vectors = task.taps * round_up(task.depth, scheme.step) // scheme.span * task.groups * blocks
    layout = Layout(
        (name, task.groups, tap_order.tobytes()), arrange, vectors * scheme.stored_size, scheme.weights
    )
    return source.packed_weights(layout)


def _shift(value: Value) -> int:
    return 128 if value.dtype == UINT8 else 0
