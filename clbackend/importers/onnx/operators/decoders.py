"""Readers of the operators that onnxruntime-genai's builder writes for a decoder's attention and norms."""

from __future__ import annotations

import numpy as np

from clbackend.errors import ShapeError, UnsupportedError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.norms import root_mean_scaled
from clbackend.ir.sizes import Length, larger
from clbackend.ir.values import FLOAT32, INT32, INT64, Value
from clbackend.ops.movement.gather import Gather
from clbackend.ops.movement.slice import Reverse
from clbackend.ops.nn.cached_attention import AppendToCache, AttendToCache, TokenPlaces

_QUERY, _KEY, _VALUE, _PAST_KEY, _PAST_VALUE, _LASTS, _TOTAL, _COSINES, _SINES = range(9)
_POSITIONS, _BIAS, _SINKS, _KEY_SCALE, _VALUE_SCALE, _QUERY_NORM, _KEY_NORM, _COUNTS = range(9, 17)


def _rotated(
    node: OnnxNode,
    x: Value,
    positions: Value,
    tables: tuple[Value, Value],
    is_interleaved: bool,
    pairs: Length = 0,
) -> Value:
    """`x` is [batch, tokens, heads, depth], and `positions` are [batch or 1, tokens].

    The tables have the cosines and sines for each position. Of a head, only the first `pairs` turn.
    """
    if tables[0].shape != tables[1].shape or len(tables[0].shape) != 2:
        raise ShapeError(f"the cosines {tables[0].type} and sines {tables[1].type} must be like matrices")
    pairs, depth = pairs or tables[0].shape[1], x.shape[-1]
    if 2 * pairs > depth or pairs > tables[0].shape[1]:
        raise ShapeError(f"the cosines {tables[0].type} do not suit {pairs} pairs of a head of {depth}")
    paired, of_pairs, axis = ((pairs, 2), (pairs, 1), 4) if is_interleaved else ((2, pairs), (1, pairs), 3)
    cosines, sines = (
        node.reshape(
            node.part(node.apply(Gather(0), table, positions), 2, 0, pairs), (*positions.shape, 1, *of_pairs)
        )
        for table in tables
    )
    turning = node.reshape(node.part(x, 3, 0, 2 * pairs), (*x.shape[:3], *paired))
    signs = node.along(Value.constant(np.array([-1, 1], FLOAT32)), axis, 5)
    swapped = node.compute("mul", node.apply(Reverse((axis,)), turning), signs)
    turned = node.compute("add", node.compute("mul", turning, cosines), node.compute("mul", swapped, sines))
    turned = node.reshape(turned, (*x.shape[:3], 2 * pairs))
    return (
        turned
        if 2 * pairs == depth
        else node.join([turned, node.part(x, 3, 2 * pairs, depth - 2 * pairs)], 3)
    )


def _counted_on(node: OnnxNode, first: Value, tokens: Length) -> Value:
    """[1, tokens]: positions from the first element on."""
    start = node.part(node.reshape(node.cast(first, INT64), (1, first.size)), 1, 0, 1)
    return node.compute("add", start, node.positions((tokens,), 0, INT64))


