"""What the operators that only move data have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from clbackend.errors import QuantizationError, ShapeError
from clbackend.ir.sizes import Length
from clbackend.ir.values import Shape, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.ops.helpers.checks import per_tensor

Entry = TypeVar("Entry")

_LARGEST_FOLDED_GROWTH = 2**22


def rearranged(owner: str, x: TensorType, shape: Sequence[Length], *, same_axes: bool = False) -> TensorType:
    """The type of a tensor made of `x`'s elements. It keeps the layout if its axes mean the same."""
    if x.quant is not None:
        per_tensor(owner, "the input", x.quant)
    return TensorType(tuple(shape), x.dtype, x.quant, x.layout if same_axes else None)


def copy_into(y: Value, source: View) -> Copy:
    """Fill all of `y` with the view's elements, in row-major order."""
    return Copy(source, View.of(y).reshape(source.shape))


def is_worth_folding(y: Value, x: Value) -> bool:
    """A few bytes of a file can ask for gigabytes. Such a constant is left for the device to make."""
    return y.type.nbytes <= x.type.nbytes + _LARGEST_FOLDED_GROWTH


def require_lengths(owner: str, name: str, lengths: Shape) -> None:
    if any(it < 0 for it in lengths):
        raise ShapeError(f"{owner}: {name} {lengths} must not hold a negative number")


def require_one_per_axis(owner: str, name: str, entries: Sequence[object], x: TensorType) -> None:
    if len(entries) != len(x.shape):
        raise ShapeError(
            f"{owner}: {name} has {len(entries)} entries, and shape {x.shape} needs one per axis"
        )


def require_single(owner: str, role: str, tensor: TensorType) -> None:
    if tensor.size != 1:
        raise ShapeError(f"{owner}: {role} must be one element, not shape {tensor.shape}")


def require_same_quant(owner: str, *tensors: TensorType) -> None:
    """Stored values are moved as they are, so they must mean the same. No quantization fits any."""
    quants = list(dict.fromkeys(tensor.quant for tensor in tensors if tensor.quant is not None))
    if len(quants) > 1:
        raise QuantizationError(f"{owner}: tensors must be quantized alike, not {quants[0]} and {quants[1]}")


def untransposed(per_axis: Sequence[Entry], order: Sequence[int]) -> tuple[Entry, ...]:
    """The entries for a transposed tensor's axes, in the order of its source's."""
    return tuple(per_axis[order.index(axis)] for axis in range(len(order)))
