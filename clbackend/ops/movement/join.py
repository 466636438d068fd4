"""CONCATENATION and PACK."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from clbackend.arguments import axis_index
from clbackend.errors import ShapeError
from clbackend.fixedpoint import round_half_away
from clbackend.ir.quant import Quant
from clbackend.ir.sizes import Length, is_empty
from clbackend.ir.values import FLOAT32, INT32, UINT8, Array, TensorType, Value, dense_strides
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Expression
from clbackend.kernels.work import Work
from clbackend.ops.elementwise.tables import look_up
from clbackend.ops.helpers.checks import QUANTIZED, output_quant, require_dtype, require_same_dtype
from clbackend.ops.helpers.moving import rearranged, require_same_quant
from clbackend.ops.helpers.requantize import activate, check_activation
from clbackend.ops.operator import Operator, Order


def _check_parts(owner: str, parts: tuple[TensorType, ...]) -> None:
    if not parts or None in parts:
        raise ShapeError(f"{owner}: needs at least one input, and none may be left out")
    require_same_dtype(owner, *parts)
    if {"NHWC", "NCHW"} <= {part.layout for part in parts}:
        raise ShapeError(f"{owner}: inputs mix NHWC and NCHW; convert one with to_layout")


@dataclass(frozen=True)
class Concatenation(Operator):
    name = "concatenation"
    axis: int = 0
    activation: str | None = None
    out_quant: Quant | None = None  # None keeps the inputs'. Only uint8 inputs may differ from it.

    @property
    def only_moves(self) -> bool:
        return self.activation is None

    def configure(self, *parts: TensorType) -> TensorType:
        _check_parts(self.name, parts)
        check_activation(self.name, self.activation)
        first = parts[0]
        if self.activation is not None:
            require_dtype(self.name, "an input with an activation", first, (FLOAT32, INT32, *QUANTIZED))
        # Scalars join into a vector.
        shapes = [rearranged(self.name, part, part.shape or (1,)).shape for part in parts]
        axis = axis_index(self.name, self.axis, len(shapes[0]))
        for shape in shapes:
            if (len(shape), shape[:axis], shape[axis + 1 :]) != (
                len(shapes[0]),
                shapes[0][:axis],
                shapes[0][axis + 1 :],
            ):
                raise ShapeError(
                    f"{self.name}: shapes {shapes[0]} and {shape} may differ only in axis {axis}"
                )
        result = replace(first, shape=(*shapes[0][:axis], sum(it[axis] for it in shapes), *shape[axis + 1 :]))
        if self.out_quant is not None:
            result = replace(result, quant=output_quant(self.name, first.dtype, self.out_quant))
        if self.out_quant is None or first.dtype != UINT8:
            require_same_quant(self.name, result, *parts)
        return result

    def before_transpose(self, order: Order) -> Operator | None:
        return replace(self, axis=order[self.axis])

    def lower(self, y: Value, *parts: Value) -> Iterator[Work]:
        axis = self.axis % len(y.shape)
        start: Length = 0
        strides = dense_strides(y.shape)
        for part in (part for part in parts if not is_empty(part.size)):
            expression = activate(self._rescaled(part), y.type, self.activation)
            source = part if expression is part else Value(replace(part.type, quant=y.quant))
            if source is not part:
                yield Map(source, expression)
            shape = part.shape or (1,)
            yield Copy(View.of(source).reshape(shape), View(y, shape, strides, start * strides[axis]))
            start += shape[axis]

    def lengthened_axis(self, position: int, x: TensorType) -> int | None:
        return self.axis % len(x.shape) if x.shape else None

    def _rescaled(self, part: Value) -> Expression:
        if (
            part.quant is None
            or self.out_quant is None
            or part.dtype != UINT8
            or part.quant == self.out_quant
        ):
            return part
        return look_up(part, replace(part.type, quant=self.out_quant), _rescaling(part.quant, self.out_quant))


def _rescaling(source: Quant, target: Quant) -> Array:
    """What each uint8 becomes, in the reference's float32 operations and their order."""
    with np.errstate(all="ignore"):
        scale = np.float32(source.scale) * (np.float32(1) / np.float32(target.scale))
        reals = np.arange(256, dtype=np.float32) * scale + np.float32(-source.zero_point) * scale
    rounded = round_half_away(np.nan_to_num(reals).clip(-512, 512))
    return np.asarray(rounded + target.zero_point)


@dataclass(frozen=True)
class Pack(Operator):
    name = "pack"
    only_moves = True
    axis: int = 0

    def configure(self, *parts: TensorType) -> TensorType:
        _check_parts(self.name, parts)
        require_same_quant(self.name, *parts)
        shape = parts[0].shape
        for part in parts:
            if part.shape != shape:
                raise ShapeError(f"{self.name}: inputs must have one shape, not {shape} and {part.shape}")
        axis = axis_index(self.name, self.axis, len(shape) + 1)
        return rearranged(self.name, parts[0], (*shape[:axis], len(parts), *shape[axis:]))

    def lower(self, y: Value, *parts: Value) -> Iterator[Work]:
        for index, part in enumerate(parts):
            target = View.of(y).slice(self.axis % len(y.shape), index, index + 1)
            yield Copy(View.of(part).reshape(target.shape), target)
