"""Readers of operators on weights that have a scale for each block."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from clbackend.errors import ShapeError, UnsupportedError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.indexed import from_start
from clbackend.importers.onnx.operators.quantized import dequantize
from clbackend.importers.onnx.operators.slicing import padded
from clbackend.ir.quant import Quant
from clbackend.ir.sizes import fixed
from clbackend.ir.values import (
    FLOAT32,
    INT4,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT4,
    UINT8,
    Array,
    DType,
    TensorType,
    Value,
    ceil_div,
)
from clbackend.kernels.filtering import LARGE_WEIGHTS
from clbackend.ops.movement.gather import Gather
from clbackend.ops.nn.array_product import matmul
from clbackend.ops.nn.blockwise import LARGEST_BLOCK, BlockwiseFullyConnected, QuantizedBlockSums

_ROWS_AT_ONCE = 1024  # That the host unpacks, which bounds its temporary arrays.
_QUANTIZED_BLOCKS = (16, 32, 64, 128, 256)
# The signed type that holds each, less what.
_PACKED_AS = {INT8: (INT8, 0), UINT8: (INT8, 128), INT4: (INT4, 0), UINT4: (INT4, 8)}


def _fields(stored: Array, bits: int) -> Array:
    """The numbers in each row's bytes, lowest bits first."""
    fields = [stored >> shift & 2**bits - 1 for shift in range(0, 8, bits)]
    return np.stack(fields, axis=-1).reshape(len(stored), -1)


def _zero_points(node: OnnxNode, bits: int, filters: int, blocks: int) -> Array:
    if (given := node.optional(3)) is None:
        return np.full((filters, blocks), 2 ** (bits - 1), FLOAT32)
    rows = given.data.reshape(filters, -1)
    return (_fields(rows, bits)[:, :blocks] if given.dtype == UINT8 else rows).astype(FLOAT32)


def _signed(dtype: DType, steps: Array) -> Array:
    """Bytes in two's complement, as an int8 or an int4."""
    return steps.view(INT8) if dtype == INT8 else (steps & 15).view(INT4)


def _centered(filters: int, bits: int, stored: Array) -> Iterator[Array]:
    """Each less the usual zero point."""
    rows = stored.reshape(filters, -1)
    for start in range(0, filters, _ROWS_AT_ONCE):
        steps = _fields(rows[start : start + _ROWS_AT_ONCE], bits) - np.uint8(2 ** (bits - 1))
        yield _signed(INT8 if bits == 8 else INT4, steps)


def _product(
    node: OnnxNode,
    x: Value,
    weights: Value,
    offsets: Array,
    bias: Value | None = None,
    quantizes: bool = False,
) -> Value:
    """Each block of weights stands for its integers plus its entry in `offsets`, times its scale."""
    product = BlockwiseFullyConnected(True, quantizes_input=False, quantizes_blocks=quantizes)
    y = node.apply(product, x, weights, bias)
    if not offsets.any():
        return y
    assert weights.quant and weights.quant.block_size
    if quantizes:
        sums = node.apply(QuantizedBlockSums(weights.quant.block_size), x)
    else:
        by_block = node.reshape(x, (*x.shape[:-1], offsets.shape[1], weights.quant.block_size))
        sums = node.reshape(node.reduce("sum", by_block, [-1]), by_block.shape[:-1])
    real_offsets = offsets * weights.quant.scale.astype(FLOAT32)
    if offsets.shape[1] == 1:  # Unlike a product of matrices, this joins the layer's own launch.
        return node.compute("add", y, node.compute("mul", sums, Value.constant(real_offsets.ravel())))
    return node.compute("add", y, matmul(node, sums, Value.constant(real_offsets), adj_y=True))


def _matmul_n_bits(node: OnnxNode) -> Value:
    x, stored, bits = node.widened(0), node.input(1), node.choice("bits", (2, 4, 8), 4)
    depth, filters, size = map(node.required_option, ("K", "N", "block_size"))
    if not all(it.is_constant for it in node.inputs[1:4] if it) or node.optional(4):
        raise UnsupportedError("its weights, scales and zero points must be constants, with no g_idx")
    blocks = ceil_div(depth, size)
    if x.shape[-1:] != (depth,) or stored.dtype != UINT8 or stored.size * 8 != filters * blocks * size * bits:
        raise ShapeError(
            f"{x.type} and {stored.type} do not suit K = {depth}, N = {filters} and blocks of {size}"
        )
    scales, zeros = node.input(2).data.reshape(filters, blocks), _zero_points(node, bits, filters, blocks)
    x, shape = (
        padded(node, x, [*[(0, 0)] * (len(x.shape) - 1), (0, blocks * size - depth)]),
        (filters, blocks * size),
    )
    described = TensorType(shape, INT8 if bits == 8 else INT4, Quant(scales, block_size=size))
    weights = stored.derived(described, ("centered", filters, bits), partial(_centered, filters, bits))
    # ONNX Runtime's integer kernels take no others, and the file is judged by what those give.
    quantizes = node.option("accuracy_level") == 4 and size in _QUANTIZED_BLOCKS
    return _product(node, x, weights, 2 ** (bits - 1) - zeros, node.widened_optional(5), quantizes)


