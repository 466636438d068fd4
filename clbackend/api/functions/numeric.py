"""Eager trigonometry, step functions, bitwise operators and running sums."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from numpy.typing import DTypeLike

from clbackend import arguments
from clbackend.api.eager import TensorLike, call
from clbackend.api.operands import window_reduction
from clbackend.api.tensor import Tensor, element_like
from clbackend.errors import ShapeError
from clbackend.ops.elementwise.builtin import builtin
from clbackend.ops.elementwise.steps import Bucketize, FakeQuant
from clbackend.ops.movement.bitcast import Bitcast
from clbackend.ops.reductions.cumsum import Cumsum
from clbackend.ops.reductions.log_softmax import LogSoftmax
from clbackend.ops.reductions.reduce_window import ReduceWindow


def sin(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The sine of an angle in radians."""
    return call(builtin("sin"), (x,), out)


def cos(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The cosine of an angle in radians."""
    return call(builtin("cos"), (x,), out)


def atan2(y: TensorLike, x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The angle of the point (x, y), from -pi to pi."""
    return call(builtin("atan2"), (y, x), out)


def ceil(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The least whole number that is not below `x`."""
    return call(builtin("ceil"), (x,), out)


def round(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The nearest whole number. A tie goes to the even one."""
    return call(builtin("round"), (x,), out)


def sign(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """-1, 0 or 1."""
    return call(builtin("sign"), (x,), out)


def fake_quant(
    x: TensorLike, min: float, max: float, *, num_bits: int = 8, out: Tensor | None = None
) -> Tensor:
    """The nearest of 2^num_bits even levels from `min` to `max`, which are moved so that one is zero."""
    name = "fake_quant"
    low, high = arguments.real(name, "min", min), arguments.real(name, "max", max)
    return call(FakeQuant(low, high, arguments.integer(name, "num_bits", num_bits)), (x,), out)


def bucketize(x: TensorLike, boundaries: Sequence[float], *, out: Tensor | None = None) -> Tensor:
    """How many of the ascending `boundaries` each element reaches, as int32."""
    if not isinstance(boundaries, Iterable):
        raise ShapeError(f"bucketize: boundaries must be a sequence of numbers, not {boundaries!r}")
    return call(
        Bucketize(tuple(arguments.real("bucketize", "a boundary", it) for it in boundaries)), (x,), out
    )


def bitwise_xor(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`a ^ b`."""
    return call(builtin("bitwise_xor"), (a, b), out)


def right_shift(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`a >> b`, with `b` clamped between 0 and one less than the type's bits."""
    return call(builtin("right_shift"), (a, b), out)


def bitcast(x: TensorLike, dtype: DTypeLike, *, out: Tensor | None = None) -> Tensor:
    """The same bytes as another type. A narrower one adds a last axis, and a wider one uses it up."""
    return call(Bitcast(arguments.dtype("bitcast", dtype)), (x,), out)


def add_n(tensors: Sequence[TensorLike], *, out: Tensor | None = None) -> Tensor:
    """The sum of tensors that have one shape."""
    return call(builtin("add_n"), tuple(tensors), out)


def cumsum(
    x: TensorLike, *, axis: int = 0, exclusive: bool = False, reverse: bool = False, out: Tensor | None = None
) -> Tensor:
    """Running sums along an axis. An `exclusive` sum leaves out the element in its own place."""
    return call(Cumsum(arguments.integer("cumsum", "axis", axis), bool(exclusive), bool(reverse)), (x,), out)


def log_softmax(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The logarithm of `softmax`. A quantized result has scale 1/16, and its greatest value stands for 0."""
    return call(LogSoftmax(), (x,), out)


def reduce_window(
    x: TensorLike,
    initial_value: TensorLike,
    window: Sequence[int],
    *,
    function: str = "add",
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Combine each window with `initial_value`, by "add", "mul", "min", "max", "all" or "any".

    The window, the strides and the dilations have an entry for each axis. The last two default to ones.
    """
    name = ReduceWindow.name
    operator = window_reduction(name, function, window, strides, dilations)
    return call(operator, (x, element_like(name, initial_value, x)), out)
