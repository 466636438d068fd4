"""Running one operator at once, as a function of one node."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from clbackend.api.context import Context, default_context
from clbackend.api.tensor import Tensor, allocate, current_trace, inherited_checks, overlap, start, tensor
from clbackend.errors import DeviceError, QuantizationError, ShapeError, UnsupportedError
from clbackend.ir.values import TensorType
from clbackend.ops.operator import Operator
from clbackend.runtime.opencl import interop
from clbackend.runtime.opencl.memory import distance

# A Tensor, or anything that `clb.tensor` takes.
TensorLike = Any


def call(operator: Operator, inputs: Sequence[TensorLike | None], out: Tensor | None) -> Tensor:
    """Run an operator that has one output."""
    return call_many(operator, inputs, None if out is None else (out,))[0]


def call_many(
    operator: Operator, inputs: Sequence[TensorLike | None], out: Sequence[Tensor] | None
) -> tuple[Tensor, ...]:
    if out is not None and not (isinstance(out, tuple | list) and all(isinstance(it, Tensor) for it in out)):
        raise UnsupportedError(f"{operator.name}: out= takes a clb.Tensor for each output")
    if trace := current_trace.get():
        return trace.call_operator(operator, inputs, out)
    context = _context_of(operator, inputs, out)
    types, given = [], []
    for it in inputs:
        if it is not None:
            given.append(it := it if type(it) is Tensor else tensor(with_width(it, inputs), context=context))
        types.append(None if it is None else it._type)
    key = operator, tuple(types)
    try:
        found = context._operators.calls.get(key)
    except TypeError:
        raise UnsupportedError(f"{operator.name}: an option has the wrong type in {operator!r}") from None
    if found is None:
        context._engine.check_usable()
        found = context._operators.add(*key)
    executable, plan, _ = found
    if out is None:
        context._engine.check_usable()
        results = tuple([allocate(context, it) for it in plan.output_types])
    else:
        results = tuple(out)
        check_out(operator, results, plan.output_types)
        _check_overlaps(operator, given, results)
    start(executable, plan, [it._place for it in given], results, inherited_checks(context, given), context)
    if out is not None:
        for result, described in zip(results, plan.output_types, strict=True):
            result._type = out_type(result, described)
    return results


def out_type(out: Tensor, result: TensorType) -> TensorType:
    """It keeps its layout, unless the result has one."""
    return result if result.layout or not out.layout else replace(result, layout=out.layout)


def _context_of(operator: Operator, inputs: Sequence[TensorLike], out: Sequence[Tensor] | None) -> Context:
    context = None
    for it in inputs if out is None else (*inputs, *out):
        if type(it) is Tensor and it._context is not context:
            if context is not None:
                raise DeviceError(f"{operator.name}: its tensors belong to different contexts")
            context = it._context
    if context is None:
        shared = next((it for it in inputs if interop.is_pyopencl_array(it)), None)
        return default_context() if shared is None else tensor(shared).context
    return context


def with_width(given: TensorLike, beside: Sequence[TensorLike]) -> TensorLike:
    """Python's own numbers have no width: they take that of the other inputs, or else 32 bits."""
    if not hasattr(given, "dtype"):
        with suppress(ValueError):
            array = np.asarray(given)
            peer = next((it.dtype for it in beside if hasattr(it, "dtype")), np.dtype(bool))
            if array.dtype.kind == "f" or (array.dtype.kind == "i" and not array.ndim and peer.kind == "f"):
                given = array.astype(np.float32)
            elif array.dtype.kind == "i" and peer != np.int64 and (array.astype(np.int32) == array).all():
                given = array.astype(np.int32)
    return given


def check_out(operator: Operator, outs: Sequence[Tensor], types: Sequence[TensorType]) -> None:
    if len(outs) != len(types):
        raise ShapeError(f"{operator.name}: out= has {len(outs)} tensors, for {len(types)} outputs")
    for out, wanted in zip(outs, types, strict=True):
        if (given := out._type) is not wanted:
            if (given.shape, given.dtype) != (wanted.shape, wanted.dtype):
                raise ShapeError(f"{operator.name}: out= is {given}, but the result is {wanted}")
            if given.quant not in (None, wanted.quant):
                raise QuantizationError(
                    f"{operator.name}: out= has {given.quant}, but the result has {wanted.quant}"
                )
            if given.layout and wanted.layout and given.layout != wanted.layout:
                raise ShapeError(
                    f"{operator.name}: out= is {given.layout}, but the result is {wanted.layout}"
                )


def _check_overlaps(operator: Operator, inputs: Sequence[Tensor], outs: Sequence[Tensor]) -> None:
    for position, out in enumerate(outs):
        for other in (*inputs, *outs[:position]):
            if overlap(out, other) and not (operator.in_place and _coincide(out, other)):
                allowed = "only exactly, element for element" if operator.in_place else "not at all"
                raise ShapeError(f"{operator.name}: out= overlaps another of its tensors, and may {allowed}")


def _coincide(a: Tensor, b: Tensor) -> bool:
    return not distance(a._place, b._place) and (a._type.size, a.dtype.itemsize) == (
        b._type.size,
        b.dtype.itemsize,
    )
