"""How the GPU convolutions walk the depth, and the weights packed to match.

Dot products take signed bytes, so unsigned data and weights are first moved down by 128. With x and w so
moved, and padding read as x's zero point, the wanted sum is

    sum(x * w) - weights_zero * sum(x) - x_zero * sum(w - weights_zero)

The kernel computes the first two terms. The third is a table with an entry for each tap and filter.
"""

from __future__ import annotations

from dataclasses import replace

from clbackend.families.convolution.task import Convolution
from clbackend.families.filtering import padded
from clbackend.families.gpu_arithmetic import ACCESS_BYTES, product_type, weights_type
from clbackend.kernels.steps import Work, launch
from clbackend.kernels.target import Target
from clbackend.records import record
from clbackend.values import INT8, INT32, UINT8, Array, DType, TensorType, Value, ceil_div


@record()
class Scheme:
    """One step multiplies `step` elements of depth with the weights of a block of `lanes` filters."""

    operand: DType  # The type of x in registers.
    weights: DType
    accumulator: DType
    lanes: int
    step: int
    depth_tail: int  # The elements in a last, partial step.
    filter_tail: int  # The filters in a last, partial block.
    sums_x: bool
    sums_weights: bool

    @property
    def is_dot(self) -> bool:
        return self.operand == INT8

    @property
    def vectors(self) -> int:
        """A step's weights are a vector for each filter in a dot product, else one for each depth."""
        return self.lanes if self.is_dot else self.step

    @property
    def vector_lanes(self) -> int:
        return self.step if self.is_dot else self.lanes


def scheme_for(task: Convolution, target: Target, lanes: int) -> Scheme:
    x_zero, weights_zero = _signed_zeros(task)
    is_dot = task.accumulator == INT32 and task.x.dtype.itemsize == 1 and -128 <= x_zero < 128
    operand = INT8 if is_dot else product_type(task, target)
    widest = ACCESS_BYTES // operand.itemsize
    step = next((it for it in (16, 8) if it <= widest and task.depth % it == 0), 4)
    return Scheme(
        operand,
        INT8 if is_dot else weights_type(task, target),
        task.accumulator,
        lanes,
        step,
        depth_tail=task.depth % step,
        filter_tail=task.filters // task.groups % lanes,
        sums_x=is_dot and weights_zero != 0,
        sums_weights=is_dot and x_zero != 0,
    )


def zero_points(task: Convolution, scheme: Scheme) -> dict[str, int]:
    x_zero, weights_zero = _signed_zeros(task) if scheme.is_dot else (task.x_zero, 0)
    return {"x_zero": x_zero, "weights_zero": weights_zero}


def pack(task: Convolution, scheme: Scheme, blocks: int) -> tuple[dict[str, Value], list[Work]]:
    """The kernel's tables, with `blocks` blocks of filters in each group, and the work that fills them.

    Weights are [tap, step, vector, group and block, lane]: neighbouring work-items read neighbouring vectors.
    """

    def arrange(flat: Array) -> Array:
        weights: Array = flat.reshape(task.groups, -1, task.taps, task.depth)
        weights = padded(padded(weights, 1, blocks * scheme.lanes), 3, scheme.step)
        weights = weights.reshape(task.groups * blocks, scheme.lanes, task.taps, -1, scheme.step)
        return weights.transpose((2, 3, 1, 0, 4) if scheme.is_dot else (2, 3, 4, 0, 1))

    source = replace(task, weights_zero=_shift(task.weights)) if scheme.is_dot else task
    weights, work = source.packed_weights(arrange, scheme.weights)
    if not scheme.sums_weights:
        return {"weights": weights}, work
    corrections, more = _corrections(task, scheme, weights)
    return {"weights": weights, "corrections": corrections}, work + more


def _corrections(task: Convolution, scheme: Scheme, packed: Value) -> tuple[Value, list[Work]]:
    x_zero, weights_zero = _signed_zeros(task)
    if packed.data is not None:
        sums = packed.data.sum(axis=(1, 4), dtype=INT32).transpose(0, 2, 1).copy()
        return Value.constant(x_zero * (task.depth * weights_zero - sums)), []
    columns = packed.shape[3]
    corrections = Value(TensorType((task.taps, columns, scheme.lanes), INT32))
    sizes = {"columns": columns, "steps": ceil_div(task.depth, scheme.step), "depth": task.depth}
    compute = launch(
        "convolution/gpu_corrections",
        corrections.size,
        reads={"weights": packed},
        writes={"corrections": corrections},
        scalars=sizes | zero_points(task, scheme),
        lanes=scheme.lanes,
        step=scheme.step,
    )
    return corrections, [compute]


def _shift(value: Value) -> int:
    return 128 if value.dtype == UINT8 else 0


def _signed_zeros(task: Convolution) -> tuple[int, int]:
    return task.x_zero - _shift(task.x), task.weights_zero - _shift(task.weights)
