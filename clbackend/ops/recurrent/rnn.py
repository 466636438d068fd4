"""RNN and UNIDIRECTIONAL_SEQUENCE_RNN."""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.ir.values import FLOAT32, UINT8, TensorType, Value
from clbackend.kernels.recurrence import Phase
from clbackend.kernels.work import Work
from clbackend.ops.helpers import checks
from clbackend.ops.helpers.operands import as_int8
from clbackend.ops.recurrent.base import REAL_WEIGHT_TYPES, Recurrent, scale_of, unchanged


class RNN(Recurrent):
    """`state = activation(x @ weights.T + state @ recurrent.T + bias)`, which is also the output."""

    @property
    def name(self) -> str:
        return self.named("rnn")

    def configure(
        self, x: TensorType, weights: TensorType, recurrent: TensorType, bias: TensorType, state: TensorType
    ) -> tuple[TensorType, ...]:
        checks.require_dtype(self.name, "the input", x, [FLOAT32])
        checks.require_dtype(self.name, "the input weights", weights, REAL_WEIGHT_TYPES)
        checks.require_rank(self.name, "the input weights", weights, 2)
        units = weights.shape[0]
        self.check_input(x, units)
        self.check_weights("the input weights", weights, (units, x.shape[-1]), weights.dtype)
        self.check_weights("the recurrent weights", recurrent, (units, units), weights.dtype)
        self.check_weights("the bias", bias, (units,), FLOAT32)
        self.check_state("the state", state, x, units, FLOAT32)
        return self.result_types(x, units, state)

    def lower(
        self,
        results: tuple[Value, ...],
        x: Value,
        weights: Value,
        recurrent: Value,
        bias: Value,
        state: Value,
    ) -> Iterator[Work]:
        if not x.size:
            yield from unchanged(results, state)
            return
        if weights.dtype == UINT8:
            weights = yield from as_int8(weights)
            recurrent = yield from as_int8(recurrent)
        task = self.recurrence("rnn", results, x, state=state)
        task.inputs["recurrent"], task.scalars["recurrent_factor"] = recurrent, scale_of(recurrent)
        yield from self.add_real_inflow(task, x, weights, bias, bias.size)
        task.add_product_phases("sums", bias.size, "state", bias.size)
        task.phases.append(Phase("output", bias.size))
        yield task
