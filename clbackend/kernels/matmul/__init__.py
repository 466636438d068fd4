"""The matrix-product family: fully connected layers, and products of strided batches of matrices."""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.kernels.gpu.grid import bounded_launches
from clbackend.kernels.matmul import panels
from clbackend.kernels.matmul.task import MatMul
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, register
from clbackend.kernels.work import Work

__all__ = ["MatMul"]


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
        reads={"x": task.x_view.start, "weights": task.weight_view.start, **formula.reads},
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
    Variant("constant_weights", lambda task, target: task.as_convolution(), _layer_settings),
    *panels.VARIANTS,
    Variant("portable", _portable),
)
