"""The small tensors whose contents the host can know: they follow from shapes and from integer inputs."""

from __future__ import annotations

from clbackend import limits
from clbackend.compiler.shape_arithmetic import (
    Elements,
    as_array,
    fixed_results,
    free_results,
    keeps_sizes_free,
)
from clbackend.ir.constants import Constant
from clbackend.ir.sizes import example_of, is_free
from clbackend.ir.values import Value
from clbackend.ops.operator import Node


class InputsNeeded(Exception):
    """A shape follows from the contents of the function's inputs at `positions`: infer again, with those."""

    def __init__(self, positions: frozenset[int]) -> None:
        self.positions = positions


class KnownContents:
    """Knowing a tensor does not make it a constant. Its node stays, and the device runs it for any reader."""

    def __init__(self) -> None:
        self._elements: dict[Value, Elements] = {}
        self._origins: dict[Value, frozenset[int]] = {}  # The positions of the inputs that each follows from.
        self._given: set[int] = set()
        self._inputs: dict[Value, int] = {}
        self._nodes: dict[Value, tuple[int, Node]] = {}  # With its place in their order.

    def add_input(self, position: int, value: Value, elements: Elements | None) -> None:
        if elements is not None:
            self._elements[value] = elements
            self._given.add(position)
        if example_of(value.size) <= limits.MAX_SHAPE_ELEMENTS:
            self._inputs[value] = position
        if elements is not None or (value.dtype.kind == "i" and value.quant is None and _is_small(value)):
            self._origins[value] = frozenset([position])

    def add_node(self, node: Node, has_free_options: bool) -> None:
        """Outputs that follow from static lengths alone become constants, though other lengths are free."""
        unknown = [it for it in node.inputs if it is not None and not it.is_constant]
        if not all(it in self._origins for it in unknown) or not all(map(_is_small, node.outputs)):
            return
        origins = frozenset[int]().union(*(self._origins[it] for it in unknown))
        for value in node.outputs:
            self._origins[value], self._nodes[value] = origins, (len(self._nodes), node)
        is_ready = all(it in self._elements for it in unknown) and all(
            map(_is_small, filter(None, node.inputs))
        )
        if origins or has_free_options or not is_ready:
            return
        for value, elements in zip(
            node.outputs, free_results(node, self._inputs_of(node)) or (), strict=False
        ):
            self._elements[value] = elements
            if not any(map(is_free, elements)):
                value.contents = Constant.of(as_array(elements, value))

    def elements(self, value: Value) -> Elements | None:
        """None where only the device would know them."""
        if value not in self._origins:
            if value in self._inputs:
                raise InputsNeeded(frozenset([self._inputs[value]]))
            return None
        missing, pending = {}, [value]
        while pending:
            if not (
                (it := pending.pop()).is_constant
                or it in self._elements
                or it in self._inputs
                or self._nodes[it][0] in missing
            ):
                place, node = self._nodes[it]
                missing[place] = node
                pending += filter(None, node.inputs)
        if self._origins[value] and not all(map(keeps_sizes_free, missing.values())):
            return None  # The device computes it, and the host reads only that.
        if not self._origins[value] <= self._given:
            raise InputsNeeded(self._origins[value])
        for _, node in sorted(missing.items()):
            inputs = self._inputs_of(node)
            if (results := free_results(node, inputs) or fixed_results(node, inputs)) is None:
                return None
            self._elements.update(zip(node.outputs, results, strict=True))
        return self._elements[value]

    def evaluated(self) -> set[Node]:
        return {node for value, (_, node) in self._nodes.items() if value in self._elements}

    def _inputs_of(self, node: Node) -> list[Elements]:
        present = filter(None, node.inputs)
        return [it.data.ravel().tolist() if it.is_constant else self._elements[it] for it in present]


def _is_small(value: Value) -> bool:
    return not is_free(value.size) and value.size <= limits.MAX_SHAPE_ELEMENTS
