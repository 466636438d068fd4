"""Eager activation functions."""

from __future__ import annotations

from clbackend import arguments
from clbackend.api.eager import TensorLike, call
from clbackend.api.tensor import Tensor
from clbackend.ir.quant import Quant
from clbackend.ops.elementwise.curves import Elu, Gelu, Logistic, Tanh
from clbackend.ops.elementwise.hard_swish import HardSwish
from clbackend.ops.elementwise.rectifiers import LeakyRelu, Prelu, Relu


def relu(x: TensorLike, *, out_quant: Quant | None = None, out: Tensor | None = None) -> Tensor:
    """`max(x, 0)`. `out_quant` defaults to the input's."""
    return call(Relu(out_quant, "relu"), (x,), out)


def relu6(x: TensorLike, *, out_quant: Quant | None = None, out: Tensor | None = None) -> Tensor:
    """`x` clamped to [0, 6]. `out_quant` defaults to the input's."""
    return call(Relu(out_quant, "relu6"), (x,), out)


def relu_n1_to_1(x: TensorLike, *, out_quant: Quant | None = None, out: Tensor | None = None) -> Tensor:
    """`x` clamped to [-1, 1]. `out_quant` defaults to the input's."""
    return call(Relu(out_quant, "relu_n1_to_1"), (x,), out)


def leaky_relu(
    x: TensorLike, *, alpha: float = 0.2, out_quant: Quant | None = None, out: Tensor | None = None
) -> Tensor:
    """`alpha * x` where `x` is negative, else `x`. `out_quant` defaults to the input's."""
    return call(LeakyRelu(out_quant, alpha=arguments.real("leaky_relu", "alpha", alpha)), (x,), out)


def prelu(
    x: TensorLike, alpha: TensorLike, *, out_quant: Quant | None = None, out: Tensor | None = None
) -> Tensor:
    """`leaky_relu` with a tensor of slopes that broadcasts to `x`. For int16, the slopes are int8."""
    return call(Prelu(out_quant), (x, alpha), out)


def hard_swish(x: TensorLike, *, out_quant: Quant | None = None, out: Tensor | None = None) -> Tensor:
    """`x * relu6(x + 3) / 6`."""
    return call(HardSwish(out_quant), (x,), out)


def logistic(x: TensorLike, *, out_quant: Quant | None = None, out: Tensor | None = None) -> Tensor:
    """`1 / (1 + exp(-x))`. `out_quant` defaults to the finest power of two that covers [0, 1)."""
    return call(Logistic(out_quant), (x,), out)


def tanh(x: TensorLike, *, out_quant: Quant | None = None, out: Tensor | None = None) -> Tensor:
    """The hyperbolic tangent. `out_quant` defaults to the one whose range is [-1, 1)."""
    return call(Tanh(out_quant), (x,), out)


def gelu(
    x: TensorLike, *, approximate: bool = False, out_quant: Quant | None = None, out: Tensor | None = None
) -> Tensor:
    """`x` times the normal distribution function of `x`; with `approximate`, its tanh approximation."""
    return call(Gelu(out_quant, approximate=bool(approximate)), (x,), out)


def relu_0_to_1(x: TensorLike, *, out_quant: Quant | None = None, out: Tensor | None = None) -> Tensor:
    """`x` clamped to [0, 1]. `out_quant` defaults to the input's."""
    return call(Relu(out_quant, "relu_0_to_1"), (x,), out)


def elu(x: TensorLike, *, out_quant: Quant | None = None, out: Tensor | None = None) -> Tensor:
    """`exp(x) - 1` where `x` is negative, else `x`."""
    return call(Elu(out_quant), (x,), out)
