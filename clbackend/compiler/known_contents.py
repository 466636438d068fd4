"""The small tensors whose contents the host can know: they follow from shapes and from integer inputs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from clbackend import limits
from clbackend.compiler.shape_arithmetic import fixed_results, free_results, keeps_sizes_free
from clbackend.ir.constants import Constant
from clbackend.ir.free_elements import Elements, as_array
from clbackend.ir.sizes import example_of, is_free, key_of
from clbackend.ir.values import Value
from clbackend.ops.operator import Node


class KnownContents:
    """Knowing a tensor does not make it a constant. Its node stays, and the device runs it for any reader."""

    def __init__(self) -> None:
        self.found: dict[Value, Elements] = {}
        self._origins: dict[Value, frozenset[int]] = {}  # The positions of the inputs that each follows from.
        self._given: set[int] = set()
        self._inputs: dict[Value, int] = {}
        self._nodes: dict[Value, tuple[int, Node]] = {}  # With its place in their order.
        self._keys: dict[Value, Hashable] = {}

    def add_input(self, position: int, value: Value, elements: Elements | None) -> None:
        if elements is not None:
            self.found[value] = elements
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
        is_ready = all(it in self.found for it in unknown) and all(map(_is_small, filter(None, node.inputs)))
        if origins or has_free_options or not is_ready:
            return
        for value, elements in zip(
            node.outputs, free_results(node, self._inputs_of(node)) or (), strict=False
        ):
            self.found[value] = elements
            if not any(map(is_free, elements)):
                value.contents = Constant.of(as_array(elements, value))

    def elements(self, value: Value, keeps_floats_free: bool = False) -> Elements | None:
        """None where only the device would know them, or where some of `inputs_needed` were not given."""
        if (missing := self._nodes_to_evaluate(value)) is None or not self._origins[value] <= self._given:
            return None
        for node in missing:
            inputs = self._inputs_of(node)
            if (results := free_results(node, inputs) or fixed_results(node, inputs)) is None:
                return None
            self.found.update(zip(node.outputs, results, strict=True))
        if not keeps_floats_free and self._has_free_floats(value):
            return list(as_array(self.found[value], value).ravel().tolist())
        return self.found[value]

    def keys_of(self, values: Iterable[Value | None]) -> list[Hashable] | None:
        """Equal where tensors are so in every call. None unless all follow from constants and shapes."""
        keys: list[Hashable] = []
        for value in values:
            if value is not None and value not in self._keys:
                if value.is_constant and _is_small(value):
                    self._keys[value] = value.type, value.data.tobytes()
                elif value in self.found and not self._origins[value]:
                    is_float = value.dtype.kind == "f"  # 0.0 would equal -0.0.
                    self._keys[value] = value if is_float else (value.type, *map(key_of, self.found[value]))
                else:
                    return None
            keys.append(value and self._keys[value])
        return keys

    def inputs_needed(self, value: Value) -> frozenset[int]:
        """The positions of the function's inputs whose contents would let the host know its elements."""
        if value not in self._origins and value in self._inputs:
            return frozenset([self._inputs[value]])
        return frozenset() if self._nodes_to_evaluate(value) is None else self._origins[value] - self._given

    def plain_elements(self) -> dict[Value, Elements]:
        """Of every tensor found so far that holds numbers and lengths."""
        return {value: elements for value, elements in self.found.items() if not self._has_free_floats(value)}

    def evaluated(self) -> set[Node]:
        return {node for value, (_, node) in self._nodes.items() if value in self.found}

    def _nodes_to_evaluate(self, value: Value) -> list[Node] | None:
        """In their order. None where the host cannot, or where it had better read the device's result."""
        if value not in self._origins:
            return None
        missing, pending = {}, [value]
        while pending:
            wanted = pending.pop()
            if not (wanted.is_constant or wanted in self.found or wanted in self._inputs):
                place, node = self._nodes[wanted]
                if place not in missing:
                    missing[place] = node
                    pending += filter(None, node.inputs)
        if self._origins[value] and not all(map(keeps_sizes_free, missing.values())):
            return None
        return [missing[place] for place in sorted(missing)]

    def _has_free_floats(self, value: Value) -> bool:
        return value.dtype.kind == "f" and any(map(is_free, self.found[value]))

    def _inputs_of(self, node: Node) -> list[Elements]:
        present = filter(None, node.inputs)
        return [it.data.ravel().tolist() if it.is_constant else self.found[it] for it in present]


def _is_small(value: Value) -> bool:
    return not is_free(value.size) and value.size <= limits.MAX_SHAPE_ELEMENTS
