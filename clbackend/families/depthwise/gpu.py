"""The depthwise convolution for GPUs.

One kernel serves them all: channels share no data, so local memory would save nothing that the cache does
not, and a dot product has no four adjacent bytes to sum.
"""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.families.depthwise.task import Depthwise
from clbackend.families.filtering import padded
from clbackend.families.gpu_arithmetic import can_multiply, fills_device, product_type, weights_type
from clbackend.families.window import window_scalars
from clbackend.kernels.steps import Work, launch
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant
from clbackend.values import ceil_div

# (pixels, lanes), largest first.
_TILES = ((2, 8), (4, 4), (1, 16), (2, 4), (1, 4))
# A row of weights stays in registers.
_MOST_WEIGHTS = 48


def _items(task: Depthwise, pixels: int, lanes: int) -> int:
    tiles = task.batch * task.rows.outputs * ceil_div(task.columns.outputs, pixels)
    return tiles * ceil_div(task.filters, lanes)


def _emit(task: Depthwise, target: Target, pixels: int, lanes: int) -> Iterator[Work]:
    weights, packing = task.packed_weights(
        lambda flat: padded(flat.reshape(task.taps, task.filters), 1, lanes), weights_type(task, target)
    )
    yield from packing
    formula, columns = task.formula(), task.columns
    sizes = {"filters": task.filters, "taps_y": task.rows.taps, "x_zero": task.x_zero}
    sizes |= {"blocks": ceil_div(task.filters, lanes), "tiles": ceil_div(columns.outputs, pixels)}
    yield launch(
        "depthwise/gpu",
        _items(task, pixels, lanes),
        reads={"x": task.x, "weights": weights, **formula.reads},
        writes={"y": task.y},
        scalars={**window_scalars(task.rows, columns), **sizes, **formula.scalars},
        formula=formula.lines,
        accumulator=task.accumulator,
        product=product_type(task, target),
        window=(columns.taps, columns.stride, columns.dilation),
        pixels=pixels,
        lanes=lanes,
        tail=task.filters % lanes,
    )


def _settings(task: Depthwise, target: Target) -> list[Settings]:
    if not (can_multiply(task) and task.x.size and task.weights.size):
        return []

    def suits(pixels: int, lanes: int) -> bool:
        is_one_access = task.filters % lanes == 0 and lanes * task.x.dtype.itemsize <= 16
        has_room = pixels <= task.columns.outputs and lanes * task.columns.taps <= _MOST_WEIGHTS
        return has_room and (lanes == 4 or is_one_access)

    tiles = [tile for tile in _TILES if suits(*tile)]
    filling = [tile for tile in tiles if fills_device(_items(task, *tile), target)]
    ordered = dict.fromkeys([*filling, *reversed(tiles)])
    return [{"pixels": pixels, "lanes": lanes} for pixels, lanes in ordered]


VARIANTS = (Variant("register_tiles", _emit, _settings, ("mali", "gpu")),)