def _rotary_embedding(node: OnnxNode) -> Value:
    x, positions, tables = node.widened(0), node.input(1), (node.input(2), node.input(3))
    node.choice("is_packed_batching", (0,), 0)
    if len(x.shape) == 4:
        by_head = node.transpose(x, (0, 2, 1, 3))
    else:
        batch, tokens, width = x.shape
        depth = width // heads if (heads := node.option("num_heads")) else 2 * tables[0].shape[-1]
        by_head = node.reshape(x, (batch, tokens, width // depth, depth))
    if len(positions.shape) < 2 and positions.size == 1:
        positions = _counted_on(node, positions, by_head.shape[1])
    elif positions.shape != by_head.shape[:2]:
        raise ShapeError(
            f"the positions {positions.type} must be one number, or one for each token of {x.type}"
        )
    pairs = node.option("rotary_embedding_dim", 0) // 2
    y = _rotated(node, by_head, positions, tables, bool(node.option("interleaved")), pairs)
    return node.transpose(y, (0, 2, 1, 3)) if len(x.shape) == 4 else node.reshape(y, x.shape)


def _by_head(node: OnnxNode, position: int, heads: int) -> Value:
    x = node.widened(position)
    if len(x.shape) != 3 or x.shape[2] % heads:
        raise ShapeError(f"input {position}, {x.type}, must be [batch, tokens, {heads} heads of one depth]")
    return node.reshape(x, (*x.shape[:2], heads, x.shape[2] // heads))


def _projections(node: OnnxNode, positions: Value) -> tuple[Value, Value, Value]:
    """Queries, keys and values by head, as they are multiplied."""
    heads, groups = map(node.required_option, ("num_heads", "kv_num_heads"))

    def prepared(x: Value, norm: int, epsilon: str) -> Value:
        if node.optional(norm):
            usual = node.option("qk_norm_epsilon", 1e-6)
            x = node.scaled(root_mean_scaled(node, x, [3], usual, epsilon)[0], node.input(norm))
        if not node.option("do_rotary"):
            return x
        tables = node.input(_COSINES), node.input(_SINES)
        return _rotated(node, x, positions, tables, bool(node.option("rotary_interleaved")))

    if node.optional(_KEY):
        queries, keys, values = (
            _by_head(node, *it) for it in ((_QUERY, heads), (_KEY, groups), (_VALUE, groups))
        )
        if keys.shape != values.shape or keys.shape != (*queries.shape[:2], groups, queries.shape[3]):
            raise ShapeError(f"by head, {keys.type} and {values.type} do not suit the queries {queries.type}")
    else:
        packed = _by_head(node, _QUERY, heads + 2 * groups)
        values = node.part(packed, 2, heads + groups, groups)
        if not node.optional(_QUERY_NORM):  # Then one launch turns both.
            both = prepared(node.part(packed, 2, 0, heads + groups), _QUERY_NORM, "")
            return node.part(both, 2, 0, heads), node.part(both, 2, heads, groups), values
        queries, keys = node.part(packed, 2, 0, heads), node.part(packed, 2, heads, groups)
    return (
        prepared(queries, _QUERY_NORM, "q_norm_epsilon"),
        prepared(keys, _KEY_NORM, "k_norm_epsilon"),
        values,
    )


def _present(node: OnnxNode, position: int, new: Value, starts: Value, total: int) -> Value:
    """The past is a cache with room for the new tokens, or else it grows to the `total`."""
    past, tokens = node.widened_optional(position), new.shape[1]
    held = past.shape[2] if past else 0
    if held + tokens < total and not (past and node.optional(_COUNTS)):
        raise ShapeError(f"the total length, {total}, is more than the past's {held} and {tokens} new tokens")
    return node.apply(AppendToCache(larger(held, total)), new, starts, past)


def _evicted(node: OnnxNode, cache: Value, evictions: Value, capacity: Length) -> Value:
    rows = node.compute("add", node.along(evictions, 0, 2), node.positions((capacity,), 0))
    last = node.length(cache.shape[2] - 1, INT32)
    return node.apply(Gather(2, 1), cache, node.compute("minimum", rows, last))


def _attended(node: OnnxNode, queries: Value, caches: list[Value], ends: Value, length: Length) -> Value:
    batch, tokens, heads, depth = queries.shape
    sinks = node.widened_optional(_SINKS)
    if not sinks and node.option("smooth_softmax") == 1:
        sinks = Value.constant(np.zeros(heads, FLOAT32))
    attend = AttendToCache(
        length,
        node.option("scale") or int(depth) ** -0.5,
        max(node.option("softcap", 0.0), 0.0),
        max(node.option("local_window_size", -1), 0),
    )
    mixed = node.apply(attend, queries, *caches, ends, node.widened_optional(_BIAS), sinks)
    return node.reshape(mixed, (batch, tokens, heads * depth))


def _places(node: OnnxNode, tokens: Length, total: int) -> TokenPlaces:
    is_causal = bool(node.option("causal", 1))
    if not node.option("sliding_window_cache"):
        if total < tokens:
            raise ShapeError(f"the total length, {total}, is less than the {tokens} new tokens")
        return TokenPlaces(tokens, total, is_causal)
    capacity, window = node.input(_PAST_KEY).shape[2], node.option("local_window_size", -1)
    if node.optional(_BIAS):
        raise UnsupportedError("a sliding cache with an attention bias is not supported")
    if not 0 < window <= capacity or node.input(_PAST_VALUE).shape[2] != capacity:
        raise ShapeError(f"a sliding cache of {capacity} rows does not suit local_window_size {window}")
    return TokenPlaces(tokens, total, is_causal, capacity, capacity - window + 1)


def _group_query_attention(node: OnnxNode) -> list[Value]:
    if node.optional(_KEY_SCALE) or node.optional(_VALUE_SCALE):
        raise UnsupportedError("a quantized cache is not supported")
    heads, groups = map(node.required_option, ("num_heads", "kv_num_heads"))
    if min(heads, groups) < 1 or heads % groups:
        raise ShapeError(f"num_heads, {heads}, must be a multiple of kv_num_heads, {groups}")
    tokens, total, counts = node.input(_QUERY).shape[1], node.number(_TOTAL), node.optional(_COUNTS)
    places = _places(node, tokens, total)
    starts, evictions, positions, ends = node.apply_many(places, node.input(_LASTS), counts)
    if given := node.optional(_POSITIONS):
        is_first_prompt = total == tokens and not counts
        positions = _counted_on(node, given, tokens) if is_first_prompt else given
    queries, keys, values = _projections(node, positions)
    added = (_PAST_KEY, keys), (_PAST_VALUE, values)
    if places.period is None:
        caches = [_present(node, past, new, starts, total) for past, new in added]
        return [_attended(node, queries, caches, ends, total), *caches]
    # The new tokens may still need the rows that they evict.
    longer = AppendToCache(places.capacity + tokens)
    caches = [node.apply(longer, new, starts, node.widened(past)) for past, new in added]
    presents = [_evicted(node, cache, evictions, places.capacity) for cache in caches]
    return [_attended(node, queries, caches, ends, longer.capacity), *presents]


def _simplified_norm(node: OnnxNode) -> list[Value]:
    x = node.widened(0)
    axes = range(node.axis(x, -1), len(x.shape))
    unit, inverse = root_mean_scaled(node, x, axes, 1e-5)
    return [node.scaled(unit, node.input(1)), inverse]


def _skip_simplified_norm(node: OnnxNode) -> list[Value]:
    total = node.scaled(node.compute("add", node.input(0), node.input(1)), None, node.optional(3))
    unit, inverse = root_mean_scaled(node, total, [len(total.shape) - 1])
    center = node.broadcast(Value.constant(np.zeros((), FLOAT32)), inverse.shape)
    return [node.scaled(unit, node.input(2)), center, inverse, total]


READERS: dict[str, Reader] = {
    "com.microsoft.GroupQueryAttention": _group_query_attention,
    "com.microsoft.RotaryEmbedding": _rotary_embedding,
    "com.microsoft.SkipSimplifiedLayerNormalization": _skip_simplified_norm,
    "SimplifiedLayerNormalization": _simplified_norm,
}
