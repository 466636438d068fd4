"""GPU convolutions that read their operands straight from global memory.

Where outputs are too few to fill the device, the *slices* of a work-group each sum a part of the depth.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from clbackend.ir.sizes import Length, is_free, reaches
from clbackend.ir.values import FLOAT16, FLOAT32, INT16, ceil_div
from clbackend.kernels.convolution import gpu_costs
from clbackend.kernels.convolution.gpu_geometry import extent, row_window
from clbackend.kernels.convolution.gpu_launches import Offer, Tile, settings_among, steps_of, tile_launches
from clbackend.kernels.convolution.gpu_operands import (
    MOST_SHRUNK_TERMS,
    PANEL,
    QUAD,
    Scheme,
    blocks_of,
    scheme_for,
    stored_depth,
)
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.expression import primitives_of
from clbackend.kernels.gpu.grid import byte_distances, divisors
from clbackend.kernels.gpu.window import MOST_TAPS_IN_A_TURN, Walk, along_rows, walk_of
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Variant, on_gpu
from clbackend.kernels.work import Number, Work

_REGISTERS_BESIDE_TILE = 24  # For the weights and the addresses.
_MOST_REGISTERS = 128  # With more, a core holds too few work-items to hide their waits.
_WIDTHS, _WIDER = (8, 4, 3, 2, 1), (8, 7, 6)
_HELD_WEIGHTS = 8  # The further registers of a step that holds them.
_UNPACKING = 8  # And those of one that also unpacks and scales them.
# The steps of an epilogue that leave a wide tile its registers, as the terms of a series do not.
_PLAIN_STEPS = (
    "basic.",
    "fixedpoint.",
    "logic.",
    "integer.linear",
    "integer.narrow",
    "integer.wrapping",
    "floats.truncate",
)
# (columns, rows, slices) of the work-items in a group.
_GROUP_SHAPES = (
    *((8, 4, slices) for slices in (2, 4, 8)),
    *((16, 1, slices) for slices in (2, 4, 8)),
    (8, 2, 16),
    (8, 1, 16),
    (8, 1, 32),
    (4, 1, 64),
)
_DRIVERS_GROUP = Tile(1, columns=32, rows=2)  # Roughly, where a kernel leaves it free.
_MOST_GROUP_PIXELS = 1024  # With more, a core has the registers for only one group.


def _emit(task: Convolution, target: Target, **settings: int) -> Iterator[Work]:
    task, tile = along_rows(task), Tile(**settings)
    scheme, (phases, height, width) = scheme_for(task, target), extent(task)
    # One pixel has fewer sums to scale than weights.
    scheme = replace(scheme, scales_sums=True) if scheme.block_size and tile.pixels == 1 else scheme
    row_tiles, columns = ceil_div(width, tile.pixels), blocks_of(task) * task.groups
    tiles = phases * task.batch * height * row_tiles
    if task.is_pointwise:
        tiles = ceil_div(task.pixels, tile.pixels)
    items = ceil_div(tiles, tile.rows) * ceil_div(columns, tile.columns) * tile.members
    sizes = divisors(items // tile.members, groups_across=ceil_div(columns, tile.columns))
    sizes |= {"all_tiles": tiles, "columns": columns} if tile.slices > 1 else {}
    sizes |= divisors(columns, blocks=blocks_of(task)) if task.groups > 1 else {}
    sizes |= {"load_distance": PANEL * scheme.load_size} if target.steps_addresses else {}
    constants: dict[str, Any] = {"is_grouped": task.groups > 1}
    constants["unrolled"] = _unrolled(task, target, scheme, tile)
    if task.is_pointwise:
        sizes["last_tile"] = task.pixels - tile.pixels
        constants["holds_weights"] = _holds_weights(task, target, scheme, tile)
        if constants["holds_weights"] or scheme.block_size or tile.pixels == 1:  # Others would spill for it.
            sizes |= _distances(task, target, scheme, tile)
        return tile_launches(
            "convolution/gpu_pointwise", task, target, scheme, tile, items, sizes, **constants
        )
    sizes |= divisors(tiles, tiles=row_tiles, grid_y=height, batch=task.batch)
    constants["walk"] = _walk(task, scheme, tile.pixels)
    constants["is_shallow"] = task.depth <= scheme.step
    return tile_launches("convolution/gpu_windows", task, target, scheme, tile, items, sizes, **constants)


def _distances(task: Convolution, target: Target, scheme: Scheme, tile: Tile) -> dict[str, Number]:
    """Between a step's loads. One pointer visits all pixels, since Mesa would keep copying a second."""
    pixel = stored_depth(task, target) * task.groups * scheme.x.itemsize
    distances: dict[str, Length] = {
        "next_pixel": pixel,
        "next_step": scheme.step * scheme.x.itemsize - (tile.pixels - 1) * pixel,
    }
    distances["next_load"] = PANEL * scheme.load_size * scheme.weights.itemsize
    distances |= {"next_row_scales": task.pixels * FLOAT32.itemsize} if task.row_scales else {}
    return byte_distances(target, **distances)


