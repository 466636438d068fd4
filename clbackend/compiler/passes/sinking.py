"""Moving a transpose below an operator that works as well on its source, until it meets its inverse."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from clbackend.ir.sizes import known_equal, typical
from clbackend.ir.values import Value
from clbackend.ops.elementwise.cast import Cast
from clbackend.ops.elementwise.pointwise import Pointwise
from clbackend.ops.movement.join import Concatenation
from clbackend.ops.movement.pad import MirrorPad, Pad
from clbackend.ops.movement.reshape import Reshape
from clbackend.ops.movement.slice import Reverse, Slice
from clbackend.ops.movement.split import SplitV
from clbackend.ops.movement.transpose import Transpose
from clbackend.ops.operator import Node, Operator
from clbackend.ops.reductions.plain import PlainReduction

Order = tuple[int, ...]  # Axis i of a transposed tensor is axis `order[i]` of its source.
T = TypeVar("T")

_SINKING = (Pointwise, Cast, Concatenation, SplitV, Slice, Reverse, Pad, MirrorPad, PlainReduction)


def sink_transposes(node: Node, sources: Mapping[Value, Node]) -> list[Node] | None:
    """Only if most of what the node reads was transposed alike, since the rest must then be too."""
    values = [it for it in node.inputs if it is not None]
    if not isinstance(node.operator, _SINKING) or any(it.quant or it.type.layout for it in values):
        return None
    rank, nodes = len(node.outputs[0].shape), list[Node]()
    sizes = {it: typical(it.size) for it in values if not it.is_constant}
    orders = {it: _order_of(it, sources) for it in sizes if len(it.shape) == rank}
    order = max(filter(None, orders.values()), key=[*orders.values()].count, default=None)
    if order is None or 2 * sum(sizes[it] for it in orders if orders[it] == order) <= sum(sizes.values()):
        return None
    back = tuple(map(order.index, range(rank)))

    def before(value: Value) -> Value:
        if orders.get(value) == order:
            return _source(sources[value])
        if known_equal(value.size, 1) and not isinstance(node.operator, Concatenation):
            return value
        aligned = (1,) * (rank - len(value.shape)) + value.shape
        if value.is_constant:
            described = replace(value.type, shape=_picked(aligned, back))
            return value.derived(described, back, lambda it: [it.reshape(aligned).transpose(back).copy()])
        for operator in (Reshape(aligned), Transpose(back)):
            nodes.append(Node.apply(operator, [value], node.label))
            (value,) = nodes[-1].outputs
        return value

    inputs = tuple(it and before(it) for it in node.inputs)
    results = tuple(Value(replace(it.type, shape=_picked(it.shape, back))) for it in node.outputs)
    result = results if isinstance(node.result, tuple) else results[0]
    nodes.append(Node(_on_source(node.operator, order, back), inputs, result, node.label))
    return nodes + [
        Node(Transpose(order), (x,), y, node.label) for x, y in zip(results, node.outputs, strict=True)
    ]


def _order_of(value: Value, sources: Mapping[Value, Node]) -> Order | None:
    node, rank = sources.get(value), len(value.shape)
    if node is None or not isinstance(node.operator, Transpose):
        return None
    return None if (order := node.operator.axes(rank)) == tuple(range(rank)) else order


def _source(transpose: Node) -> Value:
    assert transpose.inputs[0] is not None
    return transpose.inputs[0]


def _picked(per_axis: Sequence[T], order: Order) -> tuple[T, ...]:
    return tuple(per_axis[it] for it in order)


def _on_source(operator: Operator, order: Order, back: Order) -> Operator:
    match operator:
        case Concatenation() | SplitV():
            return replace(operator, axis=order[operator.axis])
        case Slice():
            return Slice(_picked(operator.begin, back), _picked(operator.size, back))
        case Pad() | MirrorPad():
            return replace(operator, paddings=_picked(operator.paddings, back))
        case Reverse() | PlainReduction() if operator.axes is not None:
            return replace(operator, axes=tuple(order[it] for it in operator.axes))
    return operator
