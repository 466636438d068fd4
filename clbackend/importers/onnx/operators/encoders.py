"""Readers of the embeddings and the attention that ONNX Runtime's optimizer of transformers writes."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from clbackend import limits
from clbackend.errors import ShapeError, UnsupportedError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.attention import by_head, heads_joined, scores_of
from clbackend.importers.onnx.operators.contributed import real
from clbackend.importers.onnx.operators.dynamic import Quantized, scaled_product
from clbackend.importers.onnx.operators.norms import standardized
from clbackend.ir.sizes import Length
from clbackend.ir.values import FLOAT32, INT32, Value
from clbackend.ops.builder import as_value
from clbackend.ops.movement.gather import Gather
from clbackend.ops.movement.join import Pack
from clbackend.ops.nn.array_product import matmul
from clbackend.ops.reductions.softmax import Softmax

_MOST_DISTANCES = 2**20
_LOWEST = float(np.finfo(FLOAT32).min)


def _embedded(node: OnnxNode, as_real: Callable[[int, Value], Value], places: Value | None) -> list[Value]:
    """`as_real` takes an input's position, and elements of it."""
    ids, kinds, mask = node.input(0), node.optional(1), node.optional(7)
    batch, length = ids.shape
    rows = [
        node.apply(Gather(), node.input(2), ids),
        node.apply(Gather(), node.input(3), places) if places else node.part(node.input(3), 0, 0, length),
    ]
    total = node.compute("add", as_real(2, rows[0]), as_real(3, rows[1]))
    if kinds:
        total = node.compute("add", total, as_real(4, node.apply(Gather(), node.input(4), kinds)))
    y = node.scaled(standardized(node, total, [2])[0], as_real(5, node.input(5)), as_real(6, node.input(6)))
    if mask is None:
        return [y, node.broadcast(as_value(0, INT32), (batch,)), total]
    counts = node.reduce("sum", node.cast(node.compute("is_equal", mask, 1), INT32), [1])
    return [y, node.reshape(counts, (batch,)), total]


def _quantized_embedded(node: OnnxNode) -> list[Value]:
    return _embedded(
        node, lambda at, integers: real(node, integers, node.input(at + 6), node.input(at + 11)), None
    )[:2]


def _heads(node: OnnxNode, x: Value) -> Value:
    return by_head(node, x, node.required_option("num_heads"))


def _is_seen(node: OnnxNode, mask: Value, batch: Length, keys: Length) -> Value:
    """A mask has a flag for each key, or for each query and key. Or it has ends, and perhaps starts."""
    if len(mask.shape) in (2, 3):
        queries = mask.shape[1] if len(mask.shape) == 3 else 1
        return node.compute("is_less", 0, node.reshape(mask, (mask.shape[0], 1, queries, mask.shape[-1])))
    if len(mask.shape) != 1:
        raise UnsupportedError(f"a mask of {len(mask.shape)} axes is not supported")
    places = node.positions((keys,), 0)
    is_seen = node.compute("is_less", places, node.along(node.part(mask, 0, 0, batch), 0, 4))
    if mask.size != 2 * batch:
        return is_seen
    starts = node.along(node.part(mask, 0, batch, batch), 0, 4)
    return node.compute("both", is_seen, node.compute("is_at_most", starts, places))


def _is_later(node: OnnxNode, queries: Length, past: Length, keys: Length) -> Value:
    """Of each query and key. As in ONNX Runtime, the last query sees every key, however many."""
    rows, end = node.positions((queries, keys), 0), node.length(keys, INT32)
    is_last = node.compute("is_equal", rows, node.length(queries - 1, INT32))
    reach = node.choose(is_last, end, node.compute("add", rows, node.length(past, INT32)))
    return node.compute("is_less", reach, node.positions((keys,), 0))


def _attended(
    node: OnnxNode, operands: list[Value], past: list[Value], mask: Value | None, bias: Value | None
) -> list[Value]:
    """From the heads of queries, keys and values. Gives the result, all keys and values, and the scores."""
    queries, keys, values = operands
    (batch, _, length, _), new = queries.shape, keys.shape[2]
    if past:
        keys, values = node.join([past[0], keys], 2), node.join([past[1], values], 2)
    total, penalty = keys.shape[2], None
    if mask:
        penalty = node.choose(_is_seen(node, mask, batch, total), 0, node.option("mask_filter_value", -1e4))
    if node.option("unidirectional"):
        penalty = node.choose(_is_later(node, length, total - new, total), _LOWEST, penalty or 0)
    scores = node.scaled(node.scaled(scores_of(node, queries, keys), None, bias), None, penalty)
    return [heads_joined(node, matmul(node, node.apply(Softmax(), scores), values)), keys, values, scores]


