"""Checks that many operators share. `owner` is the operator's name, and opens each message."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from clbackend.errors import QuantizationError, ShapeError, UnsupportedError
from clbackend.ir.quant import Quant, fitted
from clbackend.ir.sizes import is_free
from clbackend.ir.values import FLOAT16, FLOAT32, INT8, INT16, UINT8, DType, Shape, TensorType

QUANTIZED = (INT8, UINT8, INT16)


def require_dtype(owner: str, role: str, tensor: TensorType, allowed: Collection[DType]) -> None:
    if tensor.dtype not in allowed:
        raise UnsupportedError(
            f"{owner}: {role} is {tensor.dtype}; supported: {', '.join(map(str, allowed))}"
        )


def require_same_dtype(owner: str, *tensors: TensorType) -> None:
    dtypes = dict.fromkeys(str(tensor.dtype) for tensor in tensors)
    if len(dtypes) > 1:
        raise UnsupportedError(f"{owner}: inputs must have one type, not {' and '.join(dtypes)}")


def require_rank(owner: str, role: str, tensor: TensorType, rank: int) -> None:
    if len(tensor.shape) != rank:
        raise ShapeError(f"{owner}: {role} must have rank {rank}, not shape {tensor.shape}")


def require_axis(owner: str, x: TensorType) -> None:
    if not x.shape:
        raise ShapeError(f"{owner}: the input must have an axis, not shape ()")


def require_choice(owner: str, name: str, given: object, choices: Collection[object]) -> None:
    if given not in choices:
        raise UnsupportedError(f"{owner}: {name} {given!r} must be one of {', '.join(map(repr, choices))}")


def per_tensor(owner: str, role: str, quant: Quant | None) -> Quant:
    """`quant`, which must be there, with one scale for the whole tensor."""
    if quant is None:
        raise QuantizationError(f"{owner}: quantized arithmetic needs a scale and zero point for {role}")
    if quant.axis is not None:
        raise QuantizationError(
            f"{owner}: {role} must have one scale, not one per index of axis {quant.axis}"
        )
    return quant


def require_symmetric(owner: str, role: str, quant: Quant) -> None:
    if np.any(quant.zero_point):
        raise QuantizationError(f"{owner}: the zero point of {role} must be 0, not {quant.zero_point}")


def require_block_scales(owner: str, role: str, tensor: TensorType, scales: TensorType) -> None:
    """`scales` has one element for each of the equal blocks that `tensor`'s last axis is cut into."""
    require_dtype(owner, "block_scales", scales, (FLOAT16, FLOAT32))
    if tensor.quant is not None:
        raise QuantizationError(f"{owner}: {role} has a Quant, so it cannot have block_scales too")
    length, blocks = tensor.shape[-1], scales.shape[-1] if scales.shape else 0
    if scales.shape[:-1] != tensor.shape[:-1] or (length % blocks if blocks else length):
        raise QuantizationError(
            f"{owner}: block_scales {scales.shape} must have the shape {tensor.shape} of {role}, "
            "but for a last length that divides its own"
        )


def output_quant(owner: str, dtype: DType, out_quant: Quant | None) -> Quant | None:
    """The checked `out_quant` of a result: required for 8 and 16-bit integers, refused for other types."""
    if dtype not in QUANTIZED:
        if out_quant is not None:
            raise QuantizationError(f"{owner}: out_quant was given, but {dtype} arithmetic is not quantized")
        return None
    if out_quant is None:
        raise QuantizationError(f"{owner}: quantized arithmetic on {dtype} requires out_quant")
    if isinstance(out_quant, Quant):
        per_tensor(owner, "out_quant", out_quant)
    return fitted(out_quant, (), dtype, f"{owner}: out_quant")


def broadcast_shape(owner: str, *tensors: TensorType) -> Shape:
    rank = max(len(tensor.shape) for tensor in tensors)
    padded = [(1,) * (rank - len(tensor.shape)) + tensor.shape for tensor in tensors]
    shape = []
    for along_axis in zip(*padded, strict=True):
        # Free lengths that agree need not be asked whether they are 1.
        lengths = [it for it in along_axis if is_free(it) or it != 1] or [1]
        if any(it != lengths[0] for it in lengths):
            lengths = [it for it in lengths if it != 1]
        if any(it != lengths[0] for it in lengths):
            shapes = " and ".join(str(tensor.shape) for tensor in tensors)
            raise ShapeError(f"{owner}: shapes {shapes} do not broadcast")
        shape.append(min(lengths, key=is_free))
    return tuple(shape)


def common_layout(owner: str, *tensors: TensorType) -> str | None:
    """The layout of an elementwise result."""
    layouts = {tensor.layout for tensor in tensors} - {None}
    if len(layouts) > 1:
        raise ShapeError(f"{owner}: inputs mix NHWC and NCHW; convert one with to_layout")
    return layouts.pop() if layouts and max(len(tensor.shape) for tensor in tensors) == 4 else None
