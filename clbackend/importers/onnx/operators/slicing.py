"""Readers of the operators that cut and pad."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from clbackend.errors import ShapeError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.ir.sizes import Length, is_free, larger, smaller
from clbackend.ir.values import INT32, Value, ceil_div
from clbackend.ops.builder import as_value
from clbackend.ops.helpers.size_tables import padding_sources
from clbackend.ops.movement.gather import Gather
from clbackend.ops.movement.pad import MirrorPad, Pad
from clbackend.ops.movement.reverse_sequence import ReverseSequence
from clbackend.ops.movement.slice import Slice, StridedSlice
from clbackend.ops.movement.split import SplitV

_BEYOND_ANY_LENGTH = 2**31 - 1
_OPEN_ENDS = (2**31 - 1, 2**63 - 1)  # To ONNX Runtime, these mean "as far as it goes" backward too.


def _clamped(position: int, length: Length, low: int, high: Length) -> Length:
    if type(position) is int and abs(position) >= _BEYOND_ANY_LENGTH:
        return high if position > 0 else low
    return larger(smaller(position + length if position < 0 else position, high), low)


def _slice(node: OnnxNode) -> Value:
    x, starts, ends = node.input(0), node.required(1, "starts"), node.required(2, "ends")
    axes = node.axes(node.numbers(3, "axes") or range(len(starts)), len(x.shape))
    begin: list[Length] = [0] * len(x.shape)
    size, strides = list(x.shape), [1] * len(x.shape)
    for axis, start, end, step in zip(axes, starts, ends, node.numbers(4) or [1] * len(axes), strict=True):
        length, strides[axis] = x.shape[axis], max(min(int(step), _BEYOND_ANY_LENGTH), -_BEYOND_ANY_LENGTH)
        if step > 0:
            first, stop = _clamped(start, length, 0, length), _clamped(end, length, 0, length)
        else:
            end = -_BEYOND_ANY_LENGTH if end in _OPEN_ENDS else end
            first, stop = (_clamped(it, length, low, length - 1) + 1 for it, low in ((end, -1), (start, 0)))
        begin[axis], size[axis] = smaller(first, length), larger(smaller(stop, length) - first, 0)
    x, everything = node.apply(Slice(tuple(begin), tuple(size)), x), 2 ** len(x.shape) - 1
    if set(strides) <= {1}:
        return x
    return node.apply(
        StridedSlice((0,) * len(size), (0,) * len(size), tuple(strides), everything, everything), x
    )


def _split(node: OnnxNode) -> Sequence[Value]:
    x = node.input(0)
    axis, count = node.axis(x), node.option("num_outputs") or node.operator.positions[-1] + 1
    if not (sizes := node.numbers(1, "split")):
        if count > node.operator.positions[-1] + 1 + x.shape[axis]:
            raise ShapeError(f"axis {axis} of shape {x.shape} does not have {count} parts")
        each = ceil_div(x.shape[axis], count)
        sizes = [*[each] * (count - 1), x.shape[axis] - each * (count - 1)]
    return node.apply_many(SplitV(axis, tuple(sizes)), x)


def padded(
    node: OnnxNode, x: Value, edges: Sequence[tuple[Length, Length]], value: Value | None = None
) -> Value:
    """With a constant. A negative edge crops."""
    gained = tuple((max(before, 0), max(after, 0)) for before, after in edges)
    return _cropped(node, node.apply(Pad(gained), x, value) if any(map(any, gained)) else x, edges)[0]


def _cropped(
    node: OnnxNode, x: Value, edges: Sequence[tuple[Length, Length]]
) -> tuple[Value, list[tuple[Length, Length]]]:
    for axis, (before, after) in enumerate(edges):
        if before < 0 or after < 0:
            x = node.part(x, axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
    return x, [(max(before, 0), max(after, 0)) for before, after in edges]


def _pad(node: OnnxNode) -> Value:
    x, pads = node.input(0), node.required(1, "pads")
    axes = node.axes(node.numbers(3) or range(len(x.shape)), len(x.shape))
    edges: list[tuple[Length, Length]] = [(0, 0)] * len(x.shape)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        edges[axis] = before, after
    if (mode := node.choice("mode", ("constant", "edge", "reflect", "wrap"))) == "constant":
        x, value = node.alike(x, node.optional(2) or as_value(node.option("value", 0), x.dtype))
        is_zero = not value.size or (value.is_constant and not any(value.data.tobytes()))
        if any(is_free(it) for pair in edges for it in pair):  # They may be negative in some calls.
            return node.apply(Pad(tuple(edges), may_crop=True), x, None if is_zero else value)
        return padded(node, x, edges, None if is_zero else value)
    x, edges = _cropped(node, x, edges)
    if mode == "reflect" and all(max(it) < length for it, length in zip(edges, x.shape, strict=True)):
        return node.apply(MirrorPad(tuple(edges)), x)
    for axis, pair in enumerate(edges):
        if any(pair):
            sources = node.table(
                (x.shape[axis] + sum(pair),), INT32, partial(padding_sources, mode), x.shape[axis], *pair
            )
            x = node.apply(Gather(axis), x, sources)
    return x


READERS: dict[str, Reader] = {
    "DynamicSlice": _slice,
    "Pad": _pad,
    "ReverseSequence": lambda node: node.apply(
        ReverseSequence(node.option("time_axis"), node.option("batch_axis")), node.input(0), node.input(1)
    ),
    "Slice": _slice,
    "Split": _split,
}
