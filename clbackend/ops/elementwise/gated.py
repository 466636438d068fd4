"""An 8-bit tensor times a tabulated function of itself, as swish is written: one table serves for both."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from clbackend.ir.quant import Quant
from clbackend.ir.values import DType, TensorType, Value
from clbackend.kernels.expression import Expression
from clbackend.ops.elementwise.base import Elementwise, scale_of
from clbackend.ops.elementwise.scaling import every_value, scaled_on_host
from clbackend.ops.elementwise.tables import look_up
from clbackend.ops.helpers.requantize import centered_bounds, zero_of


@dataclass(frozen=True)
class Gated(Elementwise):
    """MUL of `x` by `gates[x]`, with MUL's own rounding. Only a graph pass makes one."""

    name = "mul"
    gates: tuple[int, ...]  # For each value of `x`, in rising order.
    gate_quant: Quant
    out_quant: Quant
    activation: str | None

    def element_type(self, x: TensorType) -> tuple[DType, Quant | None]:
        return x.dtype, self.out_quant

    def expression(self, y: TensorType, x: Value) -> Expression:
        products = (every_value(x.dtype) - zero_of(x)) * (np.array(self.gates) - self.gate_quant.zero_point)
        scaled = scaled_on_host(products, scale_of(x) * self.gate_quant.scale / scale_of(y))
        return look_up(x, y, np.clip(scaled, *centered_bounds(y, self.activation)) + zero_of(y))
