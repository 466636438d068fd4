"""Readers of the operators that take a tensor from a sequence.

The option "steps" has each operator that led to it: its name, its options and its number of tensors.
Those tensors are the first inputs, and the reader's own follow.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from clbackend import limits
from clbackend.arguments import axis_index
from clbackend.errors import ShapeError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.ir.sizes import Length, smaller
from clbackend.ir.values import INT64, Value, ceil_div
from clbackend.ops.movement.join import Pack

MAKING = ("SequenceConstruct", "SequenceEmpty", "SplitToSequence")
STEPS = (*MAKING, "SequenceErase", "SequenceInsert")
MOST_ELEMENTS = 4096


class _Pieces:
    """Of a split. Each is cut only when it is asked for, so their number may be free."""

    def __init__(
        self, node: OnnxNode, options: Mapping[str, Any], x: Value, split: Value | None = None
    ) -> None:
        self._node, self._x = node, x
        self._axis = axis_index("SplitToSequence", options.get("axis", 0), len(x.shape))
        self._sizes = list(node.elements(split)) if split else [1]
        self._is_listed, length = bool(split and split.shape), x.shape[self._axis]
        self._keeps_axis = self._is_listed or options.get("keepdims", 1)
        is_whole = sum(self._sizes) == length if self._is_listed else self._sizes[0] > 0
        if not is_whole or any(it < 0 for it in self._sizes):
            raise ShapeError(f"axis {self._axis} of shape {x.shape} cannot be split into {self._sizes}")
        self.count = len(self._sizes) if self._is_listed else ceil_div(length, self._sizes[0])

    def __getitem__(self, position: Length) -> Value:
        x, axis, sizes = self._x, self._axis, self._sizes
        if self._is_listed:
            start, size = sum(sizes[:position]), sizes[position]
        else:
            start = position * sizes[0]
            size = 1 if sizes[0] == 1 else smaller(sizes[0], x.shape[axis] - start)
        piece = self._node.part(x, axis, start, size)
        return (
            piece if self._keeps_axis else self._node.reshape(piece, (*x.shape[:axis], *x.shape[axis + 1 :]))
        )


_Elements = _Pieces | list[Value]


def _count(elements: _Elements) -> Length:
    return elements.count if isinstance(elements, _Pieces) else len(elements)


def _listed(elements: _Elements) -> list[Value]:
    limits.check_limit("a sequence", _count(elements), "elements", MOST_ELEMENTS)
    return [elements[at] for at in range(_count(elements))]


def _position(node: OnnxNode, given: Sequence[Value], default: Length, count: Length, end: Length) -> Length:
    """From the start. It must be less than `end`."""
    (position,) = node.elements(given[0]) if given else (default,)
    if not -count <= position < end:
        raise ShapeError(f"position {position} is out of range for a sequence of {count}")
    return position + count if position < 0 else position


def _retraced(node: OnnxNode) -> _Elements:
    elements: _Elements = []
    inputs = (node.input(at) for at in range(len(node.inputs)))
    for name, options, tensor_count in node.option("steps"):
        given, count = [next(inputs) for _ in range(tensor_count)], _count(elements)
        if name == "SplitToSequence":
            elements = _Pieces(node, options, *given)
        elif name == "SequenceInsert":
            elements = _listed(elements)
            elements.insert(_position(node, given[1:], count, count, count + 1), given[0])
        elif name == "SequenceErase":
            elements = _listed(elements)
            del elements[_position(node, given, -1, count, count)]
        else:
            elements = given
    return elements


def _at(node: OnnxNode) -> Value:
    elements, own = _retraced(node), node.input(sum(count for *_, count in node.option("steps")))
    return elements[_position(node, [own], 0, _count(elements), _count(elements))]


def _concat(node: OnnxNode) -> Value:
    parts = node.alike(*_listed(_retraced(node)))
    if not parts:
        raise ShapeError("the sequence is empty")
    if node.option("new_axis"):
        return node.apply(Pack(node.option("axis")), *parts)
    return node.join(parts, node.axis(parts[0]))


READERS: dict[str, Reader] = {
    "ConcatFromSequence": _concat,
    "SequenceAt": _at,
    "SequenceLength": lambda node: node.length(_count(_retraced(node)), INT64),
}