def _holds_weights(task: Convolution, target: Target, scheme: Scheme, tile: Tile) -> bool:
    """Whether the tile is too wide to keep a step's inputs in registers."""
    return tile.pixels > 1 and tile.pixels * _pixel_registers(task, scheme) > _tile_registers(target)


def _unrolled(task: Convolution, target: Target, scheme: Scheme, tile: Tile) -> int:
    """The steps in a turn of the loop. Their loads overlap, and they share its bookkeeping and its scale."""
    steps = steps_of(task, target, scheme)[1]
    has_room = 2 * tile.pixels * _pixel_registers(task, scheme) <= _tile_registers(target)
    if _holds_weights(task, target, scheme, tile):
        return 1
    most = 2 if tile.pixels > 1 else 8 if scheme.block_size and target.steps_addresses else 4
    most = min(most, MOST_SHRUNK_TERMS // scheme.step) if scheme.shrinkage < 1 else most
    if not (has_room or (task.is_pointwise and not scheme.sums_x) or scheme.x == FLOAT16):
        most = 1
    unrolled = math.gcd(most, scheme.block_size // scheme.step or steps)
    while unrolled > 1 and unrolled * tile.slices > steps:
        unrolled //= 2
    return unrolled


def _walk(task: Convolution, scheme: Scheme, pixels: int) -> Walk:
    """Where a pixel takes few registers, as in a first layer, neighbouring windows share what is loaded."""
    is_narrow = task.depth <= min(scheme.step, 8 if scheme.is_dot else 3) and task.weights.dtype.itemsize != 2
    if task.transposed:  # Each phase has its own number of taps.
        return replace(walk_of(row_window(task), pixels, 1), has_whole_rows=False)
    return walk_of(task.columns, pixels, MOST_TAPS_IN_A_TURN if is_narrow else 1)


def _tile_registers(target: Target, less: int = 0) -> int:
    return min(target.registers - less, _MOST_REGISTERS) - _REGISTERS_BESIDE_TILE


def _pixel_registers(task: Convolution, scheme: Scheme) -> int:
    """For its sums, its inputs, and in a deep window the pointer to them."""
    operand = max(scheme.step, QUAD) * (2 if scheme.product == FLOAT16 else task.x.dtype.itemsize) // 4
    if task.is_pointwise:
        return scheme.sum_registers + operand + (scheme.shrinkage < 1)  # For its share of the unpacking.
    if _walk(task, scheme, 1).taps > 1:
        return scheme.sum_registers + (operand if scheme.is_dot else QUAD) * task.columns.stride
    return scheme.sum_registers + operand + 2


def _row_length(task: Convolution) -> Length:
    return task.pixels if task.is_pointwise else row_window(along_rows(task)).outputs


def _suits(task: Convolution, pixels: int, **_: int) -> Length:
    return reaches(_row_length(task), pixels)


def _widths(task: Convolution, scheme: Scheme, registers: int) -> list[int]:
    room, length = registers // _pixel_registers(task, scheme), _row_length(task)
    if task.x.dtype == INT16:  # Its operands are widened too.
        room = min(room, QUAD)
    return [it for it in _WIDTHS if it <= max(room, 1) and (is_free(length) or it <= length)]


def _wider_widths(task: Convolution, scheme: Scheme, registers: int, widest: int) -> list[int]:
    """Those beyond `widest` that fit if a step holds its weights."""
    is_as_stored = scheme.weights == scheme.product == scheme.x or (scheme.is_dot and not scheme.has_nibbles)
    is_plain = all(step.function.startswith(_PLAIN_STEPS) for step in primitives_of(task.epilogue))
    if scheme.block_size and scheme.product == scheme.x == scheme.sums:
        registers -= _UNPACKING
    elif not (task.is_pointwise and is_as_stored and is_plain) or scheme.has_parts:
        return []
    room, length = (registers - _HELD_WEIGHTS) // scheme.sum_registers, task.pixels
    return [it for it in _WIDER if widest < it <= room and (is_free(length) or it <= length)]


def _tiles(task: Convolution, target: Target, scheme: Scheme) -> Iterator[Tile]:
    # Traced pointers are worked out anew in each turn, and scales bring two more.
    is_crowded = target.traces_pointers and bool(task.row_scales)
    plain = _widths(task, scheme, _tile_registers(target, less=12 * is_crowded))
    wider = _wider_widths(task, scheme, _tile_registers(target), plain[0])
    yield from map(Tile, (*wider, *plain))
    steps = steps_of(task, target, scheme)[1]
    # A slice also keeps its place in the group, and with blocks its place among the scales.
    # A window that sums its inputs too has none to spare.
    kept = 12 if scheme.block_size else 8 if scheme.sums_x and not task.is_pointwise else 4
    widths = _widths(task, scheme, _tile_registers(target, less=kept))
    # Mesa 25 and a G52 need more room for those than Mesa 26 does on a G610.
    wider = _wider_widths(task, scheme, _tile_registers(target, less=8), plain[0])
    for pixels in dict.fromkeys((*wider, *(it for it in widths if it in (widths[0], QUAD)), 1)):
        for columns, rows, slices in _GROUP_SHAPES:
            tile = Tile(pixels, 1, columns, rows, slices)
            fits = tile.members * pixels * QUAD * scheme.sums.itemsize <= target.local_memory
            most = min(target.max_group_size, _MOST_GROUP_PIXELS // pixels)
            if fits and slices <= steps and tile.members <= most:
                yield tile


def offers(task: Convolution, target: Target) -> Iterator[Offer]:
    task = along_rows(task)
    scheme, length = scheme_for(task, target), _row_length(task)
    (taps, steps), columns = steps_of(task, target, scheme), blocks_of(task) * task.groups
    for tile in _tiles(task, target, scheme):
        unrolled, finished = _unrolled(task, target, scheme, tile), ceil_div(tile.pixels, tile.slices)
        turns = taps * ceil_div(steps // unrolled, tile.slices)
        group = tile if tile.members > 1 else _DRIVERS_GROUP
        loads: float = tile.pixels + scheme.loads
        if target.has_fast_local_memory:  # What a group reads for the first time comes from further away.
            loads += 5 * tile.pixels / group.columns + 1.5 * scheme.loads / group.rows
        step = gpu_costs.arithmetic(scheme, tile.pixels) + loads * gpu_costs.GLOBAL_ACCESS
        instructions = gpu_costs.START + turns * unrolled * step + taps * tile.pixels * 4
        if tile.slices > 1:
            instructions += 2 * gpu_costs.START + tile.pixels * 4 * gpu_costs.LOCAL_ACCESS
        instructions += tile.pixels / tile.slices * gpu_costs.FINISH
        # The last tile of a row overlaps the one before it.
        pixels = tile.pixels if is_free(length) else length / ceil_div(length, tile.pixels)
        items = ceil_div(columns, tile.columns) * tile.members
        waits = turns + (tile.slices > 1) * finished * (1 + tile.slices / 32)
        cost = gpu_costs.Cost(tile.pixels, pixels * tile.rows, items, group.members, instructions, waits)
        yield Offer("sliced" if tile.slices > 1 else "register_tiles", tile, cost)


VARIANTS = tuple(
    Variant(name, _emit, settings_among(offers, name), on_gpu, _suits)
    for name in ("register_tiles", "sliced")
)
