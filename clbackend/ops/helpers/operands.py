"""Operands of a product, brought into the types and the order that its kernels read."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace

import numpy as np

from clbackend.ir.quant import Quant
from clbackend.ir.sizes import is_free
from clbackend.ir.values import INT8, Shape, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.elementwise import Map
from clbackend.kernels.work import Work
from clbackend.ops.elementwise.conversion import as_type


def as_int8(weights: Value, quant: Quant | None = None) -> Generator[Work, None, Value]:
    """Widen 2- and 4-bit weights, and read the bytes of uint8 ones as signed. A constant stays one.

    `quant` replaces the quantization, where reading the bytes anew changes it.
    """
    if weights.dtype == INT8:
        return weights
    described = replace(weights.type, dtype=INT8, quant=quant or weights.quant)
    if weights.is_constant:
        return weights.derived(described, "as int8", lambda data: [data.astype(INT8)])
    signed = Value(described)
    yield Map(signed, as_type(weights, INT8))
    return signed


def made_dense(view: View, shape: Shape | None = None) -> Generator[Work, None, Value]:
    """The view's elements in order, as a tensor of `shape`, which by default is the view's.

    A constant that does not grow stays one, to be packed.
    The quantization is carried over as it is, even where its axis has moved.
    """
    source, shape = view.value, view.shape if shape is None else shape
    described = replace(source.type, shape=shape)
    if source.is_constant and not is_free(view.size) and view.size <= source.size:
        if view.is_dense and view.size == source.size:
            return Value(described, source.contents)
        how = "view", view.shape, view.strides, view.offset
        return source.derived(
            described, how, lambda it: [np.ascontiguousarray(view.within(np.require(it, None, "C")))]
        )
    if view.is_dense and view.size == source.size and shape[-1:] == source.shape[-1:]:
        return source
    dense = Value(described)
    yield Copy(view, View.of(dense).reshape(view.shape))
    return dense
