"""The LSTM's many operands, by name."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from clbackend.ir.quant import Quant
from clbackend.ir.sizes import Length
from clbackend.ir.values import INT8, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.work import Work
from clbackend.ops.recurrent.base import scale_of

GATES = ("input", "forget", "update", "output")
PEEPING_GATES = ("input", "forget", "output")
OPERAND_COUNT = 24
STATE_POSITIONS = (18, 19)

T = TypeVar("T", TensorType, Value)


@dataclass(frozen=True)
class Operands(Generic[T]):
    """Each dictionary maps the gates that have such an operand to it."""

    weights: dict[str, T]
    recurrent: dict[str, T]
    peephole: dict[str, T]
    bias: dict[str, T]
    projection: T | None
    projection_bias: T | None
    state: T
    cell: T
    norm: dict[str, T]

    @property
    def widths(self) -> tuple[Length, Length]:
        """The number of cells and of outputs."""
        shape = self.recurrent["output"].shape
        return shape[0], shape[-1]

    def recurrent_of_rank(self, rank: int) -> dict[str, T]:
        """Rank 1 stands for a diagonal matrix."""
        return {gate: it for gate, it in self.recurrent.items() if len(it.shape) == rank}


def by_name(inputs: Sequence[T | None]) -> Operands[T]:
    """From all the inputs, in the schema's order."""

    def per_gate(start: int, gates: Sequence[str] = GATES) -> dict[str, T]:
        return {gate: it for gate, it in zip(gates, inputs[start:], strict=False) if it is not None}

    state, cell = (inputs[position] for position in STATE_POSITIONS)
    assert state is not None and cell is not None
    return Operands(
        per_gate(1),
        per_gate(5),
        per_gate(9, PEEPING_GATES),
        per_gate(12),
        inputs[16],
        inputs[17],
        state,
        cell,
        per_gate(20),
    )


def stacked(per_gate: dict[str, Value]) -> Generator[Work, None, Value]:
    """The gates' tensors joined along the first axis, each row with the scale that it had."""
    parts = list(per_gate.values())
    rows, *rest = parts[0].shape
    is_scaled = parts[0].dtype.itemsize == 1
    dtype = INT8 if is_scaled else parts[0].dtype  # Hybrid uint8 weights hold signed bytes.
    quant = Quant(np.repeat([scale_of(it) for it in parts], rows), 0, 0) if is_scaled else None
    contents = [it.data for it in parts if it.is_constant]
    if len(contents) == len(parts):
        return Value.constant(np.concatenate(contents).view(dtype), quant)
    stack = Value(TensorType((len(parts) * rows, *rest), dtype, quant))
    for index, part in enumerate(parts):
        yield Copy(View.of(part), View.of(stack).slice(0, index * rows, (index + 1) * rows))
    return stack
