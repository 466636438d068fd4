"""Expressions as GPUs evaluate them best, and the epilogue of a sum that still holds x's zero point."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from clbackend.ir.sizes import Length, known_equal
from clbackend.ir.values import FLOAT32, INT32, INT64, Array, TensorType, Value
from clbackend.kernels.copy import View
from clbackend.kernels.expression import (
    Expression,
    Formula,
    Primitive,
    Result,
    primitives_of,
    substitute,
)
from clbackend.kernels.filtering import Filtering
from clbackend.kernels.gpu.requantization import Extremes, in_floats
from clbackend.kernels.target import Target
from clbackend.kernels.work import Work, launch

# A GPU emulates 64-bit products, and has the registers for only a few of them at a time.
LONG_PRODUCTS = ("weighted.scale_wide", "weighted.scale_as_double")


def for_gpu(expression: Expression, target: Target, extremes: Extremes = lambda _: None) -> Expression:
    """The same results, by the steps that take a GPU the fewest instructions."""
    rebuilt: dict[Expression, Expression] = {}
    for node in primitives_of(expression):
        rebuilt[node] = _cheaper(
            replace(node, operands=tuple(rebuilt.get(it, it) for it in node.operands)), target, extremes
        )
    return rebuilt.get(expression, expression)


def _cheaper(node: Primitive, target: Target, extremes: Extremes) -> Primitive:
    if node.function == "basic.clamp" and node.dtype == FLOAT32:
        return replace(node, function="basic.clamp_each_lane")
    return (in_floats(node, target, extremes) if node.function == "fixedpoint.saturate" else None) or node


def has_long_products(expression: Expression) -> bool:
    return any(it.function in LONG_PRODUCTS for it in primitives_of(expression))


def corrected_formula(
    task: Filtering, target: Target, x_zero: int, weights: View, tap_phases: Array, phases: Length = 1
) -> tuple[Formula, list[Work]]:
    """The formula for sums of `x * (weights - weights_zero)`, in which padding is `x_zero`.

    Its `corrections`, if there are any, have a row for each phase that the kernel must add to the sums first.
    `weights` are [filters, taps, depth], and `tap_phases` says to which phase each tap contributes.
    """
    epilogue, work, tables = for_gpu(task.epilogue, target, partial(_extremes, task, weights)), [], {}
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


def _extremes(task: Filtering, weights: View, total: Expression) -> tuple[Array, Array] | None:
    """Of each filter's sum, if `total` is that or adds a constant to it."""
    bias = 0 if isinstance(total, Result) else _bias_of(total, task)
    if bias is None or task.is_paired or not weights.value.is_constant:
        return None
    centred = weights.within(np.ascontiguousarray(weights.value.data)).astype(INT32) - task.weights_zero
    rising, falling = (it.sum(axis=(1, 2), dtype=INT64) for it in (centred.clip(0), centred.clip(None, 0)))
    limits = np.iinfo(task.x.dtype)
    least, most = limits.min - task.x_zero, limits.max - task.x_zero
    return bias + rising * least + falling * most, bias + rising * most + falling * least


def _bias_of(node: Expression, task: Filtering) -> Array | None:
    """The constant that `node` adds to each filter's sum, if it does."""
    if isinstance(node, Primitive) and node.function == "basic.add" and node.dtype == task.accumulator:
        result, bias = node.operands
        if isinstance(result, Result) and isinstance(bias, Value) and bias.is_constant:
            return bias.data.ravel() if known_equal(bias.size, task.filters) else None
    return None


def _without_bias(epilogue: Expression, task: Filtering) -> tuple[Expression, Array | int]:
    """Takes out a constant that is added to each filter's sum before all else."""
    users = [
        it for it in primitives_of(epilogue) if any(isinstance(operand, Result) for operand in it.operands)
    ]
    if len(users) == 1 and (bias := _bias_of(users[0], task)) is not None:
        return substitute(epilogue, {users[0]: users[0].operands[0]}), bias
    return epilogue, 0
