"""Constant folding, within an allowance, so that a small file cannot make the host compute huge tensors."""

from __future__ import annotations

import numpy as np

from clbackend.ops.operator import Node

_ALLOWANCE_PER_BYTE = 16  # Of the file: 8-bit weights grow fourfold when dequantized, and may then be moved.
_LEAST_ALLOWANCE = 2**26
_ALWAYS_FOLDED_BYTES = 2**12  # Shape arithmetic cannot be left to the device.


class Folder:
    def __init__(self, file_bytes: int) -> None:
        self._allowance = _LEAST_ALLOWANCE + _ALLOWANCE_PER_BYTE * file_bytes

    def fold(self, node: Node) -> bool:
        """Make the node's outputs constants if possible. Otherwise it is left to run on the device."""
        inputs = [value for value in node.inputs if value is not None]
        if not node.outputs or any(value.data is None for value in inputs):
            return False
        cost = sum(value.type.nbytes for value in (*inputs, *node.outputs))
        if cost > max(self._allowance, _ALWAYS_FOLDED_BYTES):
            return False
        with np.errstate(all="ignore"):  # Overflow is as silent here as on the device.
            folded = node.fold()
        if folded is None:
            return False
        self._allowance -= cost
        for value, contents in zip(node.outputs, folded, strict=True):
            value.data = np.asarray(contents)
        return True
