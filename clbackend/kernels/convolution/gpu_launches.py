"""What the GPU convolutions share. A work-item keeps a tile of pixels by four filters in registers."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping

from clbackend.ir.values import ceil_div, round_up
from clbackend.kernels.convolution import gpu_operands
from clbackend.kernels.convolution.gpu_geometry import Geometry, extent, geometry_of
from clbackend.kernels.convolution.gpu_operands import QUAD, Scheme, stored_depth
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.copy import View
from clbackend.kernels.expression import Formula
from clbackend.kernels.gpu.arithmetic import can_multiply, watchdog_steps
from clbackend.kernels.gpu.epilogue import corrected_formula, has_long_products
from clbackend.kernels.gpu.grid import bounded_launches
from clbackend.kernels.gpu.window import can_address
from clbackend.kernels.target import Target
from clbackend.kernels.work import Number, Work

_MOST_FILLER_FILTERS = 64  # In each group, for the widest local tile.


def is_supported(task: Convolution, target: Target) -> bool:
    depth = stored_depth(task, target)
    # Packed weights are counted in 32 bits too.
    packed = (task.filters + _MOST_FILLER_FILTERS * task.groups) * task.taps * depth
    fits = packed * task.centered_type.itemsize < 2**32
    return can_multiply(task) and fits and can_address(task, depth * task.groups * task.x.dtype.itemsize)


def blocks_of(task: Convolution, filters: int = QUAD) -> int:
    return ceil_div(task.filters // task.groups, filters)


def sum_formula(task: Convolution, scheme: Scheme, geometry: Geometry) -> tuple[Formula, list[Work]]:
    weights = View.of(task.weights).reshape((task.filters, task.taps, task.depth))
    x_zero, _ = gpu_operands.zero_points(task, scheme)
    return corrected_formula(task, x_zero, weights, geometry.tap_phases, extent(task)[0])


def _steps_each(task: Convolution, pixels: int) -> int:
    """For the watchdog: a work-item of the busiest phase, with the filler that it multiplies too."""
    taps = math.prod(
        ceil_div(it.taps, it.stride if task.transposed else 1) for it in (task.rows, task.columns)
    )
    return watchdog_steps(pixels * QUAD * taps * round_up(task.depth, QUAD), pixels * QUAD)


def tile_launches(
    template: str,
    task: Convolution,
    target: Target,
    scheme: Scheme,
    pixels: int,
    items: int,
    sizes: Mapping[str, Number],
    group: int | None = None,
    formula: Formula | None = None,
    **constants: Hashable,
) -> Iterator[Work]:
    """`sizes` has `blocks`, the blocks of filters in a group."""
    geometry, group_filters = geometry_of(task), task.filters // task.groups
    tables, widening = gpu_operands.inputs(task, target)
    tables["weights"], packing = gpu_operands.pack(task, scheme, int(sizes["blocks"]), geometry.tap_order)
    formula, correcting = (formula, []) if formula else sum_formula(task, scheme, geometry)
    yield from (*widening, *packing, *correcting)
    depth = stored_depth(task, target)
    scalars: dict[str, Number] = {"depth": depth, "channels": depth * task.groups, "filters": task.filters}
    scalars |= {"steps": depth // scheme.step, "group_filters": group_filters, "pitch": task.pitch}
    scalars |= {"weights_zero": gpu_operands.zero_points(task, scheme)[1], **geometry.scalars}
    if scheme.is_off_centre:
        scalars["stored_zero"] = task.stored_zero
    yield from bounded_launches(
        template,
        items,
        _steps_each(task, pixels),
        target,
        reads={**tables, **geometry.tables, **formula.reads},
        writes={"y": task.destination},
        scalars={**scalars, **sizes, **formula.scalars},
        group=group,
        formula=formula.lines,
        scheme=scheme,
        pixels=pixels,
        geometry=geometry.kind,
        grain=1 if has_long_products(task.epilogue) else math.gcd(group_filters, QUAD),
        **constants,
    )
