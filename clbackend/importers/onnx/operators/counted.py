"""Readers of the operators whose result is as long as their data says."""

from __future__ import annotations

from collections.abc import Sequence

from clbackend import limits
from clbackend.errors import ShapeError, UnsupportedError
from clbackend.importers.onnx.node import Counted, OnnxNode, Reader
from clbackend.importers.onnx.operators.doubles import double_range
from clbackend.ir.sizes import larger, smaller
from clbackend.ir.values import BOOL, FLOAT32, FLOAT64, INT32, INT64, Value, ceil_div
from clbackend.ops.builder import as_value
from clbackend.ops.counted.range import Range, RangeLength
from clbackend.ops.counted.ranks import Coordinates, RankDistinct, Ranked, RankNonzero
from clbackend.ops.elementwise.cast import Cast
from clbackend.ops.movement.gather import Gather
from clbackend.ops.movement.join import Pack
from clbackend.ops.movement.scatter import ScatterInto
from clbackend.ops.nn.suppression import NonMaxSuppression
from clbackend.ops.nn.top_k import TopKV2

_MOST_SUPPRESSIONS = 2048  # Each image and class is a launch.


def _rank_nonzero(node: OnnxNode, x: Value) -> Sequence[Value]:
    return node.apply_many(RankNonzero(), node.cast(x, BOOL))


def _coordinates(node: OnnxNode, x: Value) -> Value:
    """The first two inputs are what `_rank_nonzero` gave."""
    return node.apply(Coordinates(node.number(1)), x, node.input(0))


def _nonzero(node: OnnxNode) -> Value:
    x = node.input(2)
    return node.moved(_coordinates(node, x if x.shape else node.reshape(x, (1,))), 0, 1)


def _compress(node: OnnxNode) -> Value:
    x, indices = node.input(2), node.reshape(_coordinates(node, node.input(3)), (node.number(1),))
    x = node.reshape(x, (x.size,)) if node.option("axis") is None else x
    return node.apply(Gather(node.axis(x)), x, indices)


def _is_whole(x: Value) -> bool:
    return x.is_constant and float(x.data).is_integer() and abs(float(x.data)) < 2**24


def _float_range_length(node: OnnxNode) -> Value:
    if node.input(0).dtype.kind == "i" or node.input(0).dtype == FLOAT64:
        return as_value(0, INT32)  # That is shape arithmetic, which needs no count from the device.
    start, limit, delta = (node.reshape(node.widened(it), ()) for it in range(3))
    whole = node.origin(node.input(1), Cast)
    if (
        whole
        and whole.dtype.kind == "i"
        and _is_whole(start)
        and _is_whole(delta)
        and (step := int(delta.data)) > 0
    ):
        span = node.compute("add", node.cast(node.reshape(whole, ()), INT64), step - 1 - int(start.data))
        return node.compute(
            "maximum", node.compute("div", span, step), 0
        )  # So is this, and a length stays free.
    direction = node.compute("sign", delta)
    is_empty = node.compute("is_less", node.compute("mul", node.compute("sub", limit, start), direction), 0)
    return node.apply(RangeLength(is_precise=True), start, node.choose(is_empty, start, limit), delta)


def _range(node: OnnxNode) -> Value:
    if node.input(1).dtype == FLOAT64:
        return double_range(node, node.inputs[1:])
    start, delta = (node.reshape(node.widened(it), ()) for it in (1, 3))
    if start.dtype == FLOAT32:
        return node.apply(Range(node.number(0)), start, delta)
    span, step = node.number(2) - node.number(1), int(node.number(3))
    if not step:
        raise ShapeError("delta must not be 0")
    count = larger(ceil_div(span, step) if step > 0 else ceil_div(-span, -step), 0)
    return node.apply(Range(count), node.cast(start, INT64), node.cast(delta, INT64))


