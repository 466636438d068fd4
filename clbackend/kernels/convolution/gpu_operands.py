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
    Array,
    DType,
    TensorType,
    Value,
    ceil_div,
    round_up,
)
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.filtering import Layout, in_nibbles, padded
from clbackend.kernels.gpu.arithmetic import (
    float_allowance,
    has_bytes,
    product_type,
    signed_shift,
    sums_fit_float,
)
from clbackend.kernels.gpu.grid import divisors
from clbackend.kernels.target import Target
from clbackend.kernels.work import Work, launch

QUAD = 4  # Filters come in fours, and so does the depth of a dot product.
PANEL = 8  # Blocks of filters whose vectors are adjacent.
MOST_SHRUNK_TERMS = 16  # In a turn.
_ACCESS_BYTES = 16
_LEAST_TO_SHARE_HALVES = 32
_NIBBLE_SIGNS = np.uint8(0x88).view(INT8)  # They turn each weight plus 8 into two's complement.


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
    has_nibbles: bool = False  # Whether the weights are stored two to a byte.
    is_off_centre: bool = False  # Whether the kernel must take `stored_zero` from each weight.
    block_size: int = 0  # The depth that has one scale, if any. A nibble is then read as 16 times itself.
    scales_sums: bool = False  # Whether those multiply each turn's sums, and not the weights.

    @property
    def is_dot(self) -> bool:
        return self.product == INT8

    @property
    def shrinkage(self) -> float:
        """What bytes are multiplied by as they become halves, so that no turn's sum can overflow."""
        return 1 / (128 * MOST_SHRUNK_TERMS) if self.block_size and self.product == FLOAT16 else 1

    @property
    def has_parts(self) -> bool:
        return self.part != self.sums or self.scales_sums

    @property
    def part(self) -> DType:
        """The type of one turn's sums."""
        return INT32 if self.is_dot else self.product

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
    def loads(self) -> int:
        """For a step's weights. Two vectors of nibbles share one."""
        return max(self.vectors // 2, 1) if self.has_nibbles else self.vectors

    @property
    def load_size(self) -> int:
        """The stored elements in one of those."""
        return self.step * QUAD // self.loads // (2 if self.has_nibbles else 1)

    @property
    def sum_registers(self) -> int:
        """For one pixel."""
        return self.sums.itemsize + self.has_parts * self.part.itemsize + self.sums_x


def scheme_for(task: Convolution, target: Target) -> Scheme:
    x, step = _stored_type(task, target), _step(task, target)
    used, has_nibbles = min(step, task.depth), task.has_nibbles and task.has_large_weights and step >= QUAD
    if task.block_scales:
        is_dot = has_bytes(task) and bool(target.dot_product)
        product = INT8 if is_dot else FLOAT16 if _takes_halves(task, target) else FLOAT32
        plain = Scheme(x, INT8, product, FLOAT32, FLOAT32, step, used, False)
        scales_sums = product != FLOAT32 or bool(task.row_scales)
        return replace(
            plain, has_nibbles=task.has_nibbles, block_size=task.block_size, scales_sums=scales_sums
        )
    if has_bytes(task) and task.accumulator == INT32 and target.dot_product:
        sums_x = task.weights_zero != signed_shift(task.weights)
        return Scheme(x, INT8, INT8, INT32, INT32, step, used, sums_x, has_nibbles)
    product, sums = product_type(task, target, step), task.accumulator
    if task.is_float:
        return Scheme(
            x, product, FLOAT32 if task.may_exceed_halves else product, sums, sums, step, used, False
        )
    if product == FLOAT32 and _whole_sums_fit_float(task):
        sums = FLOAT32
    is_centred = task.weights.dtype == INT8 and not task.weights_zero
    stays_narrow = is_centred or (
        task.has_large_weights and task.weights.dtype.itemsize == 1 and step >= QUAD
    )
    weights = INT8 if stays_narrow else task.centered_type
    is_off_centre = stays_narrow and bool(task.stored_zero)
    return Scheme(x, weights, product, sums, task.accumulator, step, used, False, has_nibbles, is_off_centre)


def _takes_halves(task: Convolution, target: Target) -> bool:
    multiplies_floats = task.x.dtype.kind == "f" if task.block_scales else task.weights.dtype == FLOAT32
    return target.use_fp16 and multiplies_floats


def _whole_sums_fit_float(task: Convolution) -> bool:
    if sums_fit_float(task, task.taps * task.depth):
        return True
    if not task.weights.is_constant:
        return False
    return task.largest_magnitude_sum <= float_allowance(task)


def _step(task: Convolution, target: Target) -> int:
    if task.weights.dtype.itemsize == 2:  # Two such products may overflow.
        return 1
    element = 2 if _takes_halves(task, target) else task.x.dtype.itemsize
    widest = _ACCESS_BYTES // element
    depth = task.block_size or stored_depth(task, target)
    return next((it for it in (16, 8) if it <= widest and depth % it == 0), min(depth, QUAD))


def _stored_type(task: Convolution, target: Target) -> DType:
    """Floats are made halves beforehand where many work-items would each convert them."""
    is_shared = min(task.filters // task.groups, typical(task.pixels)) >= _LEAST_TO_SHARE_HALVES
    is_deep = task.depth >= QUAD
    return FLOAT16 if _takes_halves(task, target) and is_shared and is_deep else task.x.dtype


def stored_depth(task: Convolution, target: Target) -> int:
    """The depth of x as the kernel reads it: whole quads, unless it is taken element by element anyway."""
    is_shallow = task.depth < QUAD and task.x.dtype.itemsize > 1
    if is_shallow or task.weights.dtype.itemsize == 2:
        return task.depth
    # Deep bytes that are filled up anyway get the widest loads.
    is_widened = task.x.dtype.itemsize == 1 and task.depth % QUAD and task.depth > 4 * _ACCESS_BYTES
    return round_up(task.depth, _ACCESS_BYTES if is_widened else QUAD)


def zero_points(task: Convolution, scheme: Scheme) -> tuple[int, int]:
    """Of x and the weights, as the kernel multiplies them."""
    if scheme.is_dot:
        return task.x_zero - signed_shift(task.x), task.weights_zero - signed_shift(task.weights)
    return task.x_zero, 0


def inputs(task: Convolution, target: Target) -> tuple[dict[str, Value], list[Work]]:
    """`x` with any scales and `padding`. An odd depth is filled up first, so that every load is aligned."""
    dtype, depth, filler = _stored_type(task, target), stored_depth(task, target), signed_shift(task.x)
    tables, work = {"x": task.x}, []
    if task.row_scales:
        tables["row_scales"] = task.row_scales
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


def blocks_of(task: Convolution, filters: int = QUAD) -> int:
    """In one group. A block and its group are a *column* of the weights."""
    return ceil_div(task.filters // task.groups, filters)


def pack(task: Convolution, scheme: Scheme, tap_order: Array) -> tuple[dict[str, Value], list[Work]]:
    """The `weights` with any `scales`, in one layout for every tile, and the work that packs them.

    They are [panel, tap, load, column of the panel, vector]. So a work-item finds all of its own at fixed
    distances, and its neighbours read the neighbouring vectors. A vector is [filter, depth] for the dot
    instruction, and else [depth, filter].
    """
    columns = blocks_of(task) * task.groups

    def arrange(flat: Array) -> Array:
        weights: Array = flat.reshape(-1, task.taps, task.depth)
        weights = weights.take(tap_order, axis=1) if task.transposed else weights
        weights = _in_panels(padded(weights, 2, scheme.step), task.groups)
        weights = weights.reshape(*weights.shape[:3], -1, scheme.vectors // scheme.loads, scheme.span)
        weights = weights.transpose((0, 3, 1, 4, 2, 5) if scheme.is_dot else (0, 3, 1, 4, 5, 2))
        if scheme.has_nibbles:
            return np.asarray(in_nibbles(weights, scheme.load_size) ^ _NIBBLE_SIGNS)
        return weights + task.stored_zero if scheme.is_off_centre else weights

    source = replace(task, weights_zero=signed_shift(task.weights)) if scheme.is_dot else task
    name = "gpu", scheme.step, scheme.span, scheme.is_dot, scheme.has_nibbles, scheme.is_off_centre
    loads = task.taps * ceil_div(task.depth, scheme.step) * scheme.loads * round_up(columns, PANEL)
    period = PANEL * QUAD * task.taps * task.depth if task.groups == 1 else 0
    layout = Layout(
        (name, task.groups, tap_order.tobytes()), arrange, loads * scheme.load_size, scheme.weights, period
    )
    weights, work = source.packed_weights(layout)
    excess = (16 if task.has_nibbles else 1) * scheme.shrinkage
    scales = {"scales": _scales(task.block_scales, excess)} if task.block_scales else {}
    return {"weights": weights, **scales}, work


def _scales(scales: Value, excess: float) -> Value:
    """[panel, block of the depth, column of the panel, filter], for weights `excess` times too large."""
    filters, blocks = scales.shape
    described = TensorType((ceil_div(filters, PANEL * QUAD), blocks, PANEL, QUAD), FLOAT32)
    return scales.derived(
        described,
        ("gpu", excess),
        lambda it: [np.ascontiguousarray(_in_panels(it / excess, 1).transpose(0, 3, 1, 2))],
    )


def _in_panels(by_filter: Array, groups: int) -> Array:
    """[panel, column of the panel, filter of the column, all else], filled up with zeros."""
    by_group = padded(by_filter.reshape(groups, len(by_filter) // groups, -1), 1, QUAD)
    by_column = padded(by_group.reshape(-1, QUAD, by_group.shape[-1]), 0, PANEL)
    return by_column.reshape(-1, PANEL, *by_column.shape[1:])
