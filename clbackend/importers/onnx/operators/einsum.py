"""The reader of Einsum, which multiplies its operands in pairs, from the left."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from clbackend.errors import ShapeError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.ir.sizes import Length
from clbackend.ir.values import MAX_RANK, TensorType, Value
from clbackend.ops.helpers.checks import broadcast_shape
from clbackend.ops.nn.array_product import matmul

_UNNAMED = "76543210"[-MAX_RANK:]  # For the axes that an ellipsis stands for, aligned at their end.


class _Term(NamedTuple):
    value: Value
    axes: str

    def lengths(self, axes: Iterable[str]) -> list[Length]:
        return [self.value.shape[self.axes.index(it)] for it in axes]

    def ordered(self, node: OnnxNode, axes: Sequence[str]) -> Value:
        return node.transpose(self.value, map(self.axes.index, axes))


def _spelt(term: str, rank: int) -> str:
    count = rank - len(term) + 3
    axes = term.replace("...", _UNNAMED[len(_UNNAMED) - count :] if count > 0 else "", 1)
    if len(axes) != rank or (not term.replace("...", "x", 1).isalpha() and term):
        raise ShapeError(f"the term {term!r:.60} does not suit rank {rank}")
    return axes


def _summed_but(node: OnnxNode, term: _Term, kept: str) -> _Term:
    """Also takes the diagonal of the axes that share a letter."""
    x, axes = term
    dropped = [at for at, it in enumerate(axes) if it not in kept or axes.index(it) != at]
    for at in (at for at, it in enumerate(axes) if axes.index(it) != at):
        first, other = (node.positions(x.shape, it) for it in (axes.index(axes[at]), at))
        x = node.choose(node.compute("is_equal", first, other), x, 0)
    if not dropped:
        return term
    left = [at for at in range(len(axes)) if at not in dropped]
    return _Term(
        node.reshape(node.reduce("sum", x, dropped), (x.shape[it] for it in left)),
        "".join(axes[it] for it in left),
    )


def _product(node: OnnxNode, a: _Term, b: _Term, needed: str) -> _Term:
    a, b = _summed_but(node, a, needed + b.axes), _summed_but(node, b, needed + a.axes)
    batch, summed = (
        [it for it in a.axes if it in b.axes and (it in needed) == kept] for kept in (True, False)
    )
    rows = [axis for axis in a.axes if axis not in b.axes]
    columns = [axis for axis in b.axes if axis not in a.axes]
    depths = broadcast_shape(
        "Einsum", *(TensorType(tuple(it.lengths(summed)), it.value.dtype) for it in (a, b))
    )

    def matrices(term: _Term, own: list[str]) -> Value:
        x = term.ordered(node, batch + own + summed)
        if term.lengths(summed) != list(depths):
            x = node.broadcast(x, (*term.lengths(batch + own), *depths))
        return node.reshape(x, (*term.lengths(batch), math.prod(term.lengths(own)), math.prod(depths)))

    y = matmul(node, matrices(a, rows), matrices(b, columns), adj_y=True)
    return _Term(
        node.reshape(y, (*y.shape[:-2], *a.lengths(rows), *b.lengths(columns))),
        "".join(batch + rows + columns),
    )


def _einsum(node: OnnxNode) -> Value:
    given, arrow, result = node.option("equation").replace(" ", "").partition("->")
    values = [node.widened(it) for it in range(len(node.inputs))]
    first, *terms = (
        _Term(x, _spelt(it, len(x.shape))) for x, it in zip(values, given.split(","), strict=True)
    )
    letters = "".join(it.axes for it in (first, *terms))
    if not arrow:
        result = "..." + "".join(sorted(it for it in letters if it.isalpha() and letters.count(it) == 1))
    result = result.replace("...", "".join(it for it in _UNNAMED if it in letters))
    while terms:
        second = terms.pop(0)
        first = _product(node, first, second, result + "".join(it.axes for it in terms))
    return _summed_but(node, first, result).ordered(node, result)


READERS: dict[str, Reader] = {"Einsum": _einsum}
