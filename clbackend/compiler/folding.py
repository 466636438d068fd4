"""Constant folding, within an allowance, so that a small file cannot make the host compute huge tensors."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import numpy as np

from clbackend.ir.constants import Constant
from clbackend.ir.values import Array, Value
from clbackend.ops.operator import Node

_ALLOWANCE_PER_BYTE = 16  # Of the file: 8-bit weights grow fourfold when dequantized, and may then be moved.
_LEAST_ALLOWANCE = 2**26
_SMALL_BYTES = 2**12  # Always folded, since shape arithmetic cannot be left to the device, and always kept.


class FoldedConstants:
    """One module's. Each is computed once for all its graphs, and again only if read after `release`."""

    def __init__(self, stored_bytes: int) -> None:
        self._allowance = _LEAST_ALLOWANCE + _ALLOWANCE_PER_BYTE * stored_bytes
        self._large: dict[Hashable, list[Constant]] = {}
        self._arrays: dict[Hashable, tuple[Array, ...]] = {}

    def fold(self, node: Node) -> bool:
        """Make the node's outputs constants if possible. Otherwise it is left to run on the device."""
        inputs = [value for value in node.inputs if value is not None]
        if not node.outputs or not all(value.is_constant for value in inputs):
            return False
        cost = sum(value.type.nbytes for value in (*inputs, *node.outputs))
        if cost <= _SMALL_BYTES:
            constants = [Constant.of(it) for it in evaluate(node) or ()]
        else:
            constants = self._fold_large(node, int(cost))
        for value, constant in zip(node.outputs, constants, strict=False):
            value.contents = constant
        return bool(constants)

    def release(self) -> None:
        self._arrays = {}

    def _fold_large(self, node: Node, cost: int) -> list[Constant]:
        key = node.operator, *(it and it.contents and (it.contents.key, it.type) for it in node.inputs)
        if key not in self._large and cost <= self._allowance and (arrays := evaluate(node)):
            self._allowance -= cost
            self._arrays[key] = arrays
            results = tuple(Value(it.type) for it in node.outputs)
            bare = replace(node, result=results if isinstance(node.result, tuple) else results[0])
            self._large[key] = [
                Constant(partial(self._piece, key, bare, it), object()) for it in range(len(arrays))
            ]
        return self._large.get(key, [])

    def _piece(self, key: Hashable, node: Node, position: int) -> tuple[Array]:
        arrays = self._arrays.get(key) or evaluate(node)
        assert arrays is not None
        self._arrays[key] = arrays
        return (arrays[position],)


def evaluate(node: Node) -> tuple[Array, ...] | None:
    """The outputs of a node whose inputs are constants; None if only the device can compute them."""
    with np.errstate(all="ignore"):  # Overflow is as silent here as on the device.
        folded = node.fold()
    return folded and tuple(np.asarray(it) for it in folded)
