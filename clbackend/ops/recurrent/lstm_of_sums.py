"""The recurrence of ONNX Runtime's DynamicQuantizeLSTM."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.ir.values import FLOAT32, INT8, INT16, TensorType, Value
from clbackend.kernels.recurrence import Phase, Product
from clbackend.kernels.work import Work
from clbackend.ops.helpers import checks
from clbackend.ops.recurrent.base import Recurrent, unchanged

_GATES = ("input", "output", "forget", "update")


@dataclass(frozen=True, kw_only=True)
class LSTMOfSums(Recurrent):
    """A hybrid LSTM that is given the input's share of each gate, bias included.

    Its operands stack the gates as `_GATES` does. Each row of the recurrent weights has a factor of its own.
    """

    name = "lstm"
    asymmetric_quantize_inputs: bool = True

    def configure(
        self,
        inflow: TensorType,
        recurrent: TensorType,
        factors: TensorType,
        peepholes: TensorType | None,
        state: TensorType,
        cell: TensorType,
    ) -> tuple[TensorType, ...]:
        checks.require_dtype(self.name, "the input", inflow, [FLOAT32])
        sums, cells = inflow.shape[-1], inflow.shape[-1] // len(_GATES)
        self.check_input(inflow, sums)
        self.check_operand("the recurrent weights", recurrent, (sums, cells), INT8)
        self.check_operand("their factors", factors, (len(_GATES) * cells,), FLOAT32)
        if peepholes:
            self.check_operand("the peepholes", peepholes, (sums - cells,), FLOAT32)
        self.check_state("the output state", state, inflow, cells, FLOAT32)
        self.check_state("the cell state", cell, inflow, cells, FLOAT32)
        return self.result_types(inflow, cells, state, cell)

    def lower(
        self,
        results: tuple[Value, ...],
        inflow: Value,
        recurrent: Value,
        factors: Value,
        peepholes: Value | None,
        state: Value,
        cell: Value,
    ) -> Iterator[Work]:
        if not inflow.size:
            yield from unchanged(results, state, cell)
            return
        task, (sums, cells) = (
            self.recurrence("lstm", results, inflow, state=state, cell=cell),
            recurrent.shape,
        )
        task.constants.update(gates=_GATES, diagonal_gates=(), is_narrow=False)
        task.scalars.update(cells=cells, cell_clip=math.inf)
        task.inputs.update(inflow=inflow, recurrent=recurrent, recurrent_factors=factors)
        if peepholes:
            task.inputs["peephole"] = peepholes
            task.scalars.update({f"{gate}_peephole_factor": 1.0 for gate in _GATES[:-1]})
        task.outputs["sums"] = Value(TensorType((task.sequences, sums), FLOAT32))
        task.outputs["codes"] = Value(TensorType((task.sequences, cells), INT16))
        task.add_product_phases("sums", cells, Product("recurrent", "state"))
        task.phases.extend(Phase(it, cells, can_join=True) for it in ("cell", "output"))
        yield task
