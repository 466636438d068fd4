"""The matrix-product family: fully connected layers, and products of strided batches of matrices."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from clbackend.ir.values import TensorType
from clbackend.kernels.convolution import Convolution
from clbackend.kernels.gpu.grid import bounded_launches
from clbackend.kernels.matmul import panels
from clbackend.kernels.matmul.task import MatMul
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, register
from clbackend.kernels.window import Window
from clbackend.kernels.work import Work

__all__ = ["MatMul"]


def _as_convolution(task: MatMul, target: Target) -> Iterator[Work]:
    """A constant matrix is packed once, for the kernels of a convolution whose window is one pixel."""
    weights, view = task.weights, task.weight_view
    if not view.is_dense:
        weights = weights.derived(
            TensorType(view.shape, weights.dtype),
            view.strides,
            lambda it: [view.within(np.ascontiguousarray(it))],
        )
    yield Convolution(
        task.y,
        task.epilogue,
        x=task.x,
        weights=weights,
        filters=task.filters,
        accumulator=task.accumulator,
        x_zero=task.x_zero,
        weights_zero=task.weights_zero,
        has_nibbles=task.has_nibbles,
        batch=task.rows,
        rows=Window(1, 1),
        columns=Window(1, 1),
        depth=task.depth,
    )


def _layer_settings(task: MatMul, target: Target) -> list[Settings]:
    return [{}] if task.is_layer else []


def _portable(task: MatMul, target: Target) -> Iterator[Work]:
    formula = task.formula()
    sizes = {"rows": task.rows, "filters": task.filters, "depth": task.depth}
    sizes |= {"x_zero": task.x_zero, "weights_zero": task.weights_zero}
    sizes |= dict(zip(("x_row", "x_step"), task.x_strides[-2:], strict=True))
    sizes |= dict(zip(("weights_row", "weights_step"), task.weight_strides[-2:], strict=True))
    return bounded_launches(
        "matmul/portable",
        task.matrices * task.rows * task.filters,
        task.depth,
        target,
        reads={"x": task.x, "weights": task.weights, **formula.reads},
        writes={"y": task.y},
        scalars={
            **sizes,
            **task.batch_scalars(x=task.x_strides, weights=task.weight_strides),
            **formula.scalars,
        },
        formula=formula.lines,
        accumulator=task.accumulator,
        rank=len(task.batch),
    )


register(
    MatMul,
    Variant("constant_weights", _as_convolution, _layer_settings),
    *panels.VARIANTS,
    Variant("portable", _portable),
)
