"""The convolution for CPUs: register tiles over packed weights, in a few large work-items."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, UINT8, Value, ceil_div
from clbackend.kernels.convolution.cpu_layout import (
    BYTE_DOT_PRODUCTS,
    Tile,
    arrange,
    filter_tiles,
    full_tiles,
    most_taps,
    slot_steps,
)
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.cpu.scratch import MOST_SCRATCH_BYTES, launch_with_scratch, local_bytes
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant
from clbackend.kernels.window import window_scalars
from clbackend.kernels.work import Work

_BLOCK_BYTES = 64 * 1024  # Of gathered input, which is read again for every tile of filters.
_MOST_BLOCK_PIXELS = 128
_ITEMS_PER_CORE = 8
_LEAST_TILES = 4  # Per work-item, to pay for its gathering.
_SMALL_WEIGHTS_BYTES = 256 * 1024
_MOST_PHASES = 1024
_MOST_UNROLLED = 4
_OVERSHOOT_BYTES = 64  # Staging runs on to a whole vector.
_POINTER_BYTES = 8


@dataclass(frozen=True)
class Gathering:
    """How a work-item gets at its input; see cpu_gather.cl.mako."""

    in_place: bool
    contiguous: bool
    has_runs: bool  # Whether a row of the window is one run of memory.
    run_vectors: int  # How many vectors cover that run, where that is a few; else 0.
    most_pixels: int = _MOST_BLOCK_PIXELS


def _tile_settings(task: Convolution, pack: int) -> list[Settings]:
    """Tiles that fit sixteen registers, the one that should waste the least first."""
    if not task.x.size or not task.depth or task.phases > _MOST_PHASES:
        return []
    filters, pixels = task.filters // task.groups, ceil_div(task.pixels, task.phases)
    tiles = [*full_tiles(pack), Tile(2, 4, pack), Tile(1, 4, pack), Tile(1, 1, pack)]
    # A long filter over a signal keeps the reference's order of summation: its float terms nearly cancel.
    if filters <= 4 and pack < 4 and (task.depth >= 3 or not task.is_float):
        tiles += [Tile(rows, filters, pack, along_depth=True) for rows in (8 // filters, 1)]

    def cost(tile: Tile) -> float:
        total = tile.cycles * slot_steps(task, tile) / tile.stride
        total += 6 * tile.rows * tile.vectors * tile.along_depth
        return ceil_div(pixels, tile.rows) * ceil_div(filters, tile.width) * total

    fitting = [
        it for it in sorted(tiles, key=cost) if it.rows * 4 * slot_steps(task, it) <= MOST_SCRATCH_BYTES
    ]
    return [
        {"rows": it.rows, "vectors": it.vectors} | ({"along_depth": 1} if it.along_depth else {})
        for it in fitting[:4]
    ]


def _float_settings(task: Convolution, target: Target) -> list[Settings]:
    return _tile_settings(task, 1) if task.is_float and task.x.dtype == task.weights.dtype == FLOAT32 else []


def _pair_settings(task: Convolution, target: Target) -> list[Settings]:
    return _tile_settings(task, 2) if task.fits_16_bit_pairs else []


def _quad_settings(task: Convolution, target: Target) -> list[Settings]:
    has_bytes = task.fits_16_bit_pairs and task.x.dtype.itemsize == 1 and task.weights.data is not None
    return _tile_settings(task, 4) if has_bytes and target.dot_product in BYTE_DOT_PRODUCTS else []


def _byte_operands(task: Convolution, target: Target, tile: Tile) -> tuple[dict[str, Value], dict[str, int]]:
    """The tables and scalars for a dot product of bytes, whose weights are signed.

    Inputs are staged less `shift`, in the signedness that the instruction takes. With x and w as stored so,

        sum((x - x_zero) * (w - weights_zero)) = sum(x * w) - x_zero * sum(w) - weights_zero * sum(x - x_zero)

    The second term is a table. Unless the weights fit centred, the kernel sums the third for each pixel.
    """
    data = task.weights.data
    assert data is not None
    fits = int(data.min()) - task.weights_zero >= -128 and int(data.max()) - task.weights_zero <= 127
    centre = task.weights_zero if fits else 128 if data.dtype == UINT8 else 0
    weights, _ = replace(task, weights_zero=centre).packed_weights(partial(arrange, task, tile), INT8)
    assert weights.data is not None
    shift = (128 if task.x.dtype == UINT8 else 0) - (128 if target.dot_product == "vnni" else 0)
    corrections = Value.constant(weights.data.sum((3, 5), INT32) * np.int32(shift - task.x_zero))
    scalars = {"shift": shift} if fits else {"shift": shift, "weights_zero": task.weights_zero - centre}
    return {"weights": weights, "corrections": corrections}, scalars


def _blocks(task: Convolution, target: Target, tile: Tile, tiles: int, pixel_bytes: int) -> dict[str, int]:
    """Split pixels and tiles of filters into enough work-items. Few pixels mean splitting the filters."""
    pixels = task.batch
    for window in (task.rows, task.columns):
        pixels *= ceil_div(window.outputs, window.stride) if task.transposed else window.outputs
    row_tiles = ceil_div(pixels, tile.rows)
    wanted = ceil_div(target.compute_units * _ITEMS_PER_CORE, task.phases * task.groups)
    block_bytes = min(_BLOCK_BYTES, local_bytes(target) - _OVERSHOOT_BYTES)
    most_rows = max(min(block_bytes // pixel_bytes, _MOST_BLOCK_PIXELS) // tile.rows, 1)
    pixel_blocks = ceil_div(row_tiles, most_rows)
    # While every core can cache all the weights, splitting pixels alone keeps activations where they are.
    are_weights_small = tiles * tile.width * pixel_bytes <= _SMALL_WEIGHTS_BYTES and row_tiles >= wanted
    least_tiles = tiles if are_weights_small else min(_LEAST_TILES, tiles)
    block_tiles = max(ceil_div(tiles, ceil_div(wanted, pixel_blocks)), least_tiles)
    tile_blocks = ceil_div(tiles, block_tiles)
    block_pixels = ceil_div(row_tiles, max(pixel_blocks, ceil_div(wanted, tile_blocks))) * tile.rows
    return {
        "block_pixels": block_pixels,
        "pixel_blocks": ceil_div(pixels, block_pixels),
        "block_tiles": ceil_div(tiles, tile_blocks),
        "tile_blocks": tile_blocks,
    }


def _gathering(task: Convolution, tile: Tile) -> Gathering:
    is_whole = task.depth % (tile.pack * tile.stride) == 0
    contiguous = is_whole and task.is_pointwise and task.groups == 1 and not task.transposed
    in_place = task.is_float and is_whole and (contiguous or task.depth >= 16)
    has_runs = task.groups == task.columns.dilation == 1 and not (in_place or contiguous)
    run_vectors = ceil_div(task.columns.taps * task.depth, 8 if task.is_float else 16)
    if not has_runs or task.transposed or run_vectors > _MOST_UNROLLED:
        run_vectors = 0
    return Gathering(in_place, contiguous, has_runs, run_vectors)


def _emit(
    pack: int, task: Convolution, target: Target, rows: int, vectors: int, along_depth: int = 0
) -> Iterator[Work]:
    tile = Tile(rows, vectors, pack, bool(along_depth))
    per_group, formula = task.filters // task.groups, task.formula()
    if pack == 4:
        reads, zeros = _byte_operands(task, target, tile)
    else:
        weights, packing = task.packed_weights(partial(arrange, task, tile), FLOAT32 if pack == 1 else INT16)
        reads, zeros = {"weights": weights}, {"shift": task.x_zero}
        yield from packing
    tiles, steps = ceil_div(per_group, tile.width), slot_steps(task, tile)
    blocks = _blocks(task, target, tile, tiles, 4 * steps)
    gathering = _gathering(task, tile)
    gathered_bytes = most_taps(task) * _POINTER_BYTES if gathering.in_place else 4 * steps
    if gathering.in_place and not gathering.contiguous:
        reads["zeros"] = Value.constant(np.zeros(task.depth, FLOAT32))
    sizes = {"batch": task.batch, "filters": task.filters, "depth": task.depth, "groups": task.groups}
    sizes |= {
        "pitch": task.pitch,
        "x_size": task.x.size,
        "x_zero": task.x_zero,
        "tiles": tiles,
        "slot_steps": steps,
    }
    if task.transposed:
        sizes |= {"kernel_height": task.rows.taps, "kernel_width": task.columns.taps}
    yield launch_with_scratch(
        "convolution/cpu",
        task.phases * task.groups * blocks["tile_blocks"] * blocks["pixel_blocks"],
        blocks["block_pixels"] * gathered_bytes + _OVERSHOOT_BYTES,
        target,
        reads={"x": task.x, **reads, **formula.reads},
        writes={"y": task.destination},
        scalars={**window_scalars(task.rows, task.columns), **sizes, **zeros, **blocks, **formula.scalars},
        formula=formula.lines,
        tile=tile,
        gathering=gathering,
        transposed=task.transposed,
        taps=None if task.transposed else (task.rows.taps, task.columns.taps),
        **filter_tiles(per_group, tile),
    )


VARIANTS = (
    Variant("float_tiles", partial(_emit, 1), _float_settings, ("cpu",)),
    Variant("byte_quads", partial(_emit, 4), _quad_settings, ("cpu",)),
    Variant("short_pairs", partial(_emit, 2), _pair_settings, ("cpu",)),
)