def _suppress(node: OnnxNode) -> list[Value]:
    """Gives the ranks and the count of the entries that are real, and all entries: [image, class, box]."""
    boxes, scores = node.widened(0), node.widened(1)
    (images, classes, count), (most,) = scores.shape, node.numbers(2) or [0]
    limits.check_limit("it", images * classes, "classes in all images together", _MOST_SUPPRESSIONS)
    if node.option("center_point_box"):
        centers, radii = node.part(boxes, 2, 0, 2), node.scaled(node.part(boxes, 2, 2, 2), 0.5)
        boxes = node.join([node.compute(it, centers, radii) for it in ("sub", "add")], 2)
    # Ours suppresses from the threshold on, and ONNX's above it.
    overlap = node.scaled(node.optional(3) or as_value(0, FLOAT32), 1 + 2**-23, 2**-126)
    least, most = node.optional(4) or as_value(float("-inf"), FLOAT32), larger(smaller(most, count), 0)
    rows, results = node.reshape(scores, (images * classes, count)), []
    for at in range(images * classes):
        own_boxes = node.reshape(node.part(boxes, 0, at // classes, 1), (count, 4))
        own_scores = node.reshape(node.part(rows, 0, at, 1), (count,))
        results.append(
            node.apply_many(
                NonMaxSuppression(most, prefers_first=True), own_boxes, own_scores, overlap, least
            )
        )
    shape = images, classes, most
    chosen, counts = (node.apply(Pack(), *it) for it in zip(*results, strict=True))
    is_real = node.compute("is_less", node.positions(shape, 2), node.reshape(counts, (images, classes, 1)))
    entries = node.apply(
        Pack(-1),
        *(node.broadcast(node.positions(shape, it), shape) for it in (0, 1)),
        node.reshape(chosen, shape),
    )
    return [*_rank_nonzero(node, is_real), node.reshape(entries, (is_real.size, 3))]


def _survivors(node: OnnxNode) -> Value:
    places = node.reshape(_coordinates(node, node.input(0)), (node.number(1),))
    return node.apply(Gather(), node.input(2), places)


def _rank_distinct(node: OnnxNode) -> Sequence[Value]:
    x = node.widened(0)
    if node.option("axis") is not None and len(x.shape) != 1:
        raise UnsupportedError("distinct rows along an axis are not supported")
    return node.apply_many(RankDistinct(), node.reshape(x, (x.size,)))


def _unique(node: OnnxNode) -> list[Value]:
    inverse, ranks, count, x = node.input(0), node.input(1), node.number(2), node.widened(3)
    values = node.apply(Ranked(count), node.reshape(x, (x.size,)), ranks)
    firsts = node.apply(Ranked(count), node.positions((x.size,), 0), ranks)
    zeros, ones = node.broadcast(as_value(0, INT32), (count,)), node.broadcast(as_value(1, INT32), (x.size,))
    counts = node.apply(ScatterInto("sum"), zeros, node.along(inverse, 0, 2), ones)
    if not node.option("sorted"):
        return [values, firsts, inverse, counts]
    keys = (
        node.compute("neg", values)
        if x.dtype == FLOAT32
        else node.compute("bitwise_xor", node.cast(values, INT64), -1)
    )
    order = node.apply_many(TopKV2(count), keys)[1]
    places = node.apply(ScatterInto("replace"), zeros, node.along(order, 0, 2), node.positions((count,), 0))
    values, firsts, counts = (node.apply(Gather(), it, order) for it in (values, firsts, counts))
    return [values, firsts, node.apply(Gather(), places, inverse), counts]


READERS: dict[str, Reader | Counted] = {
    "Compress": Counted(lambda node: _rank_nonzero(node, node.input(1)), (INT32, INT32), _compress),
    "NonMaxSuppression": Counted(_suppress, (INT32, INT32, INT32), _survivors),
    "NonZero": Counted(lambda node: _rank_nonzero(node, node.input(0)), (INT32, INT32), _nonzero),
    "Range": Counted(_float_range_length, (INT32,), _range),
    "Unique": Counted(_rank_distinct, (INT32, INT32, INT32), _unique),
}
