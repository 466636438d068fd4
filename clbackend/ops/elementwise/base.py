"""What elementwise operators share: broadcasting, the rules for types, and folding."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from clbackend.ir.free_elements import Elements, SizeRule
from clbackend.ir.quant import Quant
from clbackend.ir.values import (
    BFLOAT16,
    BOOL,
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT2,
    INT4,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT4,
    UINT8,
    UINT16,
    UINT32,
    UINT64,
    Array,
    DType,
    TensorType,
    Value,
)
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Expression, primitive, substitute
from clbackend.kernels.work import Work
from clbackend.ops.elementwise.conversion import as_type
from clbackend.ops.elementwise.domain import Forbidden
from clbackend.ops.elementwise.functions import FUNCTIONS
from clbackend.ops.elementwise.size_rules import element_rule, function_rule
from clbackend.ops.elementwise.small_floats import SMALL_FLOATS
from clbackend.ops.helpers import checks
from clbackend.ops.helpers.requantize import ACTIVATIONS, check_activation, finite_bounds, integer_bounds
from clbackend.ops.operator import Operator, Order

NUMBERS = (FLOAT32, INT8, UINT8, INT16, INT32, INT64)
EVERY_TYPE = (*NUMBERS, BOOL)
COMPUTABLE = (*EVERY_TYPE, UINT16, UINT32, UINT64)  # Those that plain OpenCL C has arithmetic for.
# Those that a register holds, with or without arithmetic.
CONVERTIBLE = (*COMPUTABLE, INT4, UINT4, INT2, *SMALL_FLOATS, FLOAT64, COMPLEX64)
HALVES = (FLOAT16, BFLOAT16)

# Broadcasting can make two small constants into a huge one, which the device had better compute.
_MOST_ELEMENTS_GAINED_BY_FOLDING = 2**16


class Elementwise(Operator):
    """An operator over inputs that broadcast as in NumPy."""

    in_place = True
    takes_scores = True
    # Whether it takes HALVES. The methods below then see float32, and their result is rounded once.
    widens_halves: ClassVar[bool] = False
    # Whether an infinite result becomes the greatest float, as in the reference's four basic operators.
    stays_finite: ClassVar[bool] = False

    @abstractmethod
    def element_type(self, *inputs: Any, **_: Any) -> tuple[DType, Quant | None]:
        """Check the inputs' TensorTypes, and give the result's type and quantization."""

    @abstractmethod
    def expression(self, *values: Any, **_: Any) -> Expression:
        """One element of the result, given the result's TensorType and then the input Values."""

    def evaluate(self, *values: Any, **_: Any) -> Array | None:
        """`expression` in NumPy, for constant inputs; None leaves them to the device."""
        return None

    def forbidden(self, *inputs: Any, **_: Any) -> Forbidden | None:
        """The elements of the input Values that have no result. `expression` must still not trap on them."""
        return None

    def configure(self, *inputs: TensorType) -> TensorType:
        if self.is_widened(*inputs):
            checks.require_same_dtype(self.name, *inputs)
            y = self.configure(*(replace(it, dtype=FLOAT32) for it in inputs))
            return replace(y, dtype=inputs[0].dtype) if y.dtype == FLOAT32 else y
        dtype, quant = self.element_type(*inputs)
        shape = checks.broadcast_shape(self.name, *inputs)
        return TensorType(shape, dtype, quant, checks.common_layout(self.name, *inputs))

    def before_transpose(self, order: Order) -> Operator | None:
        return self

    def lower(self, y: Value, *inputs: Value) -> Iterator[Work]:
        if forbidden := self.forbidden(*inputs):
            yield from forbidden.check()
        expression = self._half_expression if self.is_widened(*inputs) else self.expression
        yield Map(y, expression(y.type, *inputs))

    def fold(self, y: Value, *inputs: Value) -> Array | None:
        is_huge = y.size > max(it.size for it in inputs) + _MOST_ELEMENTS_GAINED_BY_FOLDING
        if is_huge or self.is_widened(*inputs):
            return None
        if forbidden := self.forbidden(*inputs):
            forbidden.check()
        with np.errstate(all="ignore"):
            result = self.evaluate(y.type, *inputs)
            return None if result is None else np.asarray(result).astype(y.dtype, order="C")

    def is_widened(self, *inputs: TensorType | Value) -> bool:
        return self.widens_halves and any(it.dtype in HALVES for it in inputs)

    def _half_expression(self, y: TensorType, *inputs: Value) -> Expression:
        stand_ins = {it: Value(replace(it.type, dtype=FLOAT32)) for it in inputs}
        wide = self.expression(replace(y, dtype=FLOAT32), *(stand_ins[it] for it in inputs))
        wide = substitute(wide, {stand_in: as_type(it, FLOAT32) for it, stand_in in stand_ins.items()})
        if self.stays_finite:
            greatest = SMALL_FLOATS[y.dtype].greatest
            wide = primitive("basic.clamp", FLOAT32, wide, -greatest, greatest)
        return as_type(wide, y.dtype)


