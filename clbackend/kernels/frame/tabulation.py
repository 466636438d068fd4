"""A frame's epilogue is a function of one byte, so the host can often work out all its results."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from clbackend.fixedpoint import round_half_away
from clbackend.ir.sizes import is_free
from clbackend.ir.values import INT32, UINT8, Array, Value
from clbackend.kernels.expression import (
    Expression,
    Primitive,
    Result,
    Scalar,
    per_channel,
    primitive,
    primitives_of,
    table,
    walk,
)
from clbackend.kernels.target import Target

_BYTES = np.arange(256, dtype=INT32)[:, None]
# The steps of normalizing and quantizing, which every device rounds as NumPy does.
_STEPS: dict[str, Callable[..., Array]] = {
    "basic.add": np.add,
    "basic.subtract": np.subtract,
    "basic.multiply": np.multiply,
    "basic.convert": lambda x: x,
    "basic.clamp": np.clip,
    "floats.divide": np.divide,
    "floats.settle_quotient": lambda quotient, *_: quotient,
    "floats.round_within": lambda x, low, high: round_half_away(np.fmin(np.fmax(x, low), high)),
}


def cheapest(epilogue: Expression, target: Target) -> Expression:
    """The same results. Quantizing usually just undoes the normalizing, and a GPU divides slowly."""
    divides = any(it.function == "floats.divide" for it in primitives_of(epilogue))
    if not divides or (results := _results(epilogue)) is None:
        return epilogue
    byte = Result(UINT8)
    if results.dtype.kind in "iu" and (results - _BYTES == results[0]).all():
        return primitive("basic.add", epilogue.dtype, byte, per_channel(results[0].astype(INT32)))
    if not target.is_gpu:
        return epilogue
    starts = per_channel(np.arange(0, results.size, len(_BYTES), dtype=INT32))
    index = primitive("basic.add", INT32, byte, starts)
    return primitive("tables.entry", epilogue.dtype, index, table(results.T.ravel()), element=epilogue.dtype)


def _results(epilogue: Expression) -> Array | None:
    """A row for each byte, with a column for each channel or one for all. None if only the device knows."""
    known: dict[Expression, Array] = {}
    for node in walk(epilogue):
        if isinstance(node, Result):
            known[node] = _BYTES
        elif isinstance(node, Scalar) and not is_free(node.number):
            known[node] = np.asarray(node.number)
        elif isinstance(node, Value) and node.is_constant:
            known[node] = node.data.ravel()
        elif isinstance(node, Primitive) and node.function in _STEPS and node.dtype.kind in "iuf":
            with np.errstate(all="ignore"):
                exact = _STEPS[node.function](*(known[it] for it in node.operands))
            known[node] = np.asarray(exact).astype(node.dtype)
        else:
            return None
    return known[epilogue]
