"""BIDIRECTIONAL_SEQUENCE_LSTM and BIDIRECTIONAL_SEQUENCE_RNN: one layer for each direction in time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic

from clbackend.errors import ShapeError
from clbackend.ir.sizes import Length
from clbackend.ir.values import FLOAT32, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.work import Work
from clbackend.ops.helpers import checks
from clbackend.ops.operator import Operator
from clbackend.ops.recurrent.base import Inflow
from clbackend.ops.recurrent.gates import GATES, T, stacked
from clbackend.ops.recurrent.lstm import LSTM
from clbackend.ops.recurrent.rnn import RNN


@dataclass(frozen=True)
class _Half(Generic[T]):
    layer: LSTM | RNN
    x: T
    operands: Sequence[Any]  # The layer's other inputs. Each gate's input weights come first.
    aux_weights: Sequence[T | None]  # For each gate.


@dataclass(frozen=True)
class Bidirectional(Operator):
    """Takes the input and an optional auxiliary one, then for each direction the other inputs of `layer`,
    followed by each gate's weights for the auxiliary input.

    An auxiliary input without weights is what the backward layer reads in place of the input.
    The results are the forward and the backward output, or both side by side, and then any new states.
    """

    first_parameter = 2
    layer: LSTM | RNN
    merge_outputs: bool = False

    @property
    def name(self) -> str:
        return f"bidirectional_sequence_{'lstm' if isinstance(self.layer, LSTM) else 'rnn'}"

    def _halves(self, x: T, aux: T | None, rest: Sequence[T | None]) -> tuple[_Half[T], _Half[T]]:
        gates: int = len(GATES) if isinstance(self.layer, LSTM) else 1
        first: Sequence[T | None] = rest[: len(rest) // 2]
        second: Sequence[T | None] = rest[len(rest) // 2 :]
        backward_x = aux if aux and not any((*first[-gates:], *second[-gates:])) else x
        return (
            _Half(replace(self.layer, direction="forward"), x, first[:-gates], first[-gates:]),
            _Half(replace(self.layer, direction="backward"), backward_x, second[:-gates], second[-gates:]),
        )

    def configure(
        self, x: TensorType, aux: TensorType | None, *rest: TensorType | None
    ) -> tuple[TensorType, ...]:
        for role, tensor in (("the input", x), ("the auxiliary input", aux or x)):
            checks.require_dtype(self.name, role, tensor, [FLOAT32])
            checks.require_rank(self.name, role, tensor, 3)
        if aux and aux.shape[:2] != x.shape[:2]:
            raise ShapeError(f"{self.name}: the auxiliary input, {aux}, must have the steps and batch of {x}")
        halves = self._halves(x, aux, rest)
        (forward, *forward_states), (backward, *backward_states) = (
            it.layer.configure(it.x, *it.operands) for it in halves
        )
        if any(it is not None for half in halves for it in half.aux_weights):
            for half in halves:
                self._check_aux_weights(half, aux)
        merged = replace(forward, shape=(*x.shape[:2], forward.shape[2] + backward.shape[2]))
        return *((merged,) if self.merge_outputs else (forward, backward)), *forward_states, *backward_states

    def _check_aux_weights(self, half: _Half[TensorType], aux: TensorType | None) -> None:
        if aux is None:
            raise ShapeError(f"{self.name}: there are auxiliary weights, but no auxiliary input")
        for weights, aux_weights in zip(half.operands, half.aux_weights, strict=False):
            if weights is not None:
                shape = weights.shape[0], aux.shape[2]
                half.layer.check_weights("the auxiliary weights", aux_weights, shape, weights.dtype)
            elif aux_weights is not None:
                raise ShapeError(f"{half.layer.name}: a gate without input weights has auxiliary ones")

    def lower(
        self, results: tuple[Value, ...], x: Value, aux: Value | None, *rest: Value | None
    ) -> Iterator[Work]:
        count = 1 if self.merge_outputs else 2
        outputs, states = results[:count], results[count:]
        column: Length = 0
        new_states = states[: len(states) // 2], states[len(states) // 2 :]
        for index, half in enumerate(self._halves(x, aux, rest)):
            further = []
            given = {gate: it for gate, it in zip(GATES, half.aux_weights, strict=False) if it}
            if aux and given:
                further.append(Inflow(aux, (yield from stacked(given))))
            described = half.layer.configure(half.x.type, *(it and it.type for it in half.operands))[0]
            y = Value(described) if self.merge_outputs else outputs[index]
            yield from half.layer.lower((y, *new_states[index]), half.x, *half.operands, further=further)
            if self.merge_outputs:
                yield Copy(View.of(y), View.of(outputs[0]).slice(2, column, column + y.shape[2]))
                column += y.shape[2]
