"""The GPU convolution whose work-groups stage their operands in local memory."""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.ir.sizes import typical
from clbackend.ir.values import ceil_div
from clbackend.kernels.convolution.gpu_geometry import extent
from clbackend.kernels.convolution.gpu_launches import blocks_of, is_supported, tile_launches
from clbackend.kernels.convolution.gpu_operands import QUAD, scheme_for
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.gpu.grid import fills_device
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, with_local_memory
from clbackend.kernels.work import Work

# (columns, rows) of work-items in a group, largest first.
_GROUP_SHAPES = ((16, 16), (8, 16), (4, 32), (8, 8), (4, 16), (4, 8))
_STAGE_STEPS = 4


def _local_groups(task: Convolution, pixels: int, columns: int, rows: int) -> int:
    phases, height, width = extent(task)
    tiles = ceil_div(task.batch * height * width, rows * pixels)
    return phases * tiles * blocks_of(task, columns * QUAD) * task.groups


def _emit_local(task: Convolution, target: Target, pixels: int, columns: int, rows: int) -> Iterator[Work]:
    _, height, width = extent(task)
    grid_size, blocks = task.batch * height * width, blocks_of(task, columns * QUAD) * columns
    sizes = {"grid_size": grid_size, "grid_y": height, "grid_x": width, "groups": task.groups}
    sizes |= {"tiles": ceil_div(grid_size, rows * pixels), "blocks": blocks, "columns": blocks * task.groups}
    return tile_launches(
        "convolution/gpu_local",
        task,
        target,
        scheme_for(task, target),
        pixels,
        _local_groups(task, pixels, columns, rows) * columns * rows,
        sizes,
        columns * rows,
        shape=(columns, rows, _STAGE_STEPS),
    )


def _local_settings(task: Convolution, target: Target) -> list[Settings]:
    if not is_supported(task, target):
        return []
    scheme = scheme_for(task, target)

    def fits(pixels: int, columns: int, rows: int) -> bool:
        x_bytes = (rows * pixels + 1) * scheme.x.itemsize
        weight_bytes = (columns + 1) * QUAD * scheme.weights.itemsize
        return (
            pixels * _STAGE_STEPS % columns == 0  # Every work-item loads an equal share of x.
            and columns * rows <= target.max_group_size
            and _STAGE_STEPS * max(scheme.step, QUAD) * (x_bytes + weight_bytes) <= target.local_memory
            and columns * QUAD <= task.filters // task.groups
            and rows * pixels <= typical(task.pixels) // task.phases
            # Large weights have one layout, whatever the number of pixels.
            and not (task.has_large_weights and blocks_of(task) % columns)
        )

    def fills(pixels: int, columns: int, rows: int) -> bool:
        return fills_device(_local_groups(task, pixels, columns, rows) * columns * rows, target)

    shapes = [(pixels, *shape) for pixels in (4, 2) for shape in _GROUP_SHAPES if fits(pixels, *shape)]
    # A layer too small to fill the device starts from small tiles, in groups of a useful size.
    small_first = sorted(shapes, key=lambda it: (it[0], abs(it[1] * it[2] - 64)))
    ordered = dict.fromkeys([*(shape for shape in shapes if fills(*shape)), *small_first])
    return [{"pixels": pixels, "columns": columns, "rows": rows} for pixels, columns, rows in ordered]


LOCAL_TILES = Variant("local_tiles", _emit_local, _local_settings, with_local_memory)
