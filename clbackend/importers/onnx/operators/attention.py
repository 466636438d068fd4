"""The reader of the standard's Attention, in a form that the attention pass fuses, unlike its function."""

from __future__ import annotations

import math
from collections.abc import Iterator

from clbackend.errors import ShapeError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.slicing import padded
from clbackend.ir.sizes import Length
from clbackend.ir.values import BOOL, FLOAT32, INT32, Value
from clbackend.ops.builder import as_value
from clbackend.ops.nn.array_product import matmul
from clbackend.ops.reductions.softmax import Softmax


def by_head(node: OnnxNode, x: Value, heads: int) -> Value:
    """[batch, heads, length, depth], from [batch, length, heads * depth]."""
    batch, length, width = x.shape
    return node.moved(node.reshape(x, (batch, length, heads, width // heads)), 2, 1)


def heads_joined(node: OnnxNode, x: Value) -> Value:
    batch, heads, length, depth = x.shape
    return node.reshape(node.moved(x, 1, 2), (batch, length, heads * depth))


def scores_of(node: OnnxNode, queries: Value, keys: Value) -> Value:
    scale = node.option("scale") or 1 / math.sqrt(queries.shape[3])
    return node.scaled(matmul(node, queries, keys, adj_y=True), scale)


def _for_each_head(node: OnnxNode, x: Value, heads: Length) -> Value:
    batch, groups, *rest = x.shape
    if heads % groups:
        raise ShapeError(f"the {heads} heads of the queries are no multiple of those of {x.type}")
    if heads == groups:
        return x
    shared = node.broadcast(
        node.reshape(x, (batch, groups, 1, *rest)), (batch, groups, heads // groups, *rest)
    )
    return node.reshape(shared, (batch, heads, *rest))


def _conditions(node: OnnxNode, queries: Length, keys: Length) -> Iterator[Value]:
    """On their positions, all of which must hold for a query to see a key."""
    left, right = (node.option(f"{side}_window_size", -1) for side in ("left", "right"))
    right, past, counts = 0 if node.option("is_causal") else right, node.optional(4), node.optional(6)
    if max(left, right) < 0 and not counts:
        return
    places, first = node.positions((keys,), 0), node.length(past.shape[2] if past else 0, INT32)
    if counts:
        counts = node.along(node.cast(counts, INT32), 0, 4)
        first = first if past else node.compute("sub", counts, node.length(queries, INT32))
        yield node.compute("is_less", places, counts)
    ahead = node.compute("sub", places, node.compute("add", node.positions((queries, keys), 0), first))
    if right >= 0:
        yield node.compute("is_at_most", ahead, min(right, 2**31 - 1))
    if left >= 0:
        yield node.compute("is_at_most", -min(left, 2**31 - 1), ahead)


def _bias(node: OnnxNode, queries: Length, keys: Length) -> Value | None:
    if bias := node.optional(3):
        bias = node.choose(bias, 0, -math.inf) if bias.dtype == BOOL else node.cast(bias, FLOAT32)
        if bias.shape[-1] != keys:
            edges = [*[(0, 0)] * (len(bias.shape) - 1), (0, keys - bias.shape[-1])]
            bias = padded(node, bias, edges, as_value(-math.inf, FLOAT32))
    for condition in _conditions(node, queries, keys):
        bias = node.choose(condition, bias or 0, -math.inf)
    return bias


def _attention(node: OnnxNode) -> list[Value]:
    queries, keys, values = (node.widened(at) for at in range(3))
    if is_flat := len(queries.shape) == 3:
        queries = by_head(node, queries, node.option("q_num_heads"))
        keys, values = (by_head(node, it, node.option("kv_num_heads")) for it in (keys, values))
    if node.optional(4) or node.optional(5):
        keys, values = node.join([node.widened(4), keys], 2), node.join([node.widened(5), values], 2)
    _, heads, length, _ = queries.shape
    capped = scores = scores_of(node, queries, _for_each_head(node, keys, heads))
    if (cap := node.option("softcap")) > 0:
        capped = node.scaled(node.compute("tanh", node.compute("div", scores, cap)), cap)
    biased = node.scaled(capped, None, bias := _bias(node, length, keys.shape[2]))
    shares = node.apply(Softmax(), biased)
    if bias:  # A query that sees no key gives zeros.
        shares = node.choose(node.compute("is_unequal", shares, shares), 0, shares)
    y = matmul(node, shares, _for_each_head(node, values, heads))
    stage = (scores, capped, biased, shares)[node.choice("qk_matmul_output_mode", range(4))]
    return [heads_joined(node, y) if is_flat else y, keys, values, stage]


READERS: dict[str, Reader] = {"Attention": _attention}
