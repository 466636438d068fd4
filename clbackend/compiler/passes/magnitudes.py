"""How large an expression's result may grow, and which of its operands it must have in full precision."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from clbackend.ir.sizes import is_free
from clbackend.ir.values import FLOAT32, Value
from clbackend.kernels.expression import Expression, Primitive, Scalar, number_of, primitives_of, walk

# The steps that layers and activations are made of. Each gives its magnitude from those of its operands.
_STEPS: dict[str, Callable[..., float]] = {
    "basic.add": lambda a, b: a + b,
    "basic.subtract": lambda a, b: a + b,
    "basic.multiply": lambda a, b: a * b if a and b else 0.0,
    "basic.clamp": lambda x, low, high: min(x, max(low, high)),
    "floats.negate": lambda x: x,
    "floats.gelu": lambda x: x,
    "floats.hard_swish": lambda x: x,
    "floats.or_nan": lambda x, other: x,
    "floats.logistic": lambda x: 1.0,
    "floats.error_function": lambda x: 1.0,
    "floats.hyperbolic_tangent": lambda x: 1.0,
    "signs.elu": lambda x: x,
    "logic.if_less": lambda a, b, then, otherwise: max(then, otherwise),
    "logic.choose": lambda condition, then, otherwise: max(then, otherwise),
    "tanh": lambda x: 1.0,
    "fabs": lambda x: x,
}


def _rule(step: Primitive) -> Callable[..., float] | None:
    """None for a step that magnifies a rounding or has no bound, such as a sine, a power or a cast."""
    if step.dtype != FLOAT32:
        return None
    if step.function in ("floats.divide", "floats.settle_quotient"):
        divisor = number_of(step.operands[-1])
        return (lambda *operands: operands[-2] / abs(divisor)) if divisor else None
    return _STEPS.get(str(dict(step.options).get("called", step.function)))


def magnitude_of(expression: Expression, of_leaf: Callable[[Expression], float]) -> float:
    """A bound, which may be infinite. `of_leaf` gives that of each operand which the host does not know."""
    found: dict[Expression, float] = {}
    for node in walk(expression):
        if isinstance(node, Primitive):
            rule = _rule(node)
            bound = rule(*(found[it] for it in node.operands)) if rule else math.inf
        elif isinstance(node, Scalar) and not is_free(node.number):
            bound = abs(float(node.number))
        elif isinstance(node, Value) and node.is_constant and node.dtype == FLOAT32:
            bound = float(np.abs(node.data).max(initial=0))
        else:
            bound = of_leaf(node)
        found[node] = math.inf if math.isnan(bound) else bound
    return found[expression]


def delicate_nodes(expression: Expression) -> set[Expression]:
    """Those that reach some step which layers and activations are not made of."""
    found: set[Expression] = set()
    for step in reversed(primitives_of(expression)):
        if step in found or _rule(step) is None:
            found.update(step.operands)
    return found
