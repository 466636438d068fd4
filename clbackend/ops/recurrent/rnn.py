"""RNN and UNIDIRECTIONAL_SEQUENCE_RNN."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clbackend.errors import UnsupportedError
from clbackend.ir.values import FLOAT32, UINT8, TensorType, Value
from clbackend.kernels.recurrence import Phase, Product
from clbackend.kernels.work import Work
from clbackend.ops.helpers import checks
from clbackend.ops.helpers.operands import as_int8
from clbackend.ops.recurrent.base import REAL_WEIGHT_TYPES, Inflow, Recurrent, scale_of, unchanged

_MOST_REPEATED_STEPS = 2**12


@dataclass(frozen=True, kw_only=True)
class RNN(Recurrent):
    """`state = activation(x @ weights.T + state @ recurrent.T + bias)`, which is also the output."""

    # Whether it goes through the whole sequence once for each step, and gives the last pass's output.
    repeats: bool = False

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
        if self.repeats and (steps := self.extent(x)[0]) > _MOST_REPEATED_STEPS:
            raise UnsupportedError(
                f"{self.name}: a sequence that is repeated once for each step may have "
                f"{_MOST_REPEATED_STEPS} steps, not {steps}"
            )
        return self.result_types(x, units, state)

    def lower(
        self,
        results: tuple[Value, ...],
        x: Value,
        weights: Value,
        recurrent: Value,
        bias: Value,
        state: Value,
        *,
        further: Sequence[Inflow] = (),
    ) -> Iterator[Work]:
        if not x.size:
            yield from unchanged(results, state)
            return
        if weights.dtype == UINT8:
            weights = yield from as_int8(weights)
            recurrent = yield from as_int8(recurrent)
        task = self.recurrence("rnn", results, x, state=state)
        task.inputs["recurrent"], task.scalars["recurrent_factor"] = recurrent, scale_of(recurrent)
        if self.repeats:
            steps = self.extent(x.type)[0]
            task.scalars.update(steps=steps * steps, period=steps)
        yield from self.add_real_inflow(task, [Inflow(x, weights), *further], bias, bias.size)
        task.add_product_phases("sums", bias.size, Product("recurrent", "state"))
        task.phases.append(Phase("output", bias.size, can_join=True))
        yield task
