"""Expressions as CPUs evaluate them best."""

from __future__ import annotations

from clbackend.ir.values import INT8, INT32, UINT8
from clbackend.kernels.cpu.byte_products import with_byte_products
from clbackend.kernels.expression import Expression, Result, operands_if, primitive


def for_cpu(expression: Expression) -> Expression:
    """The same results, for a kernel that stores them. See lib/to_byte.cl.mako."""
    expression = with_byte_products(expression)
    scaled, *bounds = operands_if(expression, "fixedpoint.saturate", 4)
    if scaled is None or expression.dtype not in (INT8, UINT8):
        return expression
    total, multiplier, right = operands_if(scaled, "fixedpoint.scale_down", 3, signed=False)
    products, bias = operands_if(total, "basic.add", 2)
    # `scale_down` has a bound on their magnitudes' sum, so adding them does not wrap.
    if isinstance(products, Result) and bias and products.dtype == bias.dtype == INT32:
        operands, function = [products, bias, multiplier, right, *bounds], "fixedpoint.sum_to_byte"
    else:
        operands, function = [scaled, *bounds], "fixedpoint.to_byte"
    return primitive(function, expression.dtype, *filter(None, operands), element=expression.dtype)
