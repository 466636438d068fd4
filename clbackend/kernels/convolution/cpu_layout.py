"""The CPU convolution's register tile, and the order in which it reads its weights."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from clbackend.ir.values import FLOAT32, INT8, Array, DType, ceil_div, round_up
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.cpu.narrow_floats import bits_of_nearest, words_of
from clbackend.kernels.filtering import Layout, in_nibbles, padded
from clbackend.kernels.target import Target
from clbackend.kernels.window import Window

# Those that lib/simd.cl.mako has. AVX2's `pmaddubsw` is a fifth faster than short pairs, but saturates:
# a third of ResNet-50's steps would need a second one to stay exact, and most of a MobileNet's.
BYTE_DOT_PRODUCTS = ("vnni", "neon")
MOST_FILTERS_ALONG_DEPTH = 4
_LARGEST_HALF = 65504


@dataclass(frozen=True)
class Tile:
    rows: int  # Pixels.
    vectors: int
    pack: int  # Products summed in one 32-bit lane: 1 float, 2 shorts or 16-bit floats, or 4 bytes.
    lanes: int = 8
    # A vector's lanes are filters; or, for very few filters, eight steps of one filter's sum.
    along_depth: bool = False
    weight_bits: int = 0  # If not 0, weights are stored in so few, and widened in the kernel.
    float_form: str = "float"  # How floats are stored: in pairs, or else two vectors at a time.
    fewer_rows: tuple[int, ...] = ()  # Heights that have a loop of their own, for when few pixels are left.
    unrolled: int = 1  # Passes of the inner loop that are written out together.

    @property
    def has_float_pairs(self) -> bool:
        return self.pack == 2 and self.float_form != "float"

    @property
    def width(self) -> int:
        """In filters."""
        return self.vectors if self.along_depth else self.lanes * self.vectors

    @property
    def settings(self) -> dict[str, int]:
        """What a variant's `emit` takes, and a tuning file stores."""
        optional = {"lanes": self.lanes * (self.lanes > 8), "along_depth": int(self.along_depth)}
        return {"rows": self.rows, "vectors": self.vectors} | {k: it for k, it in optional.items() if it}

    @property
    def stride(self) -> int:
        """The steps of the sum that one pass of the inner loop takes."""
        return 8 if self.along_depth else 1

    @property
    def cycles(self) -> int:
        """A pass is bound by its multiply-adds, its loads or their latency, and has some overhead."""
        return max(self.rows * self.vectors, self.rows + self.vectors, 2 if self.pack == 2 else 8) + 1


def takes_float_pairs(task: Convolution, target: Target) -> bool:
    """Whether the precision allows them. No other variant applies then, so no tuning undoes the choice."""
    is_plain = task.is_float and task.x.dtype == task.weights.dtype == FLOAT32 and task.weights.is_constant
    if not is_plain or task.filters // task.groups <= MOST_FILTERS_ALONG_DEPTH:
        return False
    if target.float_pairs == "half":
        return target.use_fp16 and not task.may_exceed_halves and task.largest_weight <= _LARGEST_HALF
    return target.use_bf16


def lanes_for(filters: int, target: Target) -> int:
    return target.vector_lanes if filters > 8 else 8


def full_tiles(pack: int, lanes: int) -> list[Tile]:
    """Those for many pixels that fit the registers. An integer product needs one of its own."""
    if lanes == 16:  # Vector registers allow more rows, but each row's pointer needs a register too.
        shapes = [(8, 3), (6, 4), (5, 4), (8, 2), (8, 1)]
    else:
        shapes = [(6, 2), (5, 2), (4, 2), (4 if pack == 1 else 3, 3), (8, 1)]
    return [Tile(rows, vectors, pack, lanes) for rows, vectors in shapes]


def filter_parts(filters: int, tile: Tile) -> tuple[int, ...]:
    """A tile's results are finished sixteen filters at a time. These are the counts that occur."""
    widths = {min(filters, tile.width), (filters - 1) % tile.width + 1}
    return tuple(sorted({count for it in widths for count in (min(it, 16), it % 16) if count}, reverse=True))


def packed_words(rows: Array, tile: Tile) -> Array:
    """[matrix, filter, term] seen as [matrix, tile, step, filter], filled up with zeros.

    A lane's `tile.pack` elements are one word, so that they move together.
    """
    rows = np.ascontiguousarray(padded(padded(rows, 1, tile.width), 2, tile.pack))
    words = rows.view(f"u{rows.itemsize * tile.pack}")
    return words.reshape(len(rows), rows.shape[1] // tile.width, tile.width, words.shape[2]).swapaxes(2, 3)


def most_taps(task: Convolution) -> int:
    """Of any phase."""
    if not task.transposed:
        return task.taps
    return ceil_div(task.rows.taps, task.rows.stride) * ceil_div(task.columns.taps, task.columns.stride)


def slot_steps(task: Convolution, tile: Tile) -> int:
    return round_up(ceil_div(most_taps(task) * task.depth, tile.pack), tile.stride)


def layout_of(task: Convolution, tile: Tile, dtype: DType) -> Layout:
    """Centred, as `dtype`; or with `weight_bits`, as narrow floats, nibbles, or int8 around `stored_zero`."""
    tiles = task.phases * task.groups * ceil_div(task.filters // task.groups, tile.width)
    size, bits = tiles * slot_steps(task, tile) * tile.width * tile.pack, tile.weight_bits

    def arranged(flat: Array) -> Array:
        weights = _arrange(
            task, tile, bits_of_nearest(flat, tile.float_form) if tile.has_float_pairs else flat
        )
        if bits == 16:
            return words_of(weights, tile.float_form, tile.lanes)
        if bits == 4:
            return in_nibbles(weights, tile.lanes * tile.pack)
        return weights + task.stored_zero if bits else weights

    name = "cpu", tile.width, tile.pack, tile.along_depth, bits, tile.float_form, task.tap_order
    period = tile.width * task.taps * task.depth if task.groups == task.phases == 1 else 0
    return Layout(
        name, arranged, size // 2 if bits in (4, 16) else size, INT8 if bits in (4, 8) else dtype, period
    )


def _arrange(task: Convolution, tile: Tile, flat: Array) -> Array:
    """Weights as [phase, group, tile, step, filter, pack]; along the depth, eight steps lie together."""
    weights = flat.reshape(task.groups, -1, task.rows.taps, task.columns.taps, task.depth)
    per_group, steps = weights.shape[1], slot_steps(task, tile)
    tiles = ceil_div(per_group, tile.width)
    arranged = np.zeros((task.phases, task.groups, tiles, steps, tile.width, tile.pack), flat.dtype)
    for phase, slots in enumerate(arranged):
        taps = weights
        if task.transposed:
            phase_y, phase_x = divmod(phase, task.columns.stride)
            taps = weights[:, :, _phase_taps(task.rows, phase_y)][:, :, :, _phase_taps(task.columns, phase_x)]
        words = packed_words(taps.reshape(task.groups, per_group, -1), tile)
        slots.view(words.dtype)[:, :, : words.shape[2], :, 0] = words
    if tile.along_depth:
        return arranged.reshape(*arranged.shape[:3], steps // 8, 8, tile.width, tile.pack).swapaxes(4, 5)
    return arranged


def _phase_taps(window: Window, phase: int) -> list[int]:
    return list(reversed(range((phase + window.before) % window.stride, window.taps, window.stride)))
