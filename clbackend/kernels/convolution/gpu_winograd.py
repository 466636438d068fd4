"""Float 3x3 convolutions for GPUs in 4/9 of the multiplications.

One launch transforms the patches, a pointwise convolution with a group for each position multiplies them,
and a third launch transforms the products back.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from clbackend.ir.sizes import typical
from clbackend.ir.values import FLOAT32, MAX_TENSOR_BYTES, Array, TensorType, Value, ceil_div
from clbackend.kernels.convolution import winograd_form
from clbackend.kernels.convolution.gpu_launches import is_supported
from clbackend.kernels.convolution.gpu_operands import QUAD, scheme_for
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.convolution.winograd_form import POSITIONS, first_outputs, patches_of
from clbackend.kernels.expression import Result
from clbackend.kernels.gpu import watchdog
from clbackend.kernels.gpu.epilogue import for_gpu
from clbackend.kernels.gpu.grid import bounded_launches, divisors
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Preference, Selector, Settings, Variant, on_gpu
from clbackend.kernels.window import Window, window_scalars
from clbackend.kernels.work import Work

_GROUP = 64
_OUTPUTS = 4 * QUAD  # Of one work-item.
# In instructions, fitted to an H200's times. A launch costs that for each of the device's threads.
_BYTE_COST, _MULTIPLY_ADD_COST, _LAUNCH_COST = 9, 1.55, 1600
_MENDING_COST = 7  # Likewise, for each term of a sum: all wait for the group with the most doubtful results.
_MOST_RELATIVE_COST = 0.8


def _products(task: Convolution) -> Convolution:
    """Of [patch, position, depth] and [position, filter, depth]."""
    patches, filters = patches_of(task), POSITIONS * task.filters

    def transformed(weights: Array) -> list[Array]:
        by_tap = weights.reshape(task.filters, task.taps, task.depth).swapaxes(0, 1)
        return [np.ascontiguousarray(it) for it in winograd_form.transformed_weights(by_tap)]

    return Convolution(
        Value(TensorType((patches, filters), FLOAT32)),
        Result(FLOAT32),
        x=Value(TensorType((patches, POSITIONS * task.depth), FLOAT32)),
        weights=task.weights.derived(TensorType((filters, task.depth), FLOAT32), "winograd", transformed),
        filters=filters,
        accumulator=FLOAT32,
        batch=patches,
        rows=Window(1, 1),
        columns=Window(1, 1),
        depth=task.depth,
        groups=POSITIONS,
    )


def _settings(task: Convolution, target: Target) -> list[Settings]:
    if not task.is_float or target.use_fp16 or task.depth % QUAD or task.filters % QUAD:
        return []
    if not (winograd_form.has_form(task) and is_supported(task, target) and target.max_group_size >= _GROUP):
        return []
    # A work-item may have to sum all its outputs directly.
    if _OUTPUTS * task.taps * task.depth > watchdog.STEPS_PER_ITEM:
        return []
    products, room = _products(task), min(target.max_allocation, MAX_TENSOR_BYTES)
    fits = all(it.type.nbytes <= room for it in (products.x, products.weights, products.y))
    return [{}] if fits and is_supported(products, target) else []


def _relative_cost(task: Convolution, target: Target) -> float:
    """In a typical call. A launch takes as long as its instructions or its bytes, whichever is longer."""
    channels, matrix = task.depth + task.filters, task.depth * task.filters

    def cost(rows: int, taps: int, elements: int) -> float:
        return max(rows * taps * matrix * _MULTIPLY_ADD_COST, 4 * (elements + taps * matrix) * _BYTE_COST)

    pixels, patches = typical(task.pixels), typical(patches_of(task))
    direct = cost(pixels, task.taps, pixels * channels)
    products = cost(patches, POSITIONS, patches * POSITIONS * channels)
    transforms = 4 * (pixels + patches * POSITIONS) * channels * _BYTE_COST
    waiting = (2 * _LAUNCH_COST + task.taps * task.depth * _MENDING_COST) * int(target.threads)
    return (products + transforms + waiting) / direct


def preferences(task: Convolution, target: Target) -> list[Preference]:
    """A free size takes one form in all its calls, so that the weights are packed once."""
    is_likely = target.is_gpu and task.is_float and task.taps == 9 and typical(task.multiply_adds)
    pays = is_likely and _relative_cost(task, target) <= _MOST_RELATIVE_COST
    return [Preference(VARIANT.name, {})] if pays and _settings(task, target) else []


def _emit(task: Convolution, target: Target) -> Iterator[Work]:
    products, patches = _products(task), patches_of(task)
    lanes = QUAD if target.has_spare_registers else 2  # A patch has sixteen such vectors.
    vectors = task.depth // lanes
    tables = {"first_rows": first_outputs(task.rows), "first_columns": first_outputs(task.columns)}
    sizes = {**window_scalars(task.rows, task.columns), "depth": task.depth}
    grid = divisors(patches, grid_width=tables["first_columns"].size, grid_height=tables["first_rows"].size)
    norms, members = Value(TensorType((patches,), FLOAT32)), _GROUP if vectors >= _GROUP else _GROUP // 2
    yield from bounded_launches(
        "convolution/gpu_winograd_inputs",
        patches * members,
        2 * POSITIONS * watchdog.STEPS_PER_ACCESS * ceil_div(vectors, members),
        target,
        reads={"x": task.x, **tables},
        writes={"transformed": products.x, "norms": norms},
        scalars={**sizes, **grid},
        group=members,
        members=members,
        lanes=lanes,
    )
    yield from Selector(target).carry_out(products)
    formula, blocks = replace(task, epilogue=for_gpu(task.epilogue, target)).formula(), task.filters // QUAD
    described = TensorType((task.filters,), FLOAT32)
    gains = task.weights.derived(described, "gains", lambda _: [winograd_form.gains_of(task)])
    guard = {"x": task.x, "plain_weights": task.weights, "norms": norms, "gains": gains}
    items = ceil_div(patches * blocks, _GROUP) * _GROUP
    counts = {"group_filters": task.filters, "pitch": task.pitch, "all_blocks": patches * blocks}
    yield from bounded_launches(
        "convolution/gpu_winograd_outputs",
        items,
        _OUTPUTS * task.taps * task.depth,
        target,
        reads={"products": products.y, **guard, **tables, **formula.reads},
        writes={"y": task.destination},
        scalars={**sizes, **grid, **counts, **divisors(items, blocks=blocks), **formula.scalars},
        group=_GROUP,
        members=_GROUP,
        formula=formula.lines,
        scheme=scheme_for(products, target),
    )


VARIANT = Variant("gpu_winograd", _emit, _settings, on_gpu)
