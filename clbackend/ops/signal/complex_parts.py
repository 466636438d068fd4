"""REAL, IMAG and COMPLEX_ABS."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from clbackend.ir.values import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, TensorType, Value
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import primitive
from clbackend.kernels.work import Pointer, Work, launch
from clbackend.ops.elementwise.conversion import complex_parts
from clbackend.ops.helpers.checks import require_dtype
from clbackend.ops.operator import Operator

_PART_TYPES = {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}


@dataclass(frozen=True)
class ComplexPart(Operator):
    part: Literal["real", "imag", "complex_abs"]

    @property
    def name(self) -> str:
        return self.part

    def configure(self, x: TensorType) -> TensorType:
        require_dtype(self.name, "the input", x, _PART_TYPES)
        return TensorType(x.shape, _PART_TYPES[x.dtype], layout=x.layout)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        if x.dtype == COMPLEX128:  # No register holds one.
            yield launch(
                "signal/wide_part", y.size, reads={"x": Pointer(x, FLOAT64)}, writes={"y": y}, part=self.part
            )
        elif self.part == "complex_abs":
            yield Map(y, primitive("spectra.magnitude", FLOAT32, *complex_parts(x)))
        else:
            yield Map(y, complex_parts(x)[self.part == "imag"])
