"""3x3 convolutions for CPUs in 4/9 of the multiplications. Integer sums stay exact.

F(4x4) would take a quarter of them, but its errors are four to six times as large. The guard would sum that
many more results again, and at 3.6% of ResNet-50's time already, that costs more than it could save.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from clbackend.ir.sizes import computed_each, is_free, typical
from clbackend.ir.values import FLOAT32, INT16, Array, Value, ceil_div, round_up
from clbackend.kernels.convolution.cpu_layout import (
    BYTE_DOT_PRODUCTS,
    Tile,
    filter_parts,
    full_tiles,
    lanes_for,
    packed_words,
    takes_float_pairs,
)
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.convolution.winograd_form import (
    POSITIONS,
    first_outputs,
    gains_of,
    has_form,
    patches_of,
    transformed_weights,
)
from clbackend.kernels.cpu.scratch import MOST_SCRATCH_BYTES, launch_with_scratch, local_bytes
from clbackend.kernels.cpu.splitting import split_patches
from clbackend.kernels.filtering import Layout, padded
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_cpu
from clbackend.kernels.window import window_scalars
from clbackend.kernels.work import Work

_BLOCK_BYTES = 128 * 1024  # Of transformed input, which is read again for every tile of filters.
_LEAST_PREFETCHED_BYTES = 512 * 1024
_MOST_PATCHES = 32
_LEAST_PATCHES = 12  # That share one reading of the weights.
# Four times a sum of 9 products of centred bytes for each channel must fit 31 bits.
_MOST_INTEGER_DEPTH = 2**31 // (4 * 9 * 255 * 255)
# Multiply-adds that take as long as transforming one vector of a patch, either way.
_TRANSFORM_COST = 64
_MOST_RELATIVE_COST = 0.85
_PLANE_GAPS_BYTES = POSITIONS * 64


def _applies(task: Convolution, target: Target) -> bool:
    if not has_form(task):
        return False
    if task.is_float:
        return not takes_float_pairs(task, target)
    # Transformed bytes take 16 bits, so where the CPU multiplies bytes the plain sum is as fast.
    has_bytes = task.fits_16_bit_pairs and task.x.dtype.itemsize == 1
    return (
        has_bytes and target.dot_product not in BYTE_DOT_PRODUCTS and 16 <= task.depth <= _MOST_INTEGER_DEPTH
    )


def _patch_bytes(tile: Tile, steps: int) -> int:
    """Of its transformed inputs, and of their products with one tile of filters."""
    return POSITIONS * 4 * (steps + tile.width)


def _fitting_patches(tile: Tile, steps: int, scratch_bytes: int) -> int:
    return (scratch_bytes - _PLANE_GAPS_BYTES) // _patch_bytes(tile, steps)


def _settings(task: Convolution, target: Target) -> list[Settings]:
    if not _applies(task, target) or (patches := typical(patches_of(task))) < _LEAST_PATCHES:
        return []
    pack, lanes = 1 if task.is_float else 2, lanes_for(task.filters, target)
    steps = ceil_div(task.depth, pack)

    def cost(tile: Tile) -> float:
        vectors = ceil_div(task.filters, tile.width) * tile.vectors
        products = POSITIONS * (steps + 1) * vectors * tile.cycles / (tile.rows * tile.vectors)
        return round_up(patches, tile.rows) * (
            products + _TRANSFORM_COST * (ceil_div(steps, lanes) + vectors)
        )

    plain = typical(task.pixels) * task.taps * steps * task.filters / lanes
    return [
        tile.settings
        for tile in sorted(full_tiles(pack, lanes), key=cost)[:3]
        if cost(tile) <= _MOST_RELATIVE_COST * plain
        and _fitting_patches(tile, steps, MOST_SCRATCH_BYTES) >= tile.rows
    ]


def _arrange(task: Convolution, tile: Tile, flat: Array) -> Array:
    """Transformed weights as [tile, position, step, filter, pack]."""
    words = packed_words(flat.reshape(task.filters, task.taps, task.depth).swapaxes(0, 1), tile)
    by_tap = np.ascontiguousarray(words)[..., None].view(flat.dtype)
    return np.stack(transformed_weights(by_tap), axis=1)


def _most_block_rows(target: Target, tile: Tile, steps: int) -> int:
    if (fitting := _fitting_patches(tile, steps, local_bytes(target))) < _LEAST_PATCHES:
        fitting = _fitting_patches(tile, steps, MOST_SCRATCH_BYTES)
    wanted = max(_BLOCK_BYTES // (POSITIONS * 4 * steps), 2 * _LEAST_PATCHES)
    return min(wanted, fitting, _MOST_PATCHES) // tile.rows


def _emit(task: Convolution, target: Target, rows: int, vectors: int, lanes: int = 8) -> Iterator[Work]:
    tile, formula = Tile(rows, vectors, 1 if task.is_float else 2, lanes), task.cpu_formula()
    steps, tiles = ceil_div(task.depth, tile.pack), ceil_div(task.filters, tile.width)
    size, dtype = tiles * POSITIONS * steps * tile.width * tile.pack, FLOAT32 if task.is_float else INT16
    weights, _ = task.packed_weights(
        Layout(("winograd", tile.width), partial(_arrange, task, tile), size, dtype)
    )
    costs = _TRANSFORM_COST * steps / tile.lanes, POSITIONS * steps * tile.vectors
    most_rows = _most_block_rows(target, tile, steps)
    blocks = computed_each(
        split_patches, target.compute_units, tile.rows, most_rows, tiles, *costs, patches_of(task)
    )
    most_patches = blocks["block_patches"]
    if is_free(most_patches):
        most_patches = _most_block_rows(target, tile, steps) * tile.rows
    tables = {
        "first_rows": first_outputs(task.rows),
        "first_columns": first_outputs(task.columns),
        "zeros": Value.constant(np.full(task.depth, task.x_zero, task.x.dtype)),
    }
    sizes = {"batch": task.batch, "filters": task.filters, "depth": task.depth, "steps": steps}
    sizes |= {"grid_height": tables["first_rows"].size, "grid_width": tables["first_columns"].size}
    if task.is_float:
        tables |= {
            "gains": Value.constant(padded(gains_of(task), 0, tile.width)),
            "plain_weights": task.weights,
        }
    yield launch_with_scratch(
        "convolution/winograd",
        blocks["patch_blocks"] * ceil_div(blocks["tiles"], blocks["block_tiles"]),
        most_patches * _patch_bytes(tile, steps) + _PLANE_GAPS_BYTES,
        target,
        reads={"x": task.x, "weights": weights, **tables, **formula.reads},
        writes={"y": task.destination},
        scalars={
            **window_scalars(task.rows, task.columns),
            **sizes,
            **blocks,
            "pitch": task.pitch,
            "x_zero": task.x_zero,
            **formula.scalars,
        },
        formula=formula.lines,
        tile=tile,
        prefetches=weights.type.nbytes >= _LEAST_PREFETCHED_BYTES,
        most_patches=_MOST_PATCHES,
        parts=filter_parts(task.filters, tile),
        input_lanes=lanes if task.depth >= lanes * tile.pack else 8,
    )


VARIANTS = (Variant("winograd", _emit, _settings, on_cpu),)
