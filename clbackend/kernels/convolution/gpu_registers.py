"""GPU convolutions that read their operands straight from global memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from clbackend.ir.sizes import reaches, smaller, typical
from clbackend.ir.values import FLOAT16, TensorType, Value, ceil_div
from clbackend.kernels.convolution.gpu_geometry import extent, geometry_of, row_window
from clbackend.kernels.convolution.gpu_launches import blocks_of, is_supported, sum_formula, tile_launches
from clbackend.kernels.convolution.gpu_operands import QUAD, Scheme, scheme_for, stored_depth
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.expression import Result
from clbackend.kernels.gpu.grid import best_first, divisors, fills_device
from clbackend.kernels.gpu.window import MOST_TAPS_IN_A_TURN, Walk, along_rows, tile_widths, walk_of
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_gpu
from clbackend.kernels.work import Work, launch

# Of a Mali's 64 registers, the weights and the addresses leave so many.
_TILE_REGISTERS = 40
_MOST_PIXELS = 4
_LEAST_SLICE_DEPTH = 64


def _register_items(task: Convolution, pixels: int) -> int:
    phases, height, width = extent(along_rows(task))
    tiles = phases * task.batch * height * ceil_div(width, pixels)
    return (ceil_div(task.pixels, pixels) if task.is_pointwise else tiles) * blocks_of(task) * task.groups


def _emit_registers(task: Convolution, target: Target, pixels: int) -> Iterator[Work]:
    task = along_rows(task)
    scheme, items = scheme_for(task, target), _register_items(task, pixels)
    sizes = divisors(items, blocks=blocks_of(task), columns=blocks_of(task) * task.groups)
    # The loop's own instructions weigh on a small tile, which has the registers to take two steps a turn.
    is_small = pixels + scheme.sums_x < _MOST_PIXELS and not scheme.has_parts
    # Halves are also added to the floats half as often then.
    unrolled = (
        2 if (is_small or scheme.x == FLOAT16) and stored_depth(task, target) % (2 * scheme.step) == 0 else 1
    )
    constants: dict[str, Any] = {"is_grouped": task.groups > 1, "unrolled": unrolled}
    if task.is_pointwise:
        sizes["last_tile"] = task.pixels - pixels
        return tile_launches(
            "convolution/gpu_pointwise", task, target, scheme, pixels, items, sizes, **constants
        )
    _, height, width = extent(task)
    sizes |= divisors(items, tiles=ceil_div(width, pixels), grid_y=height, batch=task.batch)
    constants["walk"] = _walk(task, scheme, pixels)
    constants["is_shallow"] = task.depth <= scheme.step
    return tile_launches("convolution/gpu_windows", task, target, scheme, pixels, items, sizes, **constants)


def _walk(task: Convolution, scheme: Scheme, pixels: int) -> Walk:
    """Where a pixel takes few registers, as in a first layer, neighbouring windows share what is loaded."""
    is_narrow = task.depth <= min(scheme.step, 8 if scheme.is_dot else 3) and task.weights.dtype.itemsize != 2
    if task.transposed:  # Each phase has its own number of taps.
        return replace(walk_of(row_window(task), pixels, 1), has_whole_rows=False)
    return walk_of(task.columns, pixels, MOST_TAPS_IN_A_TURN if is_narrow else 1)


def _pixel_registers(task: Convolution, scheme: Scheme) -> int:
    """For its sums, its inputs, and in a deep window the pointer to them."""
    operand = max(scheme.step, QUAD) * (2 if scheme.product == FLOAT16 else task.x.dtype.itemsize) // 4
    if task.is_pointwise:
        return scheme.sum_registers + operand
    if _walk(task, scheme, 1).taps > 1:
        return scheme.sum_registers + (operand if scheme.is_dot else QUAD) * task.columns.stride
    return scheme.sum_registers + operand + 2


def _row_length(task: Convolution) -> int:
    return task.pixels if task.is_pointwise else row_window(along_rows(task)).outputs


def _suits_registers(task: Convolution, pixels: int) -> int:
    return reaches(_row_length(task), pixels)


def _register_settings(task: Convolution, target: Target) -> list[Settings]:
    if not is_supported(task, target):
        return []
    task = along_rows(task)
    room = max(_TILE_REGISTERS // _pixel_registers(task, scheme_for(task, target)), 1)
    fitting = tile_widths(_row_length(task), range(min(_MOST_PIXELS, room), 0, -1))
    # Loading a step's weights takes about as many instructions as one pixel's share of the step.
    ordered = best_first(fitting, lambda it: _register_items(task, it), lambda it: it + 1, target)
    return [{"pixels": pixels} for pixels in ordered]


def _emit_sliced(task: Convolution, target: Target, slices: int) -> Iterator[Work]:
    scheme, blocks = scheme_for(task, target), blocks_of(task)
    steps = stored_depth(task, target) // scheme.step
    slice_steps = ceil_div(steps, slices)
    slices = ceil_div(steps, slice_steps)
    partial = Value(
        TensorType((slices, smaller(task.pixels, typical(task.pixels)), task.filters), task.accumulator)
    )
    summing = replace(task, y=partial, epilogue=Result(task.accumulator), y_channels=0, first_channel=0)
    items = _register_items(task, 1) * slices
    sizes = divisors(items, blocks=blocks, columns=blocks * task.groups, tiles=task.pixels)
    yield from tile_launches(
        "convolution/gpu_pointwise",
        summing,
        target,
        scheme,
        1,
        items,
        sizes | {"slice_steps": slice_steps},
        formula=summing.formula(),
        is_grouped=task.groups > 1,
        unrolled=1,
    )
    formula, correcting = sum_formula(task, scheme, geometry_of(task))
    yield from correcting
    outputs = task.pixels * task.filters
    yield launch(
        "convolution/gpu_sum_slices",
        outputs,
        reads={"partial": partial, **formula.reads},
        writes={"y": task.destination},
        scalars={
            "slices": slices,
            "pitch": task.pitch,
            **divisors(outputs, filters=task.filters),
            **formula.scalars,
        },
        formula=formula.lines,
    )


def _suits_sliced(task: Convolution, slices: int) -> int:
    """More pixels than it was chosen for fill the device by themselves."""
    return reaches(typical(task.pixels) - task.pixels, 0)


def _sliced_settings(task: Convolution, target: Target) -> list[Settings]:
    """For products with too few outputs to fill the device, such as those with one row."""
    if not (is_supported(task, target) and task.is_pointwise):
        return []
    items = _register_items(task, 1)
    useful = [it for it in (64, 32, 16, 8, 4) if task.depth >= it * _LEAST_SLICE_DEPTH]
    return [{"slices": slices} for slices in useful if not fills_device(items * slices // 2, target)]


SLICED = Variant("sliced", _emit_sliced, _sliced_settings, on_gpu, _suits_sliced)
REGISTER_TILES = Variant("register_tiles", _emit_registers, _register_settings, on_gpu, _suits_registers)
