"""Convolutions for GPUs. A work-item keeps a tile of `pixels` by four filters in registers."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from clbackend.families.convolution import gpu_operands
from clbackend.families.convolution.gpu_geometry import Geometry, extent, geometry_of, row_window
from clbackend.families.convolution.gpu_operands import QUAD, Scheme, scheme_for, stored_depth
from clbackend.families.convolution.task import Convolution
from clbackend.families.copy import View
from clbackend.families.gpu_arithmetic import can_multiply, watchdog_steps
from clbackend.families.gpu_epilogue import corrected_formula, has_long_products
from clbackend.families.gpu_grid import best_first, bounded_launches, divisors, fills_device
from clbackend.families.gpu_window import MOST_TAPS_IN_A_TURN, Walk, along_rows, can_address, walk_of
from clbackend.kernels.expression import Formula, Result
from clbackend.kernels.steps import Number, Work, launch
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant
from clbackend.values import FLOAT16, TensorType, Value, ceil_div

# Of a Mali's 64 registers, the weights and the addresses leave so many.
_TILE_REGISTERS = 40
_MOST_PIXELS = 4
# (columns, rows) of work-items in a group, largest first.
_GROUP_SHAPES = ((16, 16), (8, 16), (4, 32), (8, 8), (4, 16), (4, 8))
_STAGE_STEPS = 4
_LEAST_SLICE_DEPTH = 64


def _is_supported(task: Convolution) -> bool:
    depth = stored_depth(task)
    # Packed weights are counted in 32 bits too. Filters are filled up by at most one row of a group.
    packed = (task.filters + _GROUP_SHAPES[0][0] * QUAD * task.groups) * task.taps * depth
    fits = packed * task.centered_type.itemsize < 2**32
    return can_multiply(task) and fits and can_address(task, depth * task.groups * task.x.dtype.itemsize)


def _blocks(task: Convolution, filters: int = QUAD) -> int:
    return ceil_div(task.filters // task.groups, filters)


def _formula(task: Convolution, scheme: Scheme, geometry: Geometry) -> tuple[Formula, list[Work]]:
    weights = View.of(task.weights).reshape((task.filters, task.taps, task.depth))
    x_zero, _ = gpu_operands.zero_points(task, scheme)
    return corrected_formula(task, x_zero, weights, geometry.tap_phases, extent(task)[0])


def _launches(
    template: str,
    task: Convolution,
    target: Target,
    scheme: Scheme,
    items: int,
    sizes: Mapping[str, Number],
    group: int | None = None,
    formula: Formula | None = None,
    **constants: Hashable,
) -> Iterator[Work]:
    """`sizes` has `blocks`, the blocks of filters in a group."""
    geometry, group_filters = geometry_of(task), task.filters // task.groups
    tables, widening = gpu_operands.inputs(task)
    tables["weights"], packing = gpu_operands.pack(task, scheme, int(sizes["blocks"]), geometry.tap_order)
    formula, correcting = (formula, []) if formula else _formula(task, scheme, geometry)
    yield from (*widening, *packing, *correcting)
    depth = stored_depth(task)
    scalars: dict[str, Number] = {
        "depth": depth,
        "channels": depth * task.groups,
        "steps": depth // scheme.step,
    }
    scalars |= {"filters": task.filters, "group_filters": group_filters, "pitch": task.pitch}
    scalars |= {"weights_zero": gpu_operands.zero_points(task, scheme)[1], **geometry.scalars}
    outputs_each = ceil_div(task.pixels * task.filters, items)
    yield from bounded_launches(
        template,
        items,
        watchdog_steps(ceil_div(task.multiply_adds, items), outputs_each),
        target,
        reads={**tables, **geometry.tables, **formula.reads},
        writes={"y": task.destination},
        scalars={**scalars, **sizes, **formula.scalars},
        group=group,
        formula=formula.lines,
        scheme=scheme,
        geometry=geometry.kind,
        grain=1 if has_long_products(task.epilogue) else math.gcd(group_filters, QUAD),
        **constants,
    )


def _register_items(task: Convolution, pixels: int) -> int:
    phases, height, width = extent(along_rows(task))
    tiles = phases * task.batch * height * ceil_div(width, pixels)
    return (ceil_div(task.pixels, pixels) if task.is_pointwise else tiles) * _blocks(task) * task.groups


def _emit_registers(task: Convolution, target: Target, pixels: int) -> Iterator[Work]:
    task = along_rows(task)
    scheme, items = scheme_for(task, target), _register_items(task, pixels)
    sizes = divisors(items, blocks=_blocks(task), columns=_blocks(task) * task.groups)
    # The loop's own instructions weigh on a small tile, which has the registers to take two steps a turn.
    is_small = pixels < _MOST_PIXELS and scheme.sum_registers <= 5
    unrolled = 2 if is_small and stored_depth(task) % (2 * scheme.step) == 0 else 1
    constants: dict[str, Any] = {"is_grouped": task.groups > 1, "unrolled": unrolled}
    if task.is_pointwise:
        sizes["last_tile"] = task.pixels - pixels
        constants["pixels"] = pixels
        return _launches("convolution/gpu_pointwise", task, target, scheme, items, sizes, **constants)
    _, height, width = extent(task)
    sizes |= divisors(items, tiles=ceil_div(width, pixels), grid_y=height, batch=task.batch)
    constants["walk"] = _walk(task, scheme, pixels)
    constants["is_shallow"] = task.depth <= scheme.step
    return _launches("convolution/gpu_windows", task, target, scheme, items, sizes, **constants)


def _walk(task: Convolution, scheme: Scheme, pixels: int) -> Walk:
    """Where a pixel takes few registers, as in a first layer, neighbouring windows share what is loaded."""
    is_narrow = task.depth <= min(scheme.step, 8 if scheme.is_dot else 3)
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


def _register_settings(task: Convolution, target: Target) -> list[Settings]:
    if not _is_supported(task):
        return []
    task = along_rows(task)
    length = task.pixels if task.is_pointwise else row_window(task).outputs
    most = min(
        _MOST_PIXELS,
        length,
        _TILE_REGISTERS // _pixel_registers(task, scheme_for(task, target)),
    )
    fitting = range(max(most, 1), 0, -1)
    # Loading a step's weights takes about as many instructions as one pixel's share of the step.
    ordered = best_first(fitting, lambda it: _register_items(task, it), lambda it: it + 1, target)
    return [{"pixels": pixels} for pixels in ordered]


def _emit_sliced(task: Convolution, target: Target, slices: int) -> Iterator[Work]:
    scheme, blocks = scheme_for(task, target), _blocks(task)
    steps = stored_depth(task) // scheme.step
    slice_steps = ceil_div(steps, slices)
    slices = ceil_div(steps, slice_steps)
    partial = Value(TensorType((slices, task.pixels, task.filters), task.accumulator))
    summing = replace(task, y=partial, epilogue=Result(task.accumulator), y_channels=0, first_channel=0)
    items = _register_items(task, 1) * slices
    sizes = divisors(items, blocks=blocks, columns=blocks * task.groups, tiles=task.pixels)
    yield from _launches(
        "convolution/gpu_pointwise",
        summing,
        target,
        scheme,
        items,
        sizes | {"slice_steps": slice_steps},
        formula=summing.formula(),
        pixels=1,
        is_grouped=task.groups > 1,
        unrolled=1,
    )
    formula, correcting = _formula(task, scheme, geometry_of(task))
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


def _sliced_settings(task: Convolution, target: Target) -> list[Settings]:
    """For products with too few outputs to fill the device, such as those with one row."""
    if not (_is_supported(task) and task.is_pointwise):
        return []
    items = _register_items(task, 1)
    useful = [it for it in (64, 32, 16, 8, 4) if task.depth >= it * _LEAST_SLICE_DEPTH]
    return [{"slices": slices} for slices in useful if not fills_device(items * slices // 2, target)]


def _local_groups(task: Convolution, pixels: int, columns: int, rows: int) -> int:
    phases, height, width = extent(task)
    tiles = ceil_div(task.batch * height * width, rows * pixels)
    return phases * tiles * _blocks(task, columns * QUAD) * task.groups


def _emit_local(task: Convolution, target: Target, pixels: int, columns: int, rows: int) -> Iterator[Work]:
    _, height, width = extent(task)
    grid_size, blocks = task.batch * height * width, _blocks(task, columns * QUAD) * columns
    sizes = {"grid_size": grid_size, "grid_y": height, "grid_x": width, "groups": task.groups}
    sizes |= {"tiles": ceil_div(grid_size, rows * pixels), "blocks": blocks, "columns": blocks * task.groups}
    return _launches(
        "convolution/gpu_local",
        task,
        target,
        scheme_for(task, target),
        _local_groups(task, pixels, columns, rows) * columns * rows,
        sizes,
        columns * rows,
        pixels=pixels,
        shape=(columns, rows, _STAGE_STEPS),
    )


def _local_settings(task: Convolution, target: Target) -> list[Settings]:
    if not _is_supported(task):
        return []
    scheme = scheme_for(task, target)

    def fits(pixels: int, columns: int, rows: int) -> bool:
        x_bytes = (rows * pixels + 1) * task.x.dtype.itemsize
        weight_bytes = (columns + 1) * QUAD * scheme.weights.itemsize
        return (
            pixels * _STAGE_STEPS % columns == 0  # Every work-item loads an equal share of x.
            and columns * rows <= target.max_group_size
            and _STAGE_STEPS * max(scheme.step, QUAD) * (x_bytes + weight_bytes) <= target.local_memory
            and columns * QUAD <= task.filters // task.groups
            and rows * pixels <= task.pixels // task.phases
        )

    def fills(pixels: int, columns: int, rows: int) -> bool:
        return fills_device(_local_groups(task, pixels, columns, rows) * columns * rows, target)

    shapes = [(pixels, *shape) for pixels in (4, 2) for shape in _GROUP_SHAPES if fits(pixels, *shape)]
    # A layer too small to fill the device starts from small tiles, in groups of a useful size.
    small_first = sorted(shapes, key=lambda it: (it[0], abs(it[1] * it[2] - 64)))
    ordered = dict.fromkeys([*(shape for shape in shapes if fills(*shape)), *small_first])
    return [{"pixels": pixels, "columns": columns, "rows": rows} for pixels, columns, rows in ordered]


VARIANTS = (
    Variant("sliced", _emit_sliced, _sliced_settings, ("mali", "gpu")),
    Variant("local_tiles", _emit_local, _local_settings, ("gpu",)),
    Variant("register_tiles", _emit_registers, _register_settings, ("mali", "gpu")),
)
