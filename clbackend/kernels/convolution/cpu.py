"""The convolution for CPUs: register tiles over packed weights, in a few large work-items."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clbackend.ir.sizes import computed_each, is_free, least, typical
from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, UINT8, Array, Value, ceil_div
from clbackend.kernels.convolution.cpu_blocks import (
    MOST_BLOCK_PIXELS,
    OVERSHOOT_BYTES,
    most_block_rows,
)
from clbackend.kernels.convolution.cpu_layout import (
    BYTE_DOT_PRODUCTS,
    MOST_FILTERS_ALONG_DEPTH,
    Tile,
    filter_parts,
    full_tiles,
    lanes_for,
    layout_of,
    most_taps,
    slot_steps,
    takes_float_pairs,
)
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.cpu.scratch import MOST_SCRATCH_BYTES, launch_with_scratch
from clbackend.kernels.cpu.splitting import split_pixels
from clbackend.kernels.expression import primitives_of
from clbackend.kernels.filtering import Layout
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_cpu
from clbackend.kernels.window import window_scalars
from clbackend.kernels.work import Work

_FEW_PIXELS = 24
_ROW_COST = 0.5  # Of loading a row's input, in multiply-adds.
_LEAST_PREFETCHED_WEIGHTS = 2**16
_LEAST_STREAMED_WEIGHTS = 2**23  # Their 32 MiB exceed the last cache of most CPUs.
_LEAST_STAGED_IN_WORDS = 1024  # Bytes. The tensor's last few go one by one.
_BRIEF_STEPS = ("basic.add", "basic.multiply", "basic.clamp")
_MOST_PHASES = 1024
_MOST_UNROLLED = 4
_UNROLLED_PASSES = 4
_POINTER_BYTES = 8


@dataclass(frozen=True)
class Gathering:
    """How a work-item gets at its input; see cpu_gather.cl.mako."""

    in_place: bool
    contiguous: bool
    has_runs: bool  # Whether a row of the window is one run of memory.
    lanes: int  # Elements that are staged at once.
    run_vectors: int  # How many vectors cover that run, where that is a few; else 0.
    most_pixels: int = MOST_BLOCK_PIXELS


def _may_have_few_pixels(task: Convolution) -> bool:
    return is_free(task.pixels) and least(task.pixels) < _FEW_PIXELS


def _float_form(task: Convolution) -> str:
    """For weights whose reading may take longer than their products. No number of pixels must decide that.

    A model's compilations share one copy. Widening halves takes the multipliers, and a third longer.
    """
    if not (task.is_float and task.is_pointwise and task.weights.is_constant):
        return "float"
    may_wait = task.has_large_weights and _may_have_few_pixels(task)
    if task.weights.size >= _LEAST_STREAMED_WEIGHTS or (may_wait and task.narrowest_form == "bfloat16"):
        return task.narrowest_form
    return "float"


def _tiles_of_one_width(task: Convolution, pack: int, lanes: int) -> list[Tile]:
    """The layout of large weights follows the width, so pixels may decide only the height."""
    widths = (2,) if lanes == 8 else (4, 2) if task.has_nibbles or _float_form(task) != "float" else (4, 3, 2)
    filters = task.filters // task.groups
    vectors = min(widths, key=lambda it: ceil_div(filters, it * lanes) * (it + _ROW_COST))
    most_rows = max(it.rows for it in full_tiles(pack, lanes) if it.vectors == vectors)
    return [Tile(rows, vectors, pack, lanes) for rows in (8, 6, 5, 4, 2, 1) if rows <= most_rows]


def _tile_settings(task: Convolution, target: Target, pack: int) -> list[Settings]:
    """Tiles that fit the registers, the one that should waste the least first."""
    if not task.x.size or not task.depth or task.phases > _MOST_PHASES:
        return []
    filters, pixels = task.filters // task.groups, ceil_div(typical(task.pixels), task.phases)
    lanes = lanes_for(filters, target)
    tiles = [*full_tiles(pack, lanes), *(Tile(*it, pack, lanes) for it in ((2, 4), (1, 4), (1, 1)))]
    # A long filter over a signal keeps the reference's order of summation: its float terms nearly cancel.
    if filters <= MOST_FILTERS_ALONG_DEPTH and pack < 4 and (task.depth >= 3 or not task.is_float):
        tiles += [Tile(rows, filters, pack, along_depth=True) for rows in (8 // filters, 1)]

    def cost(tile: Tile) -> float:
        total = tile.cycles * slot_steps(task, tile) / tile.stride
        total += 6 * tile.rows * tile.vectors * tile.along_depth
        return ceil_div(pixels, tile.rows) * ceil_div(filters, tile.width) * total

    def fits(tile: Tile) -> bool:
        return tile.rows * 4 * slot_steps(task, tile) <= MOST_SCRATCH_BYTES

    if task.has_large_weights and filters > 8:
        tiles = _tiles_of_one_width(task, pack, lanes)
        pixels = max(pixels, MOST_BLOCK_PIXELS) if is_free(task.pixels) else pixels
    if is_free(task.pixels):  # A few of them get loops of their own, so the tile may as well serve more.
        tiles = [it for it in tiles if it.rows > 1 and fits(it)] or tiles
    # Among equals, the one with no rows to spare.
    ranked = sorted(filter(fits, tiles), key=lambda it: (cost(it), max(it.rows, pixels)))
    return [it.settings for it in ranked[:4]]


def _float_settings(task: Convolution, target: Target) -> list[Settings]:
    is_plain = task.is_float and task.x.dtype == task.weights.dtype == FLOAT32
    return _tile_settings(task, target, 1) if is_plain and not takes_float_pairs(task, target) else []


def _float_pair_settings(task: Convolution, target: Target) -> list[Settings]:
    return _tile_settings(task, target, 2) if takes_float_pairs(task, target) else []


def _pair_settings(task: Convolution, target: Target) -> list[Settings]:
    return _tile_settings(task, target, 2) if task.fits_16_bit_pairs else []


def _quad_settings(task: Convolution, target: Target) -> list[Settings]:
    has_bytes = task.fits_16_bit_pairs and task.x.dtype.itemsize == 1 and task.weights.is_constant
    return _tile_settings(task, target, 4) if has_bytes and target.dot_product in BYTE_DOT_PRODUCTS else []


def _byte_operands(task: Convolution, target: Target, tile: Tile) -> tuple[dict[str, Value], dict[str, int]]:
    """The tables and scalars for a dot product of bytes, whose weights are signed.

    Inputs are staged less `shift`, in the signedness that the instruction takes. With x and w as stored so,

        sum((x - x_zero) * (w - weights_zero)) = sum(x * w) - x_zero * sum(w) - weights_zero * sum(x - x_zero)

    The second term is a table. Unless the weights fit centred, the kernel sums the third for each pixel.
    """
    zero, fits = task.weights_zero, task.weights.dtype == INT8 and not task.weights_zero
    if not fits:
        data = task.weights.data
        fits = int(data.min()) - zero >= -128 and int(data.max()) - zero <= 127
    centre = zero if fits else zero - task.stored_zero
    centred, shift = (
        replace(task, weights_zero=centre),
        128 * (task.x.dtype == UINT8) - 128 * (target.dot_product == "vnni"),
    )
    weights, _ = centred.packed_weights(layout_of(centred, tile, INT8))
    plain = layout_of(centred, replace(tile, weight_bits=0), INT8)

    def sums(flat: Array) -> Array:
        return np.asarray(plain.arrange(flat).sum((3, 5), INT32) * np.int32(shift - task.x_zero))

    count = plain.size // (slot_steps(task, tile) * tile.pack)
    corrections, _ = centred.packed_weights(
        Layout((plain.name, shift - task.x_zero), sums, count, INT32, plain.period)
    )
    scalars = {"shift": shift} if fits else {"shift": shift, "weights_zero": zero - centre}
    return {"weights": weights, "corrections": corrections}, scalars


def _adapted(tile: Tile, task: Convolution, target: Target) -> Tile:
    bits, is_one_row = 0, tile.rows == 1 or typical(task.pixels) == 1
    if task.is_float and tile.pack == 2:
        assert target.float_pairs
        tile = replace(tile, float_form=target.float_pairs)
    elif task.has_large_weights and tile.pack > 1 and not tile.along_depth:
        bits = 4 if task.has_nibbles and tile.vectors % 2 == 0 else 8 * (tile.pack == 2)
    elif tile.pack == 2 and is_one_row and task.weights.is_constant and not tile.along_depth:
        bits = 8  # Each weight is used once, so fetching it takes longer than widening it.
    if tile.pack == 1 and tile.vectors % 2 == 0 and not tile.along_depth and _float_form(task) != "float":
        bits, tile = 16, replace(tile, float_form=_float_form(task))
    fewer_rows = tuple(it for it in (1, 2, 4) if it < tile.rows and _may_have_few_pixels(task))
    # A core that is shared with another thread has too few slots for a float loop's own counting.
    # Integer loops gain nothing.
    is_unrolled = tile.pack == 1 and tile.rows >= 4 and not tile.along_depth
    unrolled = _UNROLLED_PASSES if is_unrolled and task.depth % _UNROLLED_PASSES == 0 else 1
    return replace(tile, weight_bits=bits, fewer_rows=fewer_rows, unrolled=unrolled)


def _gathering(task: Convolution, tile: Tile) -> Gathering:
    is_whole = task.depth % (tile.pack * tile.stride) == 0
    contiguous = is_whole and task.is_pointwise and task.groups == 1 and not task.transposed
    in_place = tile.pack == 1 and is_whole and (contiguous or task.depth >= 16)
    has_runs = task.groups == task.columns.dilation == 1 and not (in_place or contiguous)
    run, lanes = task.depth * (task.columns.taps if has_runs else 1), 8 if tile.pack == 1 else 16
    is_long = typical(task.x.size) >= _LEAST_STAGED_IN_WORDS if contiguous else run > 2 * lanes
    if tile.pack == 4 and is_long:
        lanes = 4 * tile.lanes
    run_vectors = ceil_div(run, lanes)
    if not has_runs or task.transposed or run_vectors > _MOST_UNROLLED:
        run_vectors = 0
    return Gathering(in_place, contiguous, has_runs, lanes, run_vectors)


def _finishes_in_registers(task: Convolution, tile: Tile) -> bool:
    """Only for an epilogue that is short and needs no preparing, since it is written out for every row."""
    sums_floats = tile.pack == 1 or tile.float_form == "bfloat16"
    is_plain = sums_floats and not (task.transposed or tile.along_depth) and task.filters >= tile.width
    return is_plain and all(it.function in _BRIEF_STEPS for it in primitives_of(task.epilogue))


def _emit(
    pack: int,
    task: Convolution,
    target: Target,
    rows: int,
    vectors: int,
    lanes: int = 8,
    along_depth: int = 0,
) -> Iterator[Work]:
    tile = _adapted(Tile(rows, vectors, pack, lanes, bool(along_depth)), task, target)
    per_group, formula = task.filters // task.groups, task.cpu_formula()
    if pack == 4:
        reads, zeros = _byte_operands(task, target, tile)
    else:
        weights, packing = task.packed_weights(layout_of(task, tile, FLOAT32 if pack == 1 else INT16))
        reads, zeros = {"weights": weights}, {"shift": task.x_zero}
        if tile.weight_bits == 8 and task.stored_zero:
            zeros["stored_zero"] = task.stored_zero
        yield from packing
    tiles, steps = ceil_div(per_group, tile.width), slot_steps(task, tile)
    grid = (
        ceil_div(it.outputs, it.stride) if task.transposed else it.outputs for it in (task.rows, task.columns)
    )
    activation_bytes = task.depth * task.x.dtype.itemsize + per_group * task.y.dtype.itemsize
    products, pixels = task.phases * task.groups, task.batch * math.prod(grid)
    most_rows, weight_bytes = most_block_rows(target, tile, 4 * steps), tiles * tile.width * 4 * steps
    blocks = computed_each(
        split_pixels,
        target.compute_units,
        tile.rows,
        most_rows,
        tiles,
        weight_bytes,
        activation_bytes,
        products,
        pixels,
    )
    most_pixels = blocks["block_pixels"]
    if is_free(most_pixels):
        most_pixels = most_rows * tile.rows
    gathering, in_registers = _gathering(task, tile), _finishes_in_registers(task, tile)
    left_to_finish = per_group % tile.width if in_registers else per_group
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
        most_pixels * gathered_bytes + OVERSHOOT_BYTES,
        target,
        reads={"x": task.x, **reads, **formula.reads},
        writes={"y": task.destination},
        scalars={**window_scalars(task.rows, task.columns), **sizes, **zeros, **blocks, **formula.scalars},
        formula=formula.lines,
        operands=formula.parameters,
        tile=tile,
        finishes_in_registers=in_registers,
        gathering=gathering,
        prefetches=task.weights.size >= _LEAST_PREFETCHED_WEIGHTS,
        transposed=task.transposed,
        taps=None if task.transposed else (task.rows.taps, task.columns.taps),
        parts=filter_parts(left_to_finish, tile) if left_to_finish else (),
    )


VARIANTS = (
    Variant("float_tiles", partial(_emit, 1), _float_settings, on_cpu),
    Variant("float_pairs", partial(_emit, 2), _float_pair_settings, on_cpu),
    Variant("byte_quads", partial(_emit, 4), _quad_settings, on_cpu),
    Variant("short_pairs", partial(_emit, 2), _pair_settings, on_cpu),
)
