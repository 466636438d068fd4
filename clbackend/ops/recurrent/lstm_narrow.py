"""The parameters of the LSTM's 8x8->8 form, which rounds each matrix product to 8 bits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from clbackend.fixedpoint import quantize_multiplier
from clbackend.ir.quant import Quant
from clbackend.ir.values import Value
from clbackend.ops.helpers.accumulation import wide_factors
from clbackend.ops.helpers.requantize import zero_of
from clbackend.ops.recurrent.base import scale_of
from clbackend.ops.recurrent.lstm_integer import GATE_SCALE, IntegerCell, ratio
from clbackend.ops.recurrent.sigmoids import truncated_logistic_table, truncated_tanh_table

# Of a gate's product with the input, and of that with the state.
ProductQuants = tuple[Quant | None, Quant | None]

# With this factor or a larger one, every sum but zero saturates an 8-bit result.
_SATURATING_SCALE = 2.0**9


@dataclass(frozen=True)
class NarrowCell(IntegerCell):
    """Adds to `task` what `kernels_cl/recurrent/narrow.cl.mako` names."""

    product_quants: dict[str, ProductQuants]

    def add_gates(self) -> None:
        task, state = self.task, self.operands.state
        task.inputs.update(logistic_table=truncated_logistic_table(), tanh_table=truncated_tanh_table(3))
        task.scalars["state_zero"] = zero_of(state.type)
        for gate, weights in self.operands.recurrent.items():
            task.scalars[f"{gate}_norm_factor"] = (
                min(scale_of(self.operands.norm[gate]), 2.0**31) / GATE_SCALE
            )
            of_input, of_state = self._quants(gate)
            self._share(gate, "input", of_input)
            self._share(gate, "state", of_state)
            self._factor(f"{gate}_recurrent", ratio(scale_of(weights), scale_of(state), of_state.scale))

    def add_cell(self, clip: float) -> None:
        self.task.inputs["cell_tanh_table"] = truncated_tanh_table(0)
        self.task.scalars["update_shift"] = 15
        self._bounds("cell", clip if clip < 1 else 0, self.operands.cell)

    def add_output(self, y: Value, hidden: Quant | None, clip: float) -> None:
        state, projection = self.operands.state, self.operands.projection
        assert projection
        real = ratio(scale_of(projection), 2.0**-15, scale_of(state))
        (factor,), (right,) = wide_factors(np.array([min(real, _SATURATING_SCALE)]))
        self.task.scalars.update(projection_factor=factor, projection_right=right)
        self._bounds("projection", clip, y if y.quant else state)

    def _inflow_scale(self, gate: str) -> float:
        return float(self._quants(gate)[0].scale)

    def _quants(self, gate: str) -> tuple[Quant, Quant]:
        of_input, of_state = self.product_quants[gate]
        assert of_input and of_state
        return of_input, of_state

    def _share(self, gate: str, source: str, product: Quant) -> None:
        name, scalars = f"{gate}_{source}_share", self.task.scalars
        scalars[name], scalars[f"{name}_shift"] = quantize_multiplier(
            ratio(product.scale, 1, self._gate_scale(gate))
        )
        scalars[f"{name}_low"] = -128 - product.zero_point
