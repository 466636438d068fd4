"""Eager reductions and normalizations.

`axis` is one axis, several, or None for all. They count through the tensor's shape, whatever its layout.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from clbackend import arguments
from clbackend.api.eager import TensorLike, call
from clbackend.api.tensor import Tensor
from clbackend.ir.quant import Quant
from clbackend.ops.reductions.base import Reduction
from clbackend.ops.reductions.extremes import ArgMax, ArgMin, ReduceAll, ReduceAny, ReduceMax, ReduceMin
from clbackend.ops.reductions.norms import InstanceNorm, L2Normalization, LocalResponseNormalization, RmsNorm
from clbackend.ops.reductions.product import ReduceProd
from clbackend.ops.reductions.softmax import Softmax
from clbackend.ops.reductions.sums import Mean, Sum

Axes = int | Sequence[int] | None


def _reduction(
    operator: type[Reduction], axis: Axes, keep_dims: bool, out_quant: Quant | None = None
) -> Reduction:
    listed = None if axis is None else arguments.integers(str(operator.name), "axis", axis)
    return operator(listed, bool(keep_dims), out_quant)


def sum(
    x: TensorLike,
    *,
    axis: Axes = None,
    keep_dims: bool = False,
    out_quant: Quant | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The sum over `axis`. int32 and int64 wrap; quantized types need `out_quant`."""
    return call(_reduction(Sum, axis, keep_dims, out_quant), (x,), out)


def mean(
    x: TensorLike,
    *,
    axis: Axes = None,
    keep_dims: bool = False,
    out_quant: Quant | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The mean over `axis`. int32 and int64 round toward zero; quantized types need `out_quant`."""
    return call(_reduction(Mean, axis, keep_dims, out_quant), (x,), out)


def reduce_prod(
    x: TensorLike,
    *,
    axis: Axes = None,
    keep_dims: bool = False,
    out_quant: Quant | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The product over `axis`. Plain integers wrap; quantized ones need `out_quant`."""
    return call(_reduction(ReduceProd, axis, keep_dims, out_quant), (x,), out)


def reduce_max(
    x: TensorLike, *, axis: Axes = None, keep_dims: bool = False, out: Tensor | None = None
) -> Tensor:
    """The maximum over `axis`, ignoring NaNs."""
    return call(_reduction(ReduceMax, axis, keep_dims), (x,), out)


def reduce_min(
    x: TensorLike, *, axis: Axes = None, keep_dims: bool = False, out: Tensor | None = None
) -> Tensor:
    """The minimum over `axis`, ignoring NaNs."""
    return call(_reduction(ReduceMin, axis, keep_dims), (x,), out)


def reduce_any(
    x: TensorLike, *, axis: Axes = None, keep_dims: bool = False, out: Tensor | None = None
) -> Tensor:
    """Whether any boolean along `axis` is true."""
    return call(_reduction(ReduceAny, axis, keep_dims), (x,), out)


def reduce_all(
    x: TensorLike, *, axis: Axes = None, keep_dims: bool = False, out: Tensor | None = None
) -> Tensor:
    """Whether every boolean along `axis` is true."""
    return call(_reduction(ReduceAll, axis, keep_dims), (x,), out)


def arg_max(
    x: TensorLike, *, axis: int = -1, dtype: DTypeLike = np.int64, out: Tensor | None = None
) -> Tensor:
    """The index of the first maximum along `axis`, as int64 or int32."""
    return call(
        ArgMax(arguments.integer("arg_max", "axis", axis), arguments.dtype("arg_max", dtype)), (x,), out
    )


def arg_min(
    x: TensorLike, *, axis: int = -1, dtype: DTypeLike = np.int64, out: Tensor | None = None
) -> Tensor:
    """The index of the first minimum along `axis`, as int64 or int32."""
    return call(
        ArgMin(arguments.integer("arg_min", "axis", axis), arguments.dtype("arg_min", dtype)), (x,), out
    )


def softmax(
    x: TensorLike, *, beta: float = 1.0, dtype: DTypeLike | None = None, out: Tensor | None = None
) -> Tensor:
    """Softmax of `beta * x` along the last axis. 8-bit inputs may ask for an int16 `dtype`.

    A quantized result has a fixed scale, with which its type just covers [0, 1).
    """
    result = None if dtype is None else arguments.dtype("softmax", dtype)
    return call(Softmax(arguments.real("softmax", "beta", beta), result), (x,), out)


def l2_normalization(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """Scale each vector along the last axis to length 1. A quantized result has scale 1/128."""
    return call(L2Normalization(), (x,), out)


def local_response_normalization(
    x: TensorLike,
    *,
    radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
    out: Tensor | None = None,
) -> Tensor:
    """`x * (bias + alpha * s) ** -beta`, where s sums the squares of an image's channels within `radius`."""
    name = "local_response_normalization"
    factors = (arguments.real(name, *it) for it in (("bias", bias), ("alpha", alpha), ("beta", beta)))
    return call(LocalResponseNormalization(arguments.integer(name, "radius", radius), *factors), (x,), out)


def instance_norm(
    x: TensorLike,
    gamma: TensorLike,
    beta: TensorLike | None = None,
    *,
    epsilon: float = 1e-5,
    activation: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Give each channel of each image mean `beta` and deviation `gamma`.

    A tensor of rank 3 is [batch, channels, length].
    """
    return call(
        InstanceNorm(arguments.real("instance_norm", "epsilon", epsilon), activation), (x, gamma, beta), out
    )


def rms_norm(
    x: TensorLike,
    gamma: TensorLike,
    beta: TensorLike | None = None,
    *,
    epsilon: float = 1e-6,
    out: Tensor | None = None,
) -> Tensor:
    """`x / sqrt(mean(x * x) + epsilon) * gamma + beta`, along the last axis."""
    return call(RmsNorm(arguments.real("rms_norm", "epsilon", epsilon)), (x, gamma, beta), out)
