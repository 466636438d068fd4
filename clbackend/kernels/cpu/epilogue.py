"""Expressions as CPUs evaluate them best."""

from __future__ import annotations

from collections.abc import Sequence

from clbackend.ir.values import INT8, INT32, UINT8
from clbackend.kernels.cpu.byte_products import with_byte_products
from clbackend.kernels.expression import Expression, Result, numbers_of, operands_if, primitive

_Form = tuple[str, Sequence[Expression | None]]  # A primitive, and its operands before the bounds.


def for_cpu(expression: Expression) -> Expression:
    """The same results, for a kernel that stores them. See lib/to_byte.cl.mako."""
    expression = with_byte_products(expression)
    scaled, *bounds = operands_if(expression, "fixedpoint.saturate", 4)
    if scaled is None or expression.dtype not in (INT8, UINT8):
        return expression
    function, operands = _as_sum(scaled) or _as_product(scaled, bounds[0]) or ("fixedpoint.to_byte", [scaled])
    known = filter(None, (*operands, *bounds))
    return primitive(function, expression.dtype, *known, element=expression.dtype)


def _as_sum(scaled: Expression) -> _Form | None:
    """`scale_down` has a bound on the magnitudes of the products and the bias, so their sum does not wrap."""
    total, multiplier, right = operands_if(scaled, "fixedpoint.scale_down", 3, signed=False)
    products, bias = operands_if(total, "basic.add", 2)
    is_sum = isinstance(products, Result) and bias and products.dtype == bias.dtype == INT32
    return ("fixedpoint.sum_to_byte", [products, bias, multiplier, right]) if is_sum else None


def _as_product(scaled: Expression, low: Expression | None) -> _Form | None:
    x, multiplier, shift = operands_if(scaled, "fixedpoint.multiply", 3)
    rises_from_zero = _is_unsigned(multiplier) and _is_unsigned(low)
    return ("fixedpoint.product_to_byte", [x, multiplier, shift]) if rises_from_zero else None


def _is_unsigned(node: Expression | None) -> bool:
    """Whether it is known to be 0 or more."""
    numbers = None if node is None else numbers_of(node)
    return numbers is not None and bool((numbers >= 0).all())
