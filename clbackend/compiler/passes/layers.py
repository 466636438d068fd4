"""Layers that read the same rows become one product: queries, keys and values, or a gated pair."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from clbackend.compiler.passes.strides import redirected
from clbackend.compiler.passes.usage import Rewriting
from clbackend.compiler.schedule import Schedule
from clbackend.ir.sizes import Length, fixed, is_free, key_of, known_equal
from clbackend.ir.values import FLOAT32, MAX_TENSOR_BYTES, Array, TensorType, Value
from clbackend.kernels.copy import View
from clbackend.kernels.expression import (
    Expression,
    Primitive,
    Result,
    Scalar,
    as_multiple,
    fits_a_kernel,
    operands_of,
    primitive,
)
from clbackend.kernels.gated import Gated
from clbackend.kernels.products import Layer
from clbackend.kernels.work import Work

_ALIGNED_FILTERS = 16  # Each layer's results then start on a vector, in any type.


def join_layers(schedule: Schedule) -> None:
    rewriting = Rewriting(schedule)
    siblings: dict[Hashable, list[int]] = defaultdict(list)
    for position, job in rewriting.jobs.items():
        if isinstance(layer := job.work, Layer) and layer.is_layer and layer.filters % _ALIGNED_FILTERS == 0:
            home, offset = schedule.home(layer.x)
            if not rewriting.is_written_after(home, position):
                siblings[home, key_of(offset), key_of(layer.rows), layer.kind].append(position)
    for positions in (it for it in siblings.values() if len(it) > 1):
        left = [it for it in positions if not _gate(rewriting, it, positions)]
        _join(schedule, rewriting, [it for it in left if isinstance(rewriting.jobs[it].work, Layer)])
    rewriting.finish()


def _gate(rewriting: Rewriting, position: int, siblings: Sequence[int]) -> bool:
    """Whether the layer there was a gate, and has joined the sibling that reads it."""
    gate = rewriting.jobs[position].work
    if not isinstance(gate, Layer) or rewriting.only_writer(gate.y) is None:
        return False
    home = rewriting.home(gate.y)
    if len(readers := rewriting.readers[home]) != 1 or (reader := min(readers)) not in siblings:
        return False
    gated = rewriting.jobs[reader].work
    if not isinstance(gated, Layer) or not known_equal(gated.filters, gate.filters):
        return False
    links = [it for it in operands_of(gated.epilogue) if rewriting.home(it) is home]
    if any(not known_equal((it.size, it.dtype), (gate.y.size, gate.y.dtype)) for it in links):
        return False
    both = Gated(gate, gated, links)
    if not (fits_a_kernel(both.epilogue, gated.y.size, 2) and rewriting.can_wait(gate, position, reader)):
        return False
    rewriting.put(reader, both, before=rewriting.remove(position))
    return True


def _join(schedule: Schedule, rewriting: Rewriting, positions: Sequence[int]) -> None:
    """Side by side in one tensor, if their epilogues are alike and every reader can take strides."""
    layers = [it for at in positions if isinstance(it := rewriting.jobs[at].work, Layer)]
    if len(layers) < 2 or any(it.y.dtype != layers[0].y.dtype for it in layers):
        return
    epilogue = _Epilogues(schedule, layers).joined([it.epilogue for it in layers])
    reads = operands_of(epilogue) if epilogue else []
    if epilogue is None or any(rewriting.is_written_after(rewriting.home(it), positions[0]) for it in reads):
        return
    y = Value(TensorType((layers[0].rows, sum(it.filters for it in layers)), layers[0].y.dtype))
    if y.type.nbytes > MAX_TENSOR_BYTES:
        return
    changed = dict[int, Work]()
    start: Length = 0
    for layer in layers:
        columns = View.of(y).slice(1, start, start := start + layer.filters)
        if rewriting.only_writer(layer.y) is None:
            return
        for at in rewriting.readers[home := rewriting.home(layer.y)]:
            work = redirected(schedule, changed.get(at, rewriting.jobs[at].work), home, columns)
            if work is None:
                return
            changed[at] = work
    labels = [label for at in positions[1:] for label in rewriting.remove(at)]
    joined = replace(layers[0].with_filters_of(layers), y=y, epilogue=epilogue, joins=layers)
    rewriting.put(positions[0], joined, after=labels)
    for at, reader in changed.items():
        rewriting.put(at, reader)


class _Epilogues:
    """Makes one epilogue of several that differ only in their constants."""

    def __init__(self, schedule: Schedule, layers: Sequence[Layer]) -> None:
        self._schedule, self._layers = schedule, layers
        self._known: dict[tuple[Expression, ...], Expression | None] = {}

    def joined(self, nodes: Sequence[Expression]) -> Expression | None:
        if (key := tuple(nodes)) not in self._known:
            is_alike = all(it.dtype == nodes[0].dtype for it in nodes)
            self._known[key] = (self._of_equals(nodes) or self._of_multiples(nodes)) if is_alike else None
        return self._known[key]

    def _of_equals(self, nodes: Sequence[Expression]) -> Expression | None:
        first = nodes[0]
        if all(isinstance(it, Result) for it in nodes):
            return first
        if isinstance(first, Primitive):
            steps = [it for it in nodes if isinstance(it, Primitive)]
            forms = {(it.function, it.options, len(it.operands)) for it in steps}
            if len(steps) < len(nodes) or len(forms) > 1:
                return None
            operands = [self.joined(each) for each in zip(*(it.operands for it in steps), strict=True)]
            return replace(first, operands=tuple(filter(None, operands))) if all(operands) else None
        if all(self._is_shared(it, first) for it in nodes):
            return first
        by_filter = [self._by_filter(*pair) for pair in zip(nodes, self._layers, strict=True)]
        found = [it for it in by_filter if it is not None]
        if len(found) < len(nodes):
            return None
        numbers = np.concatenate(found)
        is_one = isinstance(first, Scalar) and numbers.tobytes() == numbers[:1].tobytes() * len(numbers)
        return first if is_one else Value.constant(numbers)

    def _of_multiples(self, nodes: Sequence[Expression]) -> Expression | None:
        """Queries and keys may be scaled where values are not. Those are then multiplied by 1."""
        inners, factors = zip(*map(as_multiple, nodes), strict=True)
        if all(inner is node for inner, node in zip(inners, nodes, strict=True)):
            return None
        by_filter = np.repeat(np.array(factors, FLOAT32), fixed(it.filters for it in self._layers))
        inner = self.joined(inners)
        return inner and primitive("basic.multiply", FLOAT32, inner, Value.constant(by_filter))

    def _is_shared(self, node: Expression, first: Expression) -> bool:
        """Whether they are one number, or one for each row, which only the device may know."""
        if not (isinstance(node, Value) and isinstance(first, Value)):
            return node is first
        is_by_row = known_equal(node.size, 1) or (
            known_equal(node.shape[-1], 1) and known_equal(node.size, self._layers[0].rows)
        )
        return (
            is_by_row
            and known_equal(node.shape, first.shape)
            and known_equal(self._schedule.home(node), self._schedule.home(first))
        )

    @staticmethod
    def _by_filter(node: Expression, layer: Layer) -> Array | None:
        if isinstance(node, Scalar) and not is_free(node.number):
            return np.full(layer.filters, node.number, node.dtype)
        if isinstance(node, Value) and node.is_constant and layer.access(node) in ("single", "row"):
            return np.broadcast_to(node.data.ravel(), int(layer.filters))
        return None
