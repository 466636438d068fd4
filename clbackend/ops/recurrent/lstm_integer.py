"""The parameters of the LSTM with int8 input, weights and output, and an int16 cell."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from clbackend.fixedpoint import quantize_multiplier
from clbackend.ir.quant import Quant
from clbackend.ir.sizes import Length
from clbackend.ir.values import INT16, INT32, TensorType, Value
from clbackend.kernels.expression import Result
from clbackend.kernels.recurrence import Recurrence
from clbackend.kernels.work import Work
from clbackend.ops.elementwise.add import exact_log2
from clbackend.ops.helpers.accumulation import add_bias, bias_bound, products_bound
from clbackend.ops.helpers.requantize import requantize, zero_of
from clbackend.ops.helpers.weighted import sum_products
from clbackend.ops.nn.fully_connected import matrix_product
from clbackend.ops.recurrent.base import scale_of
from clbackend.ops.recurrent.gates import Operands
from clbackend.ops.recurrent.sigmoids import logistic_table, tanh_table

GATE_SCALE = 2.0**-12


def cell_exponent(scale: float) -> int | None:
    """The logarithm of the cell state's scale, if the cell can have that scale."""
    exponent = exact_log2(scale)
    return exponent if exponent is not None and -15 <= exponent <= -9 else None


def ratio(a: float, b: float, divisor: float) -> float:
    """`a * b / divisor` in float32, as the reference has it, but finite."""
    with np.errstate(over="ignore", under="ignore"):
        return min(float(np.float32(a) * np.float32(b) / np.float32(divisor)), 2.0**31)


@dataclass(frozen=True)
class IntegerCell:
    """Adds to `task` the tables and scalars that `kernels_cl/recurrent/integer.cl.mako` names."""

    task: Recurrence
    operands: Operands[Value]
    gate_quants: dict[str, Quant | None]

    @property
    def exponent(self) -> int:
        exponent = cell_exponent(scale_of(self.operands.cell))
        assert exponent is not None
        return exponent

    def inflow(self, x: Value, weights: Value, bias: Value | None) -> Work:
        filters, depth = weights.shape
        inflow = self.task.inputs["inflow"] = Value(TensorType((x.size // depth, filters), INT16))
        reals = [
            ratio(scale_of(it), scale_of(x), self._inflow_scale(gate))
            for gate, it in self.operands.weights.items()
        ]
        result = Result(INT32)
        by_filter, bound = np.repeat(reals, filters // len(reals)), products_bound(x, weights, (1,))
        epilogue = requantize(add_bias(result, bias), by_filter, inflow.type, bound=bound + bias_bound(bias))
        return sum_products(
            matrix_product(inflow.shape[0], filters, depth), inflow, x, weights, result, epilogue
        )

    def add_gates(self) -> None:
        self.task.inputs.update(logistic_table=logistic_table(), tanh_table=tanh_table(3))
        self.task.scalars["state_zero"] = zero_of(self.operands.state.type)
        for gate, weights in self.operands.recurrent.items():
            real = self._to_gate(gate, weights, scale_of(self.operands.state))
            self._factor(f"{gate}_recurrent", real, bound=weights.shape[1] * 255 * 128)
        for gate, weights in self.operands.peephole.items():
            self._factor(f"{gate}_peephole", self._to_gate(gate, weights, 2.0**self.exponent))
        for gate, weights in self.operands.norm.items():
            self._factor(f"{gate}_norm", scale_of(weights) / GATE_SCALE)
        if self.operands.norm:
            guards = [ratio(10000, scale_of(it), 1) for it in self.operands.norm.values()]
            self.task.inputs["least_variances"] = Value.constant(np.clip(guards, 1, 2**31 - 1).astype(INT32))

    def add_cell(self, clip: float) -> None:
        self.task.inputs["cell_tanh_table"] = tanh_table(15 + self.exponent)
        self.task.scalars["update_shift"] = 30 + self.exponent
        self._bounds("cell", clip, self.operands.cell)

    def add_output(self, y: Value, hidden: Quant | None, clip: float) -> None:
        state, projection = self.operands.state, self.operands.projection
        hidden = hidden or state.quant
        assert hidden is not None
        self._factor("hidden", ratio(2.0**-15, 2.0**-15, hidden.scale), bound=2**30)
        self.task.scalars["hidden_zero"] = hidden.zero_point
        if projection:
            # The reference negates this intermediate's zero point, which moves where it saturates.
            self.task.scalars["hidden_zero"] = -hidden.zero_point
            self._factor("projection", ratio(scale_of(projection), hidden.scale, scale_of(state)))
            self._bounds("projection", clip, y if y.quant else state)

    def _gate_scale(self, gate: str) -> float:
        quant = self.gate_quants.get(gate) if self.operands.norm else None
        return float(quant.scale) if quant else GATE_SCALE

    def _inflow_scale(self, gate: str) -> float:
        return self._gate_scale(gate)

    def _to_gate(self, gate: str, weights: Value, scale: float) -> float:
        return ratio(scale_of(weights), scale, self._gate_scale(gate))

    def _factor(self, name: str, real: float, bound: Length = 2**31) -> None:
        """A `bound` on what it multiplies may buy shorter arithmetic."""
        scalars = self.task.scalars
        scalars[f"{name}_factor"], shift = quantize_multiplier(real)
        if bound <= 2**30 and -31 < shift < 0:
            scalars[f"{name}_factor_right"] = -shift
        elif shift >= 0 and bound < 2**31 >> shift:
            scalars[f"{name}_factor_left"] = shift
        else:
            scalars[f"{name}_factor_shift"] = shift

    def _bounds(self, name: str, clip: float, clipped: Value) -> None:
        """A clip bounds the stored value, whatever its zero point. One below a single step has no effect."""
        limits = np.iinfo(clipped.dtype)
        steps = min(int(ratio(clip, 1, scale_of(clipped))), limits.max)
        scalars = self.task.scalars
        scalars[f"{name}_low"], scalars[f"{name}_high"] = (
            (-steps, steps) if steps else (limits.min, limits.max)
        )
