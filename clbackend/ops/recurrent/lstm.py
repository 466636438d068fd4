"""LSTM and UNIDIRECTIONAL_SEQUENCE_LSTM."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clbackend.errors import QuantizationError, ShapeError, UnsupportedError
from clbackend.ir.quant import Quant, fitted
from clbackend.ir.sizes import Length
from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, UINT8, TensorType, Value
from clbackend.kernels.recurrence import Phase, Product, Recurrence
from clbackend.kernels.work import Work
from clbackend.limits import check_indexable
from clbackend.ops.helpers import checks
from clbackend.ops.helpers.operands import as_int8
from clbackend.ops.recurrent.base import REAL_WEIGHT_TYPES, Inflow, Recurrent, scale_of, unchanged
from clbackend.ops.recurrent.gates import GATES, Operands, by_name, stacked
from clbackend.ops.recurrent.lstm_integer import IntegerCell, cell_exponent
from clbackend.ops.recurrent.lstm_narrow import NarrowCell, ProductQuants


@dataclass(frozen=True, kw_only=True)
class LSTM(Recurrent):
    """Takes the schema's 24 inputs. Without an input gate, the forget gate's complement serves (CIFG)."""

    cell_clip: float = 0.0  # 0 means none.
    proj_clip: float = 0.0
    # For int8 input: of each gate before layer normalization, and of the output before projection.
    gate_quants: tuple[Quant | None, ...] = ()
    hidden_quant: Quant | None = None
    product_quants: tuple[ProductQuants, ...] = ()  # For each gate. They select the 8x8->8 form.

    @property
    def name(self) -> str:
        return self.named("lstm")

    def configure(self, x: TensorType, *rest: TensorType | None) -> tuple[TensorType, ...]:
        operands = by_name((x, *rest))
        checks.require_dtype(self.name, "the input", x, [FLOAT32, INT8])
        if not (self.cell_clip >= 0 and self.proj_clip >= 0):
            raise ShapeError(f"{self.name}: clips {self.cell_clip} and {self.proj_clip} must not be negative")
        for role, per_gate in (("input", operands.weights), ("recurrent", operands.recurrent)):
            if "output" not in per_gate:
                raise ShapeError(f"{self.name}: the output gate's {role} weights must be given")
            if role == "input" or len(per_gate["output"].shape) != 1:
                checks.require_rank(self.name, f"the {role} weights", per_gate["output"], 2)
        cells, outputs = operands.widths
        self.check_input(x, len(GATES) * cells)
        check_indexable(self.name, TensorType((len(GATES) * cells, max(outputs, x.shape[-1])), FLOAT32))
        self._check_operands(x, operands, cells, outputs)
        self.check_state("the output state", operands.state, x, outputs, x.dtype)
        self.check_state("the cell state", operands.cell, x, cells, INT16 if x.dtype == INT8 else FLOAT32)
        if x.dtype == INT8:
            self._check_quantization(x, operands)
        if self.product_quants:
            self._check_narrow_form(x, operands)
        return self.result_types(x, outputs, operands.state, operands.cell)

    def _check_operands(
        self, x: TensorType, operands: Operands[TensorType], cells: Length, outputs: Length
    ) -> None:
        is_integer, weights = x.dtype == INT8, operands.weights["output"]
        checks.require_dtype(
            self.name, "the input weights", weights, [INT8] if is_integer else REAL_WEIGHT_TYPES
        )
        bias_type = INT32 if is_integer else FLOAT32
        gates = GATES if "input" in operands.weights else GATES[1:]
        diagonal = operands.recurrent_of_rank(1)
        if diagonal and (is_integer or cells != outputs):
            raise UnsupportedError(
                f"{self.name}: diagonal recurrent weights need float input and as many outputs as cells, "
                f"not {x.dtype} input, {outputs} outputs and {cells} cells"
            )
        dense = tuple(gate for gate in gates if gate not in diagonal)
        for role, per_gate, wanted, shape, dtype in (
            ("input weights", operands.weights, gates, (cells, x.shape[-1]), weights.dtype),
            ("recurrent weights", operands.recurrent, dense, (cells, outputs), weights.dtype),
            ("diagonal recurrent weights", diagonal, tuple(diagonal), (cells,), FLOAT32),
            ("bias", operands.bias, gates, (cells,), bias_type),
            (
                "peephole",
                operands.peephole,
                _peeping(gates, operands),
                (cells,),
                INT16 if is_integer else weights.dtype,
            ),
            (
                "layer norm",
                operands.norm,
                gates if operands.norm else (),
                (cells,),
                INT16 if is_integer else FLOAT32,
            ),
        ):
            if "input" in per_gate and "input" not in gates:
                raise ShapeError(
                    f"{self.name}: the input gate has no input weights, so it cannot have {role}"
                )
            for gate in wanted:
                self.check_weights(f"the {gate} gate's {role}", per_gate.get(gate), shape, dtype)
        if operands.projection or operands.projection_bias or cells != outputs:
            self.check_weights("the projection weights", operands.projection, (outputs, cells), weights.dtype)
        if operands.projection_bias:
            self.check_weights("the projection bias", operands.projection_bias, (outputs,), bias_type)

    def _check_quantization(self, x: TensorType, operands: Operands[TensorType]) -> None:
        if self.activation != "tanh":
            raise UnsupportedError(
                f"{self.name}: with int8 input the activation is 'tanh', not {self.activation!r}"
            )
        checks.per_tensor(self.name, "the input", x.quant)
        checks.per_tensor(self.name, "the output state", operands.state.quant)
        cell_quant = checks.per_tensor(self.name, "the cell state", operands.cell.quant)
        if cell_exponent(cell_quant.scale) is None:
            raise QuantizationError(
                f"{self.name}: cell scale {cell_quant.scale} must be a power of two from 2**-15 to 2**-9"
            )
        if self.hidden_quant is not None or (operands.projection and not self.product_quants):
            fitted(checks.per_tensor(self.name, "the hidden state", self.hidden_quant), (), INT8, self.name)
        gate_quants = dict(zip(GATES, self.gate_quants, strict=False))
        for gate in operands.norm:
            checks.per_tensor(self.name, f"the {gate} gate before layer normalization", gate_quants.get(gate))

    def _check_narrow_form(self, x: TensorType, operands: Operands[TensorType]) -> None:
        checks.require_dtype(self.name, "in the 8x8->8 form, the input", x, [INT8])
        if "input" in operands.weights or operands.peephole or not (operands.norm and operands.projection):
            raise UnsupportedError(
                f"{self.name}: the 8x8->8 form has layer normalization and a projection, "
                "and neither an input gate nor peepholes"
            )
        if operands.cell.quant and operands.cell.quant.scale != 2.0**-15:
            raise QuantizationError(
                f"{self.name}: in the 8x8->8 form the cell scale is 2**-15, not {operands.cell.quant.scale}"
            )
        for gate, quants in zip(GATES[1:], self.product_quants[1:], strict=True):
            for quant in quants:
                fitted(
                    checks.per_tensor(self.name, f"the {gate} gate's products", quant), (), INT8, self.name
                )

    def lower(
        self, results: tuple[Value, ...], x: Value, *rest: Value | None, further: Sequence[Inflow] = ()
    ) -> Iterator[Work]:
        operands = by_name((x, *rest))
        if not x.size:
            yield from unchanged(results, operands.state, operands.cell)
            return
        task = self.recurrence("lstm", results, x, state=operands.state, cell=operands.cell)
        cells = task.scalars["cells"] = operands.widths[0]
        diagonal, is_narrow = operands.recurrent_of_rank(1), bool(self.product_quants)
        task.constants.update(
            gates=tuple(operands.weights), diagonal_gates=tuple(diagonal), is_narrow=is_narrow
        )
        weights = yield from stacked(operands.weights)
        bias: Value | None = yield from stacked(operands.bias)
        for name, per_gate in (
            ("recurrent", operands.recurrent_of_rank(2)),
            ("diagonal", diagonal),
            ("peephole", operands.peephole),
            ("norm", operands.norm),
        ):
            if per_gate:
                task.inputs[name] = yield from stacked(per_gate)
        if operands.norm and bias:
            task.inputs["norm_bias"], bias = bias, None
            shape = (task.sequences, len(operands.norm), 3)
            task.outputs["moments"] = Value(
                TensorType(shape, FLOAT32 if is_narrow else task.inputs["norm_bias"].dtype)
            )
        task.outputs["sums"] = Value(TensorType((task.sequences, weights.shape[0]), operands.cell.dtype))
        if operands.projection:
            projection = operands.projection
            task.inputs["projection"] = (
                (yield from as_int8(projection)) if projection.dtype == UINT8 else projection
            )
            task.outputs["hidden"] = Value(
                TensorType((task.sequences, cells), INT16 if is_narrow else x.dtype)
            )
        if operands.projection_bias:
            task.inputs["projection_bias"] = operands.projection_bias
        if x.dtype == INT8:
            cell = self._integer_cell(task, operands)
            cell.add_gates()
            cell.add_cell(self.cell_clip)
            cell.add_output(results[0], self.hidden_quant, self.proj_clip)
            yield cell.inflow(x, weights, bias)
        else:
            self._add_real_scalars(task, operands)
            yield from self.add_real_inflow(task, [Inflow(x, weights), *further], bias, max(operands.widths))
        _add_phases(task, operands)
        yield task

    def _integer_cell(self, task: Recurrence, operands: Operands[Value]) -> IntegerCell:
        gate_quants = dict(zip(GATES, self.gate_quants, strict=False))
        if self.product_quants:
            return NarrowCell(task, operands, gate_quants, dict(zip(GATES, self.product_quants, strict=True)))
        return IntegerCell(task, operands, gate_quants)

    def _add_real_scalars(self, task: Recurrence, operands: Operands[Value]) -> None:
        task.scalars["cell_clip"] = self.cell_clip or math.inf
        for role, per_gate in (("recurrent", operands.recurrent), ("peephole", operands.peephole)):
            task.scalars.update({f"{gate}_{role}_factor": scale_of(it) for gate, it in per_gate.items()})
        if operands.projection:
            task.scalars["projection_factor"] = scale_of(operands.projection)
            task.scalars["projection_clip"] = self.proj_clip or math.inf


def _add_phases(task: Recurrence, operands: Operands[Value]) -> None:
    cells, outputs = operands.widths
    if operands.recurrent_of_rank(2):
        task.add_product_phases("sums", cells, Product("recurrent", "state"))
    else:
        task.phases.append(Phase("sums", cells))
    if operands.norm:
        task.phases.append(Phase("moments", len(operands.norm) - 1, 2 * cells))
    task.phases.append(Phase("cell", cells, can_join=not operands.norm))
    if operands.norm:
        task.phases.append(Phase("output_moments", 1, 2 * cells))
    task.phases.append(Phase("output", cells, can_join=not operands.norm))
    if operands.projection:
        task.add_product_phases("projection", outputs, Product("projection", "hidden"))


def _peeping(gates: tuple[str, ...], operands: Operands[TensorType]) -> tuple[str, ...]:
    return tuple(gate for gate in gates if gate != "update" and operands.peephole)
