"""The operator that applies one of `FUNCTIONS` to stored values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from clbackend.errors import QuantizationError
from clbackend.ir.free_elements import SizeRule
from clbackend.ir.quant import Quant
from clbackend.ir.values import BOOL, FLOAT32, INT32, INT64, Array, DType, TensorType, Value
from clbackend.kernels.expression import Expression, Scalar
from clbackend.ops.elementwise.base import COMPUTABLE, CONVERTIBLE, HALVES, Elementwise
from clbackend.ops.elementwise.domain import Forbidden
from clbackend.ops.elementwise.functions import FUNCTIONS
from clbackend.ops.elementwise.size_rules import function_rule
from clbackend.ops.helpers.checks import per_tensor, require_dtype, require_same_dtype

# What becomes of the operands' quantization. Where it must be alike, the result has it too.
Quants = Literal["ignored", "alike", "refused"]


@dataclass(frozen=True)
class Pointwise(Elementwise):
    """Its operands share a type, but for a condition. The fields after `function` are a format's habits."""

    function: str
    known_as: str
    dtypes: tuple[DType, ...]  # Halves among them are computed as float32, and rounded once.
    quants: Quants
    passes_numbers: bool  # Whether a constant of one element is a kernel's argument, and not a tensor.

    @property
    def name(self) -> str:
        return self.known_as

    def is_widened(self, *inputs: TensorType | Value) -> bool:
        return self.function != "choose" and any(
            it.dtype in HALVES and it.dtype in self.dtypes for it in inputs
        )

    def element_type(self, *inputs: TensorType) -> tuple[DType, Quant | None]:
        if self.function == "choose":
            require_dtype(self.name, "the condition", inputs[0], (BOOL,))
            inputs = inputs[1:]
        if self.quants == "refused" and any(it.quant for it in inputs):
            raise QuantizationError(f"{self.name}: it has no quantized form; dequantize the input first")
        for tensor in inputs:
            require_dtype(self.name, "the input", tensor, self.dtypes)
        require_same_dtype(self.name, *inputs)
        quant = self._shared_quant(*inputs) if self.quants == "alike" else None
        return (BOOL, None) if FUNCTIONS[self.function].gives_bool else (inputs[0].dtype, quant)

    def expression(self, y: TensorType, *inputs: Value) -> Expression:
        return FUNCTIONS[self.function].build(*(map(as_number, inputs) if self.passes_numbers else inputs))

    def evaluate(self, y: TensorType, *inputs: Value) -> Array | None:
        on_host = FUNCTIONS[self.function].on_host
        result = on_host and on_host(*(it.data for it in inputs))
        return None if result is None else np.asarray(result)

    def size_rule(self, y: Value, *inputs: Value) -> SizeRule | None:
        return function_rule(self.function, y, inputs)

    def forbidden(self, *inputs: Value) -> Forbidden | None:
        forbidden = FUNCTIONS[self.function].forbidden
        return forbidden(self.name, inputs[1]) if forbidden and inputs[1].dtype.kind != "f" else None

    def _shared_quant(self, a: TensorType, b: TensorType) -> Quant | None:
        if a.quant != b.quant:
            raise QuantizationError(
                f"{self.name}: {a.dtype} inputs must be quantized alike, not {a.quant} and {b.quant}"
            )
        return a.quant and per_tensor(self.name, "the input", a.quant)


def as_number(x: Value) -> Expression:
    """A constant of one element as a kernel's argument, if it can be one."""
    is_number = x.is_constant and x.size == 1 and x.dtype in (FLOAT32, INT32, INT64)
    return Scalar(x.data.ravel()[0]) if is_number else x


@cache
def plain(function: str) -> Pointwise:
    """For every type that the function takes, and tensors that have no quantization."""
    computable = tuple(dtype for dtype in COMPUTABLE if dtype.kind in FUNCTIONS[function].kinds)
    dtypes = CONVERTIBLE if function == "choose" else computable
    return Pointwise(function, function, dtypes, "ignored", passes_numbers=True)
