"""circle's GRU, and ONNX's two."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from clbackend.errors import ShapeError
from clbackend.ir.values import FLOAT32, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.recurrence import Phase, Product
from clbackend.kernels.work import Work
from clbackend.ops.helpers import checks
from clbackend.ops.recurrent.base import Inflow, Recurrent

_GATE_COUNT = 3


@dataclass(frozen=True, kw_only=True)
class GRU(Recurrent):
    """Weights and biases stack the update gate, the reset gate and the candidate. The reset gate scales the
    state's product with its weights, bias included. The given state is left as it is.

    With `candidate` weights, `recurrent` has only the gates', and the reset gate scales the state itself.
    """

    name = "gru"
    is_sequence: bool = True
    returns_sequence: bool = True  # Otherwise the output has only the last step.

    def configure(
        self,
        x: TensorType,
        weights: TensorType,
        recurrent: TensorType,
        bias: TensorType | None,
        recurrent_bias: TensorType | None,
        state: TensorType,
        candidate: TensorType | None = None,
    ) -> tuple[TensorType, ...]:
        checks.require_dtype(self.name, "the input", x, [FLOAT32])
        checks.require_rank(self.name, "the recurrent weights", recurrent, 2)
        units = recurrent.shape[1]
        sums = _GATE_COUNT * units
        self.check_input(x, sums)
        self.check_weights("the input weights", weights, (sums, x.shape[-1]), FLOAT32)
        self.check_weights(
            "the recurrent weights", recurrent, (2 * units if candidate else sums, units), FLOAT32
        )
        if candidate:
            self.check_weights("the candidate's weights", candidate, (units, units), FLOAT32)
        for role, tensor in (("the bias", bias), ("the recurrent bias", recurrent_bias)):
            if tensor is not None:
                self.check_weights(role, tensor, (sums,), FLOAT32)
        self.check_state("the state", state, x, units, FLOAT32)
        y, *states = self.result_types(x, units, state)
        if not self.returns_sequence:
            if not self.extent(x)[0] and self.extent(x)[1]:
                raise ShapeError(f"{self.name}: the input, {x}, has no last step")
            y = replace(y, shape=(1, *y.shape[1:]) if self.time_major else (y.shape[0], 1, units))
        return y, *states

    def lower(
        self,
        results: tuple[Value, ...],
        x: Value,
        weights: Value,
        recurrent: Value,
        bias: Value | None,
        recurrent_bias: Value | None,
        state: Value,
        candidate: Value | None = None,
    ) -> Iterator[Work]:
        y, last = results if self.returns_state else (*results, Value(state.type))
        if not x.size:
            yield Copy(View.of(state), View.of(last))
            return
        units = y.shape[-1]
        sequence = y if self.returns_sequence else Value(TensorType((*x.shape[:2], units), FLOAT32))
        task = self.recurrence("gru", (sequence, last), x, state=state)
        task.inputs["recurrent"] = recurrent
        if recurrent_bias is not None:
            task.inputs["recurrent_bias"] = recurrent_bias
        yield from self.add_real_inflow(task, [Inflow(x, weights)], bias, units)
        task.add_product_phases("sums", units, Product("recurrent", "state"))
        if candidate:
            task.inputs["candidate"] = candidate
            task.outputs["hidden"] = Value(TensorType((task.sequences, units), FLOAT32))
            task.add_product_phases("candidates", units, Product("candidate", "hidden"))
        else:
            task.phases.append(Phase("output", units, can_join=True))
        yield task
        if not self.returns_sequence:
            yield Copy(View.of(last).reshape(y.shape), View.of(y))
