"""Running one operator at once, as a cached one-node plan."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clbackend.api.context import Context, default_context, selector_of
from clbackend.api.tensor import Checks, Tensor, allocate, settle, tensor
from clbackend.compiler.schedule import Graph, Schedule
from clbackend.errors import DeviceError, QuantizationError, ShapeError, UnsupportedError
from clbackend.execution.routine import Routine
from clbackend.ir.values import ALIGNMENT, TensorType, Value
from clbackend.ops.operator import Node, Operator
from clbackend.runtime.opencl import interop

# A Tensor, or anything that `clb.tensor` takes.
TensorLike = Any

_PLANS_KEPT = 512
_CHECKS_DEFERRED = 64


@dataclass(frozen=True)
class _EagerPlan:
    routine: Routine
    types: tuple[TensorType, ...]


def call(operator: Operator, inputs: Sequence[TensorLike | None], out: Tensor | None) -> Tensor:
    """Run an operator that has one output."""
    if type(out) is Tensor and _repeat(operator, inputs, out):
        return out
    return call_many(operator, inputs, None if out is None else (out,))[0]


def _repeat(operator: Operator, inputs: Sequence[TensorLike | None], out: Tensor) -> bool:
    """The short way, for a loop's call: it has been planned, and nothing about its tensors needs handling."""
    context, place = out._context, out._place
    if place[0].is_shared:
        return False
    types, places = [], []
    for it in inputs:
        if type(it) is Tensor:
            if (
                it._context is not context
                or it._checks
                or it._place[0] is place[0]
                or it._place[1] % ALIGNMENT
            ):
                return False
            places.append(it._place)
        elif it is not None:
            return False
        types.append(it and it._type)
    try:
        plan = context._eager_plans.get((operator, tuple(types)))
    except TypeError:
        return False
    if plan is None or plan.types[0] is not out._type or plan.routine.faults:
        return False
    start = context._engine.begin(places)
    plan.routine([*places, place])
    context._engine.end(start, (place,))
    out._checks = ()
    return True


def call_many(
    operator: Operator, inputs: Sequence[TensorLike | None], out: Sequence[Tensor] | None
) -> tuple[Tensor, ...]:
    if out is not None and not (isinstance(out, tuple | list) and all(type(it) is Tensor for it in out)):
        raise UnsupportedError(f"{operator.name}: out= takes a clb.Tensor for each output")
    context = _context_of(operator, inputs, out)
    context._engine.check_usable()
    given = [it if it is None or type(it) is Tensor else _to_tensor(it, inputs, context) for it in inputs]
    plan = _plan(context, operator, tuple([None if it is None else it._type for it in given]))
    present = [it for it in given if it is not None]
    if out is None:
        results = tuple([allocate(context, it) for it in plan.types])
    else:
        results = tuple(out)
        _check_out(operator, present, results, plan.types)
    _run(context, plan.routine, present, results)
    if out is not None:
        for result, described in zip(results, plan.types, strict=True):
            if result._type is not described:
                result._type = described if described.layout else replace(described, layout=result.layout)
    return results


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


def _to_tensor(given: TensorLike, beside: Sequence[TensorLike], context: Context) -> Tensor:
    """Python's own numbers have no width: they take that of the other inputs, or else 32 bits."""
    if not hasattr(given, "dtype"):
        with suppress(ValueError):
            array = np.asarray(given)
            peer = next((it.dtype for it in beside if hasattr(it, "dtype")), np.dtype(bool))
            if array.dtype.kind == "f" or (array.dtype.kind == "i" and not array.ndim and peer.kind == "f"):
                given = array.astype(np.float32)
            elif array.dtype.kind == "i" and peer != np.int64 and (array.astype(np.int32) == array).all():
                given = array.astype(np.int32)
    return tensor(given, context=context)


def _plan(context: Context, operator: Operator, types: tuple[TensorType | None, ...]) -> _EagerPlan:
    plans, key = context._eager_plans, (operator, types)
    try:
        plan: _EagerPlan | None = plans.get(key)
    except TypeError:
        raise UnsupportedError(f"{operator.name}: an option has the wrong type in {operator!r}") from None
    if plan is None:
        _check_present(operator, types)
        values = [None if it is None else Value(it) for it in types]
        node = Node.apply(operator, values)
        schedule = Schedule.of(Graph([node], [it for it in values if it is not None], node.outputs))
        routine = Routine(context._engine, schedule, selector_of(context))
        plan = plans[key] = _EagerPlan(routine, tuple(output.type for output in node.outputs))
        if len(plans) > _PLANS_KEPT:
            plans.popitem(last=False)
    return plan


def _check_present(operator: Operator, types: Sequence[TensorType | None]) -> None:
    parameters = list(inspect.signature(operator.configure).parameters.values())
    for position, given in enumerate(types):
        parameter = parameters[min(position, len(parameters) - 1)]
        if given is None and parameter.annotation == "TensorType":
            raise UnsupportedError(
                f"{operator.name}: input {position} must be a tensor or an array, not None"
            )


def _check_out(
    operator: Operator, inputs: Sequence[Tensor], outs: Sequence[Tensor], types: Sequence[TensorType]
) -> None:
    if len(outs) != len(types):
        raise ShapeError(f"{operator.name}: out= has {len(outs)} tensors, for {len(types)} outputs")
    for position, (out, wanted) in enumerate(zip(outs, types, strict=True)):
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
        for other in (*inputs, *outs[:position]):
            if _overlap(out, other) and not (operator.in_place and _coincide(out, other)):
                allowed = "only exactly, element for element" if operator.in_place else "not at all"
                raise ShapeError(f"{operator.name}: out= overlaps another of its tensors, and may {allowed}")


def _overlap(a: Tensor, b: Tensor) -> bool:
    (a_block, a_start), (b_block, b_start) = a._place, b._place
    if a_block is not b_block and not (a_block.is_shared and a_block.buffer == b_block.buffer):
        return False
    return max(a_start, b_start) < min(a_start + a._type.nbytes, b_start + b._type.nbytes)


def _coincide(a: Tensor, b: Tensor) -> bool:
    return (a._place[1], a._type.size, a.dtype.itemsize) == (b._place[1], b._type.size, b.dtype.itemsize)


def _run(context: Context, routine: Routine, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> None:
    engine = context._engine
    places, staged, start = [], [], engine.begin(it._place for it in inputs)
    for position, it in enumerate((*inputs, *results)):
        place = it._place
        if place[1] % ALIGNMENT:
            # Kernels count on aligned tensors, and a slice of a pyopencl array may start anywhere.
            place = engine.pool.allocate(it._type.nbytes), 0
            if position < len(inputs):
                engine.copy(*place, *it._place, it._type.nbytes)
            else:
                staged.append((it, place))
        places.append(place)
    checks = inherited_checks(context, inputs)
    for fault in routine.faults:
        block = engine.pool.allocate(fault.type.nbytes)
        places.append((block, 0))
        checks += ((fault, block),)
    routine(places)
    for it, place in staged:
        engine.copy(*it._place, *place, it._type.nbytes)
    engine.end(start, [it._place for it in results])
    for result in results:
        result._checks = checks


def inherited_checks(context: Context, inputs: Sequence[Tensor]) -> Checks:
    checks: Checks = ()
    for it in inputs:
        if it._checks:
            checks = tuple(dict.fromkeys(checks + it._checks))
    if len(checks) > _CHECKS_DEFERRED:  # A long chain that is never read must not hold on to them all.
        settle(context, checks)
        return ()
    return checks
