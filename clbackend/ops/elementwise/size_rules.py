"""`FUNCTIONS` as shape arithmetic, on elements that may be free."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from clbackend.ir.free_elements import MOST_DEFERRED, Elements, SizeRule, broadcast, deferred
from clbackend.ir.values import BOOL, Array, DType, Value
from clbackend.ops.elementwise.functions import FUNCTIONS
from clbackend.storable import storable


def element_rule(function: str, *dtypes: DType) -> Callable[..., Any]:
    """For one element. `dtypes` are those of the operands, and then that of the result."""
    on_sizes = FUNCTIONS[function].on_sizes
    if on_sizes and all(dtype.kind != "f" for dtype in dtypes):
        return on_sizes
    return partial(deferred, _on_host, function, dtypes, at_least=0 if dtypes[-1] == BOOL else -math.inf)


def function_rule(function: str, y: Value, inputs: Sequence[Value]) -> SizeRule | None:
    row, dtypes = FUNCTIONS[function], [value.dtype for value in (*inputs, y)]
    if not (row.on_sizes and all(dtype.kind == "i" for dtype in dtypes)):
        can_defer = row.on_sizes or (row.on_host and all(dtype.kind == "f" for dtype in dtypes))
        if not can_defer or y.size > MOST_DEFERRED:
            return None
    is_integer_division = row.forbidden and y.dtype.kind == "i"

    def rule(*operands: Elements) -> Elements | None:
        if is_integer_division and not all(operands[1]):
            return None
        each = (broadcast(elements, x, y) for elements, x in zip(operands, inputs, strict=True))
        return list(map(element_rule(function, *dtypes), *each))

    return rule


@storable
def _on_host(function: str, *operands: Array) -> Any:
    on_host = FUNCTIONS[function].on_host
    assert on_host is not None
    return on_host(*operands)