def _self_attention(
    node: OnnxNode, projected: Value, mask: Value | None, past: Value | None, bias: Value | None = None
) -> list[Value]:
    for name in ("do_rotary", "past_present_share_buffer"):
        if node.option(name):
            raise UnsupportedError(f"{name} is not supported")
    widths = node.option("qkv_hidden_sizes") or (projected.shape[2] // 3,) * 3
    if len(widths) != 3 or sum(widths) != projected.shape[2]:
        raise ShapeError(f"{projected.shape[2]} columns do not make queries, keys and values of {widths}")
    operands = [_heads(node, node.part(projected, 2, sum(widths[:at]), widths[at])) for at in range(3)]
    caches = [node.reshape(node.part(past, 0, at, 1), past.shape[1:]) for at in range(2)] if past else []
    y, keys, values, _ = _attended(node, operands, caches, mask, bias)
    return [y, node.apply(Pack(), keys, values)] if node.wants(1) else [y]


def _attention(node: OnnxNode) -> list[Value]:
    projected = node.scaled(matmul(node, node.widened(0), node.widened(1)), None, node.optional(2))
    return _self_attention(node, projected, node.optional(3), node.widened_optional(4), node.optional(5))


def _quantized_attention(node: OnnxNode) -> list[Value]:
    x, weights = (Quantized(node.input(at), node.input(at + 3), node.optional(at + 6)) for at in range(2))
    projected = node.scaled(scaled_product(node, x, weights), None, node.input(2))
    return _self_attention(node, projected, node.optional(5), node.widened_optional(8))


def _unpacked(node: OnnxNode, x: Value) -> list[Value]:
    """The one tensor [batch, length, width], or the several in [batch, length, heads, count, depth]."""
    if len(x.shape) != 5:
        return [x]
    batch, length, heads, count, depth = x.shape
    return [node.reshape(node.part(x, 3, at, 1), (batch, length, heads * depth)) for at in range(count)]


def _multi_head_attention(node: OnnxNode) -> list[Value]:
    if node.optional(8) or node.optional(9):
        raise UnsupportedError("past_sequence_length and cache_indirection are not supported")
    given = [it for at in range(3) if node.optional(at) for it in _unpacked(node, node.widened(at))]
    operands, bias = [], node.optional(3)
    start: Length = 0
    for x in given:
        if len(x.shape) == 3:  # Otherwise it has its heads, and its bias too.
            x = node.scaled(x, None, bias and node.part(bias, 0, start, x.shape[2]))
            x, start = _heads(node, x), start + x.shape[2]
        operands.append(x)
    past = [node.widened(6), node.widened(7)] if node.optional(6) else []
    return _attended(node, operands, past, node.optional(4), node.optional(5))


def _relative_position_bias(node: OnnxNode) -> Value:
    """T5's. Near distances have a bucket each, and far ones share buckets that widen in proportion."""
    table, queries, keys = node.widened(0), node.number(1), node.number(2)
    (buckets, heads), farthest = table.shape, node.option("max_distance")
    limits.check_limit("it", farthest, "distances", _MOST_DISTANCES)
    ahead = np.arange(-farthest, farthest + 1)
    if node.option("is_bidirectional"):
        count = buckets // 2
        distances, firsts = np.abs(ahead), np.where(ahead > 0, count, 0)
    else:
        count, distances, firsts = buckets, np.maximum(-ahead, 0), np.zeros_like(ahead)
    near = count // 2
    widths = np.log(np.maximum(distances, near).astype(FLOAT32) / near) / math.log(farthest / near)
    far = np.minimum(near + (widths * (count - near)).astype(int), count - 1)
    by_distance = Value.constant((firsts + np.where(distances < near, distances, far)).astype(INT32))
    # The optimizer stores the table transposed, under the shape that it had.
    biases = node.apply(Gather(1), node.reshape(table, (heads, buckets)), by_distance)
    gaps = node.compute("sub", *(node.positions((queries, keys), axis) for axis in (1, 0)))
    places = node.scaled(node.clip(gaps, -farthest, farthest), None, farthest)
    return node.reshape(node.apply(Gather(1), biases, places), (1, heads, queries, keys))


_READERS: dict[str, Reader] = {
    "Attention": _attention,
    "EmbedLayerNormalization": lambda node: _embedded(node, lambda _, x: x, node.optional(8)),
    "MultiHeadAttention": _multi_head_attention,
    "QAttention": _quantized_attention,
    "QEmbedLayerNormalization": _quantized_embedded,
    "RelativePositionBias": _relative_position_bias,
}
READERS = {f"com.microsoft.{name}": it for name, it in _READERS.items()}
