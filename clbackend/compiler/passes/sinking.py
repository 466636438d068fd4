"""Moving a transpose below each operator that commutes with it, until it meets its inverse."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from clbackend.ir.sizes import known_equal, typical
from clbackend.ir.state import State
from clbackend.ir.values import Value
from clbackend.ops.helpers.moving import untransposed
from clbackend.ops.movement.reshape import Reshape
from clbackend.ops.movement.stored import is_per_axis
from clbackend.ops.movement.transpose import Transpose
from clbackend.ops.operator import Node, Order


def merge_transposes(node: Node, sources: Mapping[Value, Node]) -> list[Node] | None:
    """Two in a row are one, and cost nothing if they cancel."""
    if not isinstance(node.operator, Transpose) or not (order := _order_of(_source(node), sources)):
        return None
    earlier = sources[_source(node)]
    merged = Transpose(tuple(order[axis] for axis in node.operator.axes(len(order))))
    return [Node(merged, earlier.inputs, node.result, f"{earlier.label}, {node.label}")]


class Sinking:
    """The rule for one graph. It holds back where it would only add a transpose."""

    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Value]) -> None:
        self._needed: set[Value | None] = set(outputs)  # In their own order, whatever sinks.
        self._transposed_later: set[Value | None] = set()  # Perhaps after operators that commute.
        for node in reversed(nodes):
            if isinstance(node.operator, Transpose):
                self._transposed_later.update(node.inputs)
            elif not _commutes(node):
                self._needed.update(node.inputs)
            elif self._transposed_later.intersection(node.outputs):
                self._transposed_later.update(node.inputs)

    def __call__(self, node: Node, sources: Mapping[Value, Node]) -> list[Node] | None:
        may_cancel = not self._transposed_later.isdisjoint(node.outputs)
        if (order := _usual_order(node, sources, may_cancel)) is None or not _commutes(node):
            return None
        transposed = {value for value in node.inputs if value and _order_of(value, sources) == order}
        if transposed <= self._needed and not may_cancel:
            return None
        return _sunk(node, order, sources)


def _commutes(node: Node) -> bool:
    values = [value for value in (*node.inputs, *node.outputs) if value is not None]
    rank = max((len(value.shape) for value in values), default=0)
    is_plain = rank > 0 and not any(is_per_axis(value.type) or value.type.layout for value in values)
    return is_plain and node.operator.before_transpose(tuple(range(rank))) is not None


def _sunk(node: Node, order: Order, sources: Mapping[Value, Node]) -> list[Node]:
    operator = node.operator.before_transpose(order)
    assert operator is not None
    back, nodes = untransposed(range(len(order)), order), list[Node]()

    def before(value: Value) -> Value:
        if _order_of(value, sources) == order:
            return _source(sources[value])
        if known_equal(value.size, 1):
            return value
        aligned = (1,) * (len(order) - len(value.shape)) + value.shape
        if value.is_constant:
            described = replace(value.type, shape=untransposed(aligned, order))
            return value.derived(described, back, lambda data: [data.reshape(aligned).transpose(back).copy()])
        for step in (Reshape(aligned), Transpose(back)):
            nodes.append(Node.apply(step, [value], node.label))
            (value,) = nodes[-1].outputs
        return value

    inputs = tuple(it and before(it) for it in node.inputs)
    results = tuple(Value(replace(it.type, shape=untransposed(it.shape, order))) for it in node.outputs)
    nodes.append(
        Node(operator, inputs, results if isinstance(node.result, tuple) else results[0], node.label)
    )
    return nodes + [
        Node(Transpose(order), (x,), y, node.label) for x, y in zip(results, node.outputs, strict=True)
    ]


def _usual_order(node: Node, sources: Mapping[Value, Node], half_will_do: bool) -> Order | None:
    """That in which most of what the node reads was transposed. The rest must then be transposed too."""
    rank = len(node.outputs[0].shape) if node.outputs else 0
    computed = [value for value in dict.fromkeys(node.inputs) if value and not value.is_constant]
    orders = {value: _order_of(value, sources) for value in computed if len(value.shape) == rank}
    for order in set(filter(None, orders.values())) - {tuple(range(rank))}:
        alike = sum(typical(value.size) for value in orders if orders[value] == order)
        others = sum(typical(value.size) for value in computed) - alike
        if alike > others or (half_will_do and alike == others):
            return order
    return None


def _order_of(value: Value, sources: Mapping[Value, Node]) -> Order | None:
    """If it is a transposed tensor, other than state, which may have changed since."""
    node = sources.get(value)
    if node is None or not isinstance(node.operator, Transpose) or isinstance(_source(node), State):
        return None
    return node.operator.axes(len(value.shape))


def _source(transpose: Node) -> Value:
    assert transpose.inputs[0] is not None
    return transpose.inputs[0]
