"""Convolutions for GPUs. A work-item keeps a tile of `pixels` by `lanes` filters in registers."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace

from clbackend.families.convolution.gpu_operands import Scheme, pack, scheme_for, zero_points
from clbackend.families.convolution.task import Convolution
from clbackend.families.gpu_arithmetic import can_multiply, fills_device
from clbackend.families.window import Window, window_scalars
from clbackend.kernels.expression import Result
from clbackend.kernels.steps import Work, launch
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant
from clbackend.values import TensorType, Value, ceil_div

# (pixels, lanes), largest first. A Mali thread has 64 registers, which 32 sums and their operands just fit.
_REGISTER_TILES = ((4, 8), (4, 4), (2, 4), (1, 4))
# (columns, rows) of work-items in a group, largest first.
_GROUP_SHAPES = ((16, 16), (8, 16), (4, 32), (8, 8), (4, 16), (4, 8))
_LOCAL_LANES = 4
_STAGE_STEPS = 4
_LEAST_SLICE_DEPTH = 64


def _is_supported(task: Convolution) -> bool:
    crops = task.transposed and min(task.rows.before, task.columns.before) < 0
    return can_multiply(task) and task.x.size > 0 and task.weights.size > 0 and not crops


def _split(task: Convolution, window: Window) -> tuple[int, int]:
    """Along one axis, the number of phases and the most outputs that one has."""
    stride = window.stride if task.transposed else 1
    return min(stride, window.outputs), ceil_div(window.outputs, stride)


def _grid(task: Convolution, pixels: int, filters: int) -> tuple[int, int, int]:
    """The number of phases, of tiles of `pixels` in a phase, and of tiles of `filters` in a group."""
    (phases_y, height), (phases_x, width) = _split(task, task.rows), _split(task, task.columns)
    tiles = ceil_div(task.batch * height * width, pixels)
    return phases_y * phases_x, tiles, ceil_div(task.filters // task.groups, filters)


def _tile_count(task: Convolution, pixels: int, filters: int) -> int:
    phases, tiles, blocks = _grid(task, pixels, filters)
    return phases * tiles * blocks * task.groups


def _launches(
    template: str,
    task: Convolution,
    scheme: Scheme,
    items: int,
    sizes: dict[str, int],
    group: int | None,
    **constants: Hashable,
) -> Iterator[Work]:
    tables, packing = pack(task, scheme, sizes["blocks"])
    yield from packing
    sizes = sizes | {"batch": task.batch, "depth": task.depth, "groups": task.groups, "pitch": task.pitch}
    sizes |= {"group_filters": task.filters // task.groups, "steps": ceil_div(task.depth, scheme.step)}
    for axis, window in (("y", task.rows), ("x", task.columns)):
        phases, outputs = _split(task, window)
        sizes |= {f"taps_{axis}": window.taps, f"phases_{axis}": phases, f"grid_{axis}": outputs}
    sizes |= window_scalars(task.rows, task.columns) | zero_points(task, scheme)
    formula = task.formula()
    yield launch(
        template,
        items,
        reads={"x": task.x, **tables, **formula.reads},
        writes={"y": task.destination},
        scalars={**sizes, **formula.scalars},
        group=group,
        formula=formula.lines,
        scheme=scheme,
        geometry="pointwise" if task.is_pointwise else "transposed" if task.transposed else "window",
        **constants,
    )


def _emit_registers(
    task: Convolution, target: Target, pixels: int, lanes: int, slices: int = 1
) -> Iterator[Work]:
    _, tiles, blocks = _grid(task, pixels, lanes)
    items = _tile_count(task, pixels, lanes) * slices
    sizes = {"tiles": tiles, "blocks": blocks, "slices": slices}
    scheme = scheme_for(task, target, lanes)
    return _launches("convolution/gpu_registers", task, scheme, items, sizes, None, pixels=pixels)


def _register_settings(task: Convolution, target: Target) -> list[Settings]:
    if not _is_supported(task):
        return []
    # Wider sums take twice the registers.
    most_lanes = min(32 // task.accumulator.itemsize, max(task.filters // task.groups, 4))
    tiles = [(pixels, lanes) for pixels, lanes in _REGISTER_TILES if pixels <= task.pixels]
    tiles = [(pixels, lanes) for pixels, lanes in tiles if lanes <= most_lanes]
    filling = [tile for tile in tiles if fills_device(_tile_count(task, *tile), target)]
    ordered = dict.fromkeys([*filling, *reversed(tiles)])
    return [{"pixels": pixels, "lanes": lanes} for pixels, lanes in ordered]


def _emit_sliced(task: Convolution, target: Target, slices: int) -> Iterator[Work]:
    partial = Value(TensorType((slices, task.pixels, task.filters), task.accumulator))
    summing = replace(task, y=partial, epilogue=Result(task.accumulator), y_channels=0, first_channel=0)
    yield from _emit_registers(summing, target, 1, 4, slices)
    formula = task.formula()
    yield launch(
        "convolution/gpu_sum_slices",
        task.pixels * task.filters,
        reads={"partial": partial, **formula.reads},
        writes={"y": task.destination},
        scalars={"slices": slices, "filters": task.filters, "pitch": task.pitch, **formula.scalars},
        formula=formula.lines,
    )


def _sliced_settings(task: Convolution, target: Target) -> list[Settings]:
    """For products with too few outputs to fill the device, such as those with one row."""
    if not (_is_supported(task) and task.is_pointwise):
        return []
    items = _tile_count(task, 1, 4)
    useful = [it for it in (64, 32, 16, 8, 4) if task.depth >= it * _LEAST_SLICE_DEPTH]
    return [{"slices": slices} for slices in useful if not fills_device(items * slices // 2, target)]


def _emit_local(task: Convolution, target: Target, pixels: int, columns: int, rows: int) -> Iterator[Work]:
    tile = (rows * pixels, columns * _LOCAL_LANES)
    _, tiles, tiles_across = _grid(task, *tile)
    group = columns * rows
    return _launches(
        "convolution/gpu_local",
        task,
        scheme_for(task, target, _LOCAL_LANES),
        _tile_count(task, *tile) * group,
        {"tiles": tiles, "blocks": tiles_across * columns},
        group,
        pixels=pixels,
        shape=(columns, rows, _STAGE_STEPS),
    )


def _local_settings(task: Convolution, target: Target) -> list[Settings]:
    if not _is_supported(task):
        return []
    scheme = scheme_for(task, target, _LOCAL_LANES)

    def fits(pixels: int, columns: int, rows: int) -> bool:
        x_bytes = (rows * pixels + 1) * scheme.operand.itemsize
        weight_bytes = (columns + 1) * _LOCAL_LANES * scheme.weights.itemsize
        return (
            pixels * _STAGE_STEPS % columns == 0  # Every work-item loads an equal share of x.
            and columns * rows <= target.max_group_size
            and _STAGE_STEPS * scheme.step * (x_bytes + weight_bytes) <= target.local_memory
            and columns * _LOCAL_LANES <= task.filters // task.groups
            and rows * pixels <= task.pixels // task.phases
        )

    def fills(pixels: int, columns: int, rows: int) -> bool:
        return fills_device(_tile_count(task, rows * pixels, columns * _LOCAL_LANES) * columns * rows, target)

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