@dataclass(frozen=True)
class Arithmetic(Elementwise):
    """Inputs and a result of one type, on which the arithmetic is either plain or quantized."""

    plain_types: ClassVar[tuple[DType, ...]] = (FLOAT32,)
    quantized_types: ClassVar[tuple[DType, ...]] = checks.QUANTIZED
    # Whether the zero point of an int16 input, and that of an int16 result, must be 0.
    symmetric_inputs: ClassVar[bool] = True
    symmetric_result: ClassVar[bool] = True

    out_quant: Quant | None = None
    activation: str | None = None

    @property
    def function(self) -> str:
        """Its row of `FUNCTIONS`."""
        return self.name

    def plain(self, *values: Expression) -> Expression:
        """The result before its activation."""
        return FUNCTIONS[self.function].build(*values)

    def quantized(self, *values: Any, **_: Any) -> Expression:
        """The stored result, activation included. Takes what `expression` takes."""
        raise NotImplementedError

    def default_quant(self, x: TensorType) -> Quant | None:
        """The result's quantization where the caller gives none."""
        return None

    def is_quantized(self, *tensors: TensorType) -> bool:
        dtype = tensors[0].dtype
        if dtype in self.plain_types and dtype in self.quantized_types:
            return self.out_quant is not None or any(it.quant for it in tensors)
        return dtype in self.quantized_types

    def element_type(self, *inputs: TensorType) -> tuple[DType, Quant | None]:
        first = inputs[0]
        check_activation(self.name, self.activation)
        checks.require_same_dtype(self.name, *inputs)
        halves = HALVES if self.widens_halves else ()
        checks.require_dtype(
            self.name, "the input", first, dict.fromkeys(self.plain_types + halves + self.quantized_types)
        )
        if not self.is_quantized(*inputs):
            if self.out_quant is not None:
                checks.output_quant(self.name, first.dtype, self.out_quant)
            return first.dtype, None
        for position, tensor in enumerate(inputs):
            role = f"input {position}" if len(inputs) > 1 else "the input"
            check_quantized(self.name, role, tensor, symmetric=self.symmetric_inputs)
        wanted = self.default_quant(first) if self.out_quant is None else self.out_quant
        quant = checks.output_quant(self.name, first.dtype, wanted)
        check_quantized(self.name, "the result", replace(first, quant=quant), symmetric=self.symmetric_result)
        return first.dtype, quant

    def expression(self, y: TensorType, *inputs: Value) -> Expression:
        if self.is_quantized(*(it.type for it in inputs)):
            return self.quantized(y, *inputs)
        result, bounds = self.plain(*inputs), self._plain_bounds(y)
        return result if bounds is None else primitive("basic.clamp", y.dtype, result, *bounds)

    def evaluate(self, y: TensorType, *inputs: Value) -> Array | None:
        on_host = FUNCTIONS[self.function].on_host
        # NumPy may fuse the multiplications and additions of a complex product.
        if on_host is None or y.dtype == COMPLEX64 or self.is_quantized(*(it.type for it in inputs)):
            return None
        result, bounds = on_host(*(it.data for it in inputs)), self._plain_bounds(y)
        return np.asarray(result if bounds is None else np.clip(result, *bounds))

    def size_rule(self, y: Value, *inputs: Value) -> SizeRule | None:
        rule, bounds = function_rule(self.function, y, inputs), self._plain_bounds(y.type)
        if rule is None or bounds is None:
            return rule
        low, high = bounds.tolist()
        raised, lowered = (element_rule(name, y.dtype, y.dtype, y.dtype) for name in ("maximum", "minimum"))

        def clamped(*operands: Elements) -> Elements | None:
            results = rule(*operands)
            return results and [lowered(raised(result, low), high) for result in results]

        return clamped

    def _plain_bounds(self, y: TensorType) -> Array | None:
        if y.dtype == FLOAT32 and self.stays_finite:
            return finite_bounds(self.activation)
        if self.activation is None:
            return None
        if y.dtype == FLOAT32:
            return np.array(ACTIVATIONS[self.activation], FLOAT32)
        bounds = np.array(integer_bounds(replace(y, quant=None), self.activation))
        return bounds.astype(INT64 if y.dtype == UINT32 else y.dtype)  # As scalars, uint32 would wrap.


def check_quantized(owner: str, role: str, tensor: TensorType, *, symmetric: bool = True) -> None:
    quant = checks.per_tensor(owner, role, tensor.quant)
    if symmetric and tensor.dtype == INT16:
        checks.require_symmetric(owner, role, quant)


def scale_of(tensor: TensorType | Value) -> float:
    """The scale of a tensor that `check_quantized` has passed."""
    assert tensor.quant is not None
    return float(tensor.quant.scale)
