"""What the GPU convolutions share. A work-item keeps the sums of a few pixels and filters in registers."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import NamedTuple

from clbackend.ir.sizes import Length
from clbackend.ir.values import ceil_div, round_up
from clbackend.kernels.convolution import gpu_operands
from clbackend.kernels.convolution.gpu_costs import Cost
from clbackend.kernels.convolution.gpu_geometry import Geometry, extent, geometry_of
from clbackend.kernels.convolution.gpu_operands import PANEL, QUAD, Scheme, blocks_of, stored_depth
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.copy import View
from clbackend.kernels.expression import Formula
from clbackend.kernels.gpu.arithmetic import can_multiply, watchdog_steps
from clbackend.kernels.gpu.epilogue import LONG_PRODUCTS, corrected_formula
from clbackend.kernels.gpu.grid import bounded_launches
from clbackend.kernels.gpu.window import can_address
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings
from clbackend.kernels.work import Number, Work


@dataclass(frozen=True)
class Tile:
    """A work-item's share of the sums, and the shape of its work-group, if it needs one."""

    pixels: int
    blocks: int = 1
    columns: int = 1  # Work-items side by side along the filters.
    rows: int = 1  # And along the pixels.
    slices: int = 1  # And along the depth.

    @property
    def members(self) -> int:
        return self.columns * self.rows * self.slices

    @property
    def settings(self) -> Settings:
        return {name: it for name, it in asdict(self).items() if it > 1 or name == "pixels"}


class Offer(NamedTuple):
    variant: str
    tile: Tile
    cost: Cost


def is_supported(task: Convolution, target: Target) -> bool:
    depth = stored_depth(task, target)
    # Packed weights are counted in 32 bits too.
    packed = round_up(blocks_of(task) * task.groups, PANEL) * QUAD * task.taps * depth
    fits = packed * task.centered_type.itemsize < 2**32
    is_addressed = fits and can_address(task, depth * task.groups * task.x.dtype.itemsize)
    return can_multiply(task) and is_addressed and not task.must_skip_padding


def settings_among(
    offers: Callable[[Convolution, Target], Iterable[Offer]], variant: str
) -> Callable[[Convolution, Target], list[Settings]]:
    def settings(task: Convolution, target: Target) -> list[Settings]:
        found = offers(task, target) if is_supported(task, target) else ()
        return [offer.tile.settings for offer in found if offer.variant == variant]

    return settings


def _sum_formula(
    task: Convolution, target: Target, scheme: Scheme, geometry: Geometry
) -> tuple[Formula, list[Work]]:
    weights = View.of(task.weights).reshape((task.filters, task.taps, task.depth))
    x_zero, _ = gpu_operands.zero_points(task, scheme)
    return corrected_formula(task, target, x_zero, weights, geometry.tap_phases, extent(task)[0])


def steps_of(task: Convolution, target: Target, scheme: Scheme) -> tuple[int, int]:
    """For a sum of the busiest phase: its taps, and the steps of each."""
    taps = math.prod(
        ceil_div(it.taps, it.stride if task.transposed else 1) for it in (task.rows, task.columns)
    )
    return taps, stored_depth(task, target) // scheme.step


def tile_launches(
    template: str,
    task: Convolution,
    target: Target,
    scheme: Scheme,
    tile: Tile,
    items: Length,
    sizes: Mapping[str, Number],
    **constants: Hashable,
) -> Iterator[Work]:
    geometry, group_filters = geometry_of(task), task.filters // task.groups
    inputs, widening = gpu_operands.inputs(task, target)
    weights, packing = gpu_operands.pack(task, scheme, geometry.tap_order)
    formula, correcting = _sum_formula(task, target, scheme, geometry)
    yield from (*widening, *packing, *correcting)
    depth, (taps, steps) = stored_depth(task, target), steps_of(task, target, scheme)
    scalars: dict[str, Number] = {"depth": depth, "channels": depth * task.groups, "filters": task.filters}
    scalars |= {"steps": steps, "panel_steps": task.taps * steps, "pitch": task.pitch}
    scalars |= {"group_filters": group_filters, "blocks": blocks_of(task), **geometry.scalars}
    if scheme.sums_x:
        zero = gpu_operands.zero_points(task, scheme)[1].to_bytes(1, "little", signed=True)
        scalars["weights_zeros"] = int.from_bytes(QUAD * zero, "little", signed=True)
    scalars |= {"stored_zero": task.stored_zero} if scheme.is_off_centre else {}
    scalars |= {"scaled_rows": task.pixels} if task.row_scales else {}
    outputs = tile.pixels * tile.blocks * QUAD
    yield from bounded_launches(
        template,
        items,
        watchdog_steps(outputs * taps * ceil_div(round_up(depth, QUAD), tile.slices), outputs),
        target,
        reads={**inputs, **weights, **geometry.tables, **formula.reads},
        writes={"y": task.destination},
        scalars={**scalars, **sizes, **formula.scalars},
        group=tile.members if tile.members > 1 else None,
        formula=formula.lines,
        scheme=scheme,
        shape=tile,
        geometry=geometry.kind,
        grain=_grain(task, formula),
        **constants,
    )


def _grain(task: Convolution, formula: Formula) -> int | str:
    """How many of a block's filters the epilogue takes at once."""
    if task.is_paired:
        return "pairs"
    is_long = any(line.function in LONG_PRODUCTS for line in formula.lines)
    return 1 if is_long else math.gcd(task.filters // task.groups, QUAD)