def _columns(dtype: DType, centre: int, stored: Array) -> Iterator[Array]:
    for start in range(0, stored.shape[1], _ROWS_AT_ONCE):
        steps = np.ascontiguousarray(stored[:, start : start + _ROWS_AT_ONCE].T).astype(INT16) - centre
        yield _signed(dtype, steps.astype(UINT8))


def _by_filter_and_block(node: OnnxNode, parameter: Value, filters: int, blocks: int) -> Array | None:
    """A scale or a zero point of DequantizeLinear, unless it changes within those blocks."""
    axis, numbers = node.axis(node.input(1), 1), parameter.data.astype(FLOAT32)
    if node.option("block_size"):
        return numbers.T if axis == 0 and numbers.shape == (blocks, filters) else None
    is_by_filter = parameter.size == 1 or (axis == 1 and parameter.shape == (filters,))
    return np.broadcast_to(numbers.reshape(-1, 1), (filters, 1)) if is_by_filter else None


def _matmul_by_dequantized(node: OnnxNode) -> Value:
    """Floats times a DequantizeLinear, whose inputs follow them. A large constant matrix stays integers."""
    x, stored, zero = node.widened(0), node.input(1), node.optional(3)
    is_matrix = all(it.is_constant for it in node.inputs[1:] if it) and len(stored.shape) == 2
    if (
        is_matrix
        and stored.dtype in _PACKED_AS
        and stored.size >= LARGE_WEIGHTS
        and x.shape[-1:] == stored.shape[:1]
    ):
        (depth, filters), (dtype, centre) = fixed(stored.shape), _PACKED_AS[stored.dtype]
        size = node.option("block_size") or depth
        scales, zeros = (
            _by_filter_and_block(node, it, filters, depth // size)
            if it
            else np.zeros((filters, depth // size), FLOAT32)
            for it in (node.input(2), zero)
        )
        is_whole = 0 < size <= LARGEST_BLOCK and depth % size == size % 8 == 0
        if is_whole and scales is not None and zeros is not None and np.isfinite(scales).all():
            described = TensorType((filters, depth), dtype, Quant(scales, block_size=size))
            weights = stored.derived(described, "columns", partial(_columns, dtype, centre))
            return _product(node, x, weights, centre - zeros)
    return matmul(node, x, dequantize(node, 1))


def _unpacked(node: OnnxNode, stored: Value, bits: int) -> Value:
    """`_fields`, on the device."""
    if bits == 8:
        return stored
    shifts = Value.constant(np.arange(0, 8, bits, dtype=UINT8))
    shifted = node.compute("shift_right", node.reshape(stored, (*stored.shape, 1)), shifts)
    fields = node.compute("bitwise_and", shifted, 2**bits - 1)
    return node.reshape(fields, (*stored.shape[:-1], stored.shape[-1] * shifts.size))


def _gather_block_quantized(node: OnnxNode) -> Value:
    """Only the rows that are asked for are unpacked. An index that is out of range gives zeros."""
    stored, scales, zeros = node.input(0), node.input(2), node.optional(3)
    bits = node.choice("bits", (2, 4, 8), 4) if stored.dtype == UINT8 else 8
    shape = (*stored.shape[:-1], stored.shape[-1] * 8 // bits)
    taken, blocked = node.axes((node.option("gather_axis", 0), node.option("quantize_axis", 1)), len(shape))
    size = node.option("block_size", 128) or shape[blocked]
    blocks = (*shape[:blocked], ceil_div(shape[blocked], size), *shape[blocked + 1 :])
    if size < 1 or any(length not in (1, whole) for length, whole in zip(scales.shape, blocks, strict=True)):
        raise ShapeError(f"the scales {scales.type} do not suit {stored.type} in blocks of {size}")
    if bits < 8 and taken == len(shape) - 1:
        raise ShapeError("gather_axis must not be the axis that is packed")
    wanted = node.cast(from_start(node, node.input(1), [shape[taken]]), INT64)
    indices = node.clip(wanted, 0, shape[taken] - 1)

    def for_each_element(by_block: Value) -> Value:
        by_block = node.broadcast(by_block, blocks)
        if taken == blocked:
            return node.apply(Gather(taken), by_block, node.compute("div", indices, size))
        axis = blocked + (len(indices.shape) - 1 if blocked > taken else 0)
        own_blocks = Value.constant(np.arange(int(shape[blocked]), dtype=INT32) // size)
        return node.apply(Gather(axis), node.apply(Gather(taken), by_block, indices), own_blocks)

    steps = node.cast(_unpacked(node, node.apply(Gather(taken), stored, indices), bits), FLOAT32)
    if zeros:
        by_block = node.part(_unpacked(node, zeros, bits), len(shape) - 1, 0, blocks[-1])
        steps = node.compute("sub", steps, node.cast(for_each_element(by_block), FLOAT32))
    elif stored.dtype == UINT8:
        steps = node.compute("sub", steps, 2 ** (bits - 1))
    is_within = node.compute("is_equal", wanted, indices)
    is_within = node.reshape(is_within, (*indices.shape, *(1 for _ in shape[taken + 1 :])))
    return node.choose(is_within, node.compute("mul", steps, for_each_element(scales)), 0)


READERS: dict[str, Reader] = {
    "com.microsoft.GatherBlockQuantized": _gather_block_quantized,
    "MatMul by dequantized": _matmul_by_dequantized,
    "com.microsoft.MatMulNBits": _matmul_n_bits,
}
