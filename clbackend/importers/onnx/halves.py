"""Between operators, float16 and bfloat16 results stay in float32, where they neither round nor overflow.

Each such tensor gets a float32 *twin*, which its operator writes and the next ones read. The tensor itself is
the twin rounded, and is computed only if something needs that.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from clbackend.importers.onnx.file import OnnxOperator
from clbackend.importers.onnx.node import expansion
from clbackend.ir.module import Declaration, Operation
from clbackend.ir.values import FLOAT32
from clbackend.ops.elementwise.base import HALVES

_CASTS = ("Cast", "CastLike")
_ASK_ABOUT_BITS = ("BitCast", "IsInf")


class Twins:
    """Of one function, whose `tensors` it adds to."""

    def __init__(self, tensors: list[Declaration]) -> None:
        self._tensors = tensors
        self._twins: dict[int | None, int] = {}
        self._of_casts: set[int | None] = set()

    def inputs_of(self, operator: OnnxOperator) -> tuple[int | None, ...]:
        """As in ONNX Runtime, a cast of a cast's result is meant to round."""
        if operator.name in _ASK_ABOUT_BITS:
            return operator.inputs
        if operator.name in _CASTS and operator.inputs[0] in self._of_casts:
            return operator.inputs
        return tuple(self._twins.get(index, index) for index in operator.inputs)

    def outputs_of(self, operator: OnnxOperator) -> tuple[int, ...]:
        for index in operator.outputs:
            if self._tensors[index].dtype in HALVES and operator.name != "BitCast":
                self._twins[index] = len(self._tensors)
                self._tensors.append(replace(self._tensors[index], dtype=FLOAT32))
        if operator.name in _CASTS and operator.inputs[0] not in self._twins:
            self._of_casts.update(operator.outputs)
        return tuple(self._twins.get(index, index) for index in operator.outputs)

    def roundings(self, operator: OnnxOperator) -> Sequence[Operation]:
        return [
            Operation(
                operator.label,
                (self._twins[index],),
                (index,),
                expansion(lambda node: node.input(0), operator, [self._tensors[index].dtype], is_final=False),
            )
            for index in operator.outputs
            if index in self._twins
        ]
