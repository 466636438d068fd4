"""Eager forms of the StableHLO operators that no other function matches. Options have StableHLO's names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from clbackend import arguments
from clbackend.api.eager import TensorLike, call, call_many
from clbackend.api.operands import window_reduction
from clbackend.api.tensor import Tensor, element_like
from clbackend.ir.values import StaticShape
from clbackend.ops.elementwise.builtin import builtin
from clbackend.ops.stablehlo.indexed import StablehloGather, StablehloScatter
from clbackend.ops.stablehlo.padded import StablehloPad, StablehloReduceWindow
from clbackend.ops.stablehlo.random_bits import StablehloRngBitGenerator
from clbackend.ops.stablehlo.windows import IndexedWindows


def stablehlo_and(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """Bitwise for integers, and logical for bool."""
    return call(builtin("stablehlo_and"), (a, b), out)


def stablehlo_shift_left(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`a << b`. A count that is negative, or not below the type's bits, gives 0."""
    return call(builtin("stablehlo_shift_left"), (a, b), out)


def stablehlo_pad(
    x: TensorLike,
    value: TensorLike,
    *,
    edge_padding_low: Sequence[int],
    edge_padding_high: Sequence[int],
    interior_padding: Sequence[int],
    out: Tensor | None = None,
) -> Tensor:
    """Put `value` between neighbours and at the edges. A negative edge crops."""
    name = StablehloPad.name
    low, high, interior = _lists(
        name,
        edge_padding_low=edge_padding_low,
        edge_padding_high=edge_padding_high,
        interior_padding=interior_padding,
    )
    return call(StablehloPad(low, high, interior), (x, element_like(name, value, x)), out)


def stablehlo_reduce_window(
    x: TensorLike,
    initial_value: TensorLike,
    window: Sequence[int],
    *,
    function: str = "add",
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    base_dilations: Sequence[int] | None = None,
    padding: Sequence[tuple[int, int]] | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`reduce_window`, on an input that is first dilated and padded with `initial_value`."""
    name = StablehloReduceWindow.name
    reduction = window_reduction(name, function, window, strides, dilations)
    rank = len(reduction.window)
    spacing = (
        (1,) * rank if base_dilations is None else arguments.integers(name, "base_dilations", base_dilations)
    )
    edges = arguments.pairs(name, "padding", [(0, 0)] * rank if padding is None else padding)
    operator = StablehloReduceWindow(reduction, spacing, edges)
    return call(operator, (x, element_like(name, initial_value, x)), out)


def stablehlo_gather(
    x: TensorLike,
    indices: TensorLike,
    *,
    offset_dims: Sequence[int],
    collapsed_slice_dims: Sequence[int],
    start_index_map: Sequence[int],
    index_vector_dim: int,
    slice_sizes: Sequence[int],
    out: Tensor | None = None,
) -> Tensor:
    """Take a slice at each index vector. One that would reach outside is moved until it fits."""
    name = StablehloGather.name
    axes = _windows(
        name,
        index_vector_dim,
        offset_dims=offset_dims,
        collapsed_slice_dims=collapsed_slice_dims,
        start_index_map=start_index_map,
    )
    return call(
        StablehloGather(axes, arguments.integers(name, "slice_sizes", slice_sizes)), (x, indices), out
    )


def stablehlo_scatter(
    x: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    *,
    update_window_dims: Sequence[int],
    inserted_window_dims: Sequence[int],
    scatter_dims_to_operand_dims: Sequence[int],
    index_vector_dim: int,
    function: str = "replace",
    out: Tensor | None = None,
) -> Tensor:
    """`x` with a window of updates at each index vector, by "replace", "add", "mul", "min" or "max"."""
    axes = _windows(
        StablehloScatter.name,
        index_vector_dim,
        update_window_dims=update_window_dims,
        inserted_window_dims=inserted_window_dims,
        scatter_dims_to_operand_dims=scatter_dims_to_operand_dims,
    )
    return call(StablehloScatter(axes, function), (x, indices, updates), out)


def stablehlo_rng_bit_generator(
    state: TensorLike,
    shape: Sequence[int],
    *,
    dtype: Any = np.uint32,
    algorithm: str = "philox",
    out: Sequence[Tensor] | None = None,
) -> tuple[Tensor, ...]:
    """(next state, bits), by "philox" or "threefry". A state is a uint64 key and counter."""
    name = StablehloRngBitGenerator.name
    operator = StablehloRngBitGenerator(
        arguments.integers(name, "shape", shape), arguments.dtype(name, dtype), algorithm
    )
    return call_many(operator, (state,), out)


def _lists(owner: str, **given: Sequence[int]) -> list[StaticShape]:
    return [arguments.integers(owner, *it) for it in given.items()]


def _windows(owner: str, index_vector_dim: int, **given: Sequence[int]) -> IndexedWindows:
    window, collapsed, indexed = _lists(owner, **given)
    return IndexedWindows(
        window, collapsed, indexed, arguments.integer(owner, "index_vector_dim", index_vector_dim)
    )
