"""Expressions as GPUs evaluate them best, and the epilogue of a sum that still holds x's zero point."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from clbackend.ir.sizes import known_equal
from clbackend.ir.values import FLOAT32, INT32, INT64, Array, TensorType, Value
from clbackend.kernels.copy import View
from clbackend.kernels.expression import (
    Expression,
    Formula,
    Primitive,
    Result,
    Scalar,
    per_channel,
    primitives_of,
    substitute,
)
from clbackend.kernels.filtering import Filtering
from clbackend.kernels.work import Work, launch

_MOST_SHIFT_TO_BYTE = 13


def for_gpu(expression: Expression) -> Expression:
    """The same results, by the steps that take a GPU the fewest instructions."""
    rebuilt: dict[Expression, Expression] = {}
    for node in primitives_of(expression):
        rebuilt[node] = _cheaper(replace(node, operands=tuple(rebuilt.get(it, it) for it in node.operands)))
    return rebuilt.get(expression, expression)


def _cheaper(node: Primitive) -> Primitive:
    if node.function == "basic.clamp" and node.dtype == FLOAT32:
        return replace(node, function="basic.clamp_each_lane")
    if node.function != "fixedpoint.saturate" or node.dtype.itemsize != 1:
        return node
    scaled = node.operands[0]
    if not (isinstance(scaled, Primitive) and scaled.function == "fixedpoint.scale_down"):
        return node
    multipliers, shifts = map(_numbers, scaled.operands[1:])
    if multipliers is None or shifts is None or shifts.max() > _MOST_SHIFT_TO_BYTE:
        return node
    factors = (multipliers.astype(INT64) * 2).astype(INT32), np.ldexp(np.float32(1), -32 - shifts)
    quick = replace(
        scaled, function="fixedpoint.scale_to_byte", operands=(scaled.operands[0], *map(per_channel, factors))
    )
    return replace(node, operands=(quick, *node.operands[1:]))


def _numbers(operand: Expression) -> Array | None:
    if isinstance(operand, Scalar):
        return np.array([operand.number])
    return operand.data if isinstance(operand, Value) else None


def has_long_products(expression: Expression) -> bool:
    """A GPU emulates 64-bit products, and has the registers for only a few of them at a time."""
    return any(
        it.function in ("weighted.scale_wide", "weighted.scale_as_double") for it in primitives_of(expression)
    )


def corrected_formula(
    task: Filtering, x_zero: int, weights: View, tap_phases: Array, phases: int = 1
) -> tuple[Formula, list[Work]]:
    """The formula for sums of `x * (weights - weights_zero)`, in which padding is `x_zero`.

    Its `corrections`, if there are any, have a row for each phase that the kernel must add to the sums first.
    `weights` are [filters, taps, depth], and `tap_phases` says to which phase each tap contributes.
    """
    epilogue, work, tables = for_gpu(task.epilogue), [], {}
    if x_zero and weights.value.is_constant:
        sums = weights.within(np.ascontiguousarray(weights.value.data)).sum(axis=2, dtype=INT64).T
        by_phase = np.zeros((phases + 1, task.filters), INT64)
        np.add.at(by_phase, tap_phases, sums - weights.shape[2] * task.weights_zero)
        epilogue, bias = _without_bias(epilogue, task)
        tables["corrections"] = Value.constant((bias - x_zero * by_phase[:-1]).astype(task.accumulator))
    elif x_zero:
        tables["corrections"] = Value(TensorType((phases, task.filters), task.accumulator))
        sizes = dict(zip(("filters", "taps", "depth"), weights.shape, strict=True))
        sizes |= {"filter_stride": weights.strides[0], "tap_stride": weights.strides[1]}
        work.append(
            launch(
                "convolution/gpu_corrections",
                phases * task.filters,
                reads={"weights": weights.value, "tap_phases": Value.constant(tap_phases.astype(INT32))},
                writes=tables,
                scalars=sizes | {"x_zero": x_zero, "weights_zero": task.weights_zero},
            )
        )
    formula = replace(task, epilogue=epilogue).formula()
    formula.reads |= tables
    return formula, list(work)


def _without_bias(epilogue: Expression, task: Filtering) -> tuple[Expression, Array | int]:
    """Takes out a constant that is added to each filter's sum before all else."""
    users = [
        it for it in primitives_of(epilogue) if any(isinstance(operand, Result) for operand in it.operands)
    ]
    if len(users) == 1 and users[0].function == "basic.add" and users[0].dtype == task.accumulator:
        result, bias = users[0].operands
        if isinstance(bias, Value) and bias.is_constant and known_equal(bias.size, task.filters):
            return substitute(epilogue, {users[0]: result}), bias.data.ravel()
    return epilogue, 0
