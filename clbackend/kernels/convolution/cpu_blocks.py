"""How the CPU convolution divides its pixels and filters among work-items."""

from __future__ import annotations

from clbackend.ir.values import ceil_div, round_up
from clbackend.kernels.convolution.cpu_layout import Tile
from clbackend.kernels.cpu.scratch import local_bytes
from clbackend.kernels.target import Target
from clbackend.storable import storable

MOST_BLOCK_PIXELS = 128
OVERSHOOT_BYTES = 64  # Staging runs on to a whole vector.
# Of gathered input, which is read again for every tile of filters. Floats' weights are twice as large.
_BLOCK_BYTES = {1: 128 * 1024, 2: 64 * 1024, 4: 64 * 1024}
_LARGE_BLOCK_BYTES = 384 * 1024  # Every core with AVX-512 has a second cache of at least 1 MiB.
_ITEMS_PER_CORE = 8
_LEAST_TILES = 4  # Per work-item, to pay for its gathering.
_SMALL_WEIGHTS_BYTES = 256 * 1024
_CROSSING_COST = 2  # Of a byte that another core has written, in bytes of weights, which can be prefetched.
_LEAST_CORE_TILES = 2  # Of pixels, for a core to read all the weights.


def most_block_rows(target: Target, tile: Tile, pixel_bytes: int) -> int:
    cached_bytes = _LARGE_BLOCK_BYTES if target.vector_lanes == 16 else _BLOCK_BYTES[tile.pack]
    block_bytes = min(cached_bytes, local_bytes(target) - OVERSHOOT_BYTES)
    return max(min(block_bytes // pixel_bytes, MOST_BLOCK_PIXELS) // tile.rows, 1)


@storable
def split(
    target: Target,
    tile: Tile,
    tiles: int,
    pixel_bytes: int,
    activation_bytes: int,
    products: int,
    pixels: int,
) -> dict[str, int]:
    """A core takes consecutive work-items. So it keeps to its own pixels, or else to its own filters.

    A pixel has `pixel_bytes` once it is gathered, and `activation_bytes` in the input and output together.
    """
    cores, weight_bytes = target.compute_units, tiles * tile.width * pixel_bytes
    wanted = ceil_div(cores * _ITEMS_PER_CORE, products)
    most_rows = most_block_rows(target, tile, pixel_bytes)
    row_tiles = ceil_div(pixels, tile.rows)
    keeps_pixels = (
        _CROSSING_COST * pixels * activation_bytes >= weight_bytes and row_tiles >= _LEAST_CORE_TILES * cores
    )
    least_blocks = round_up(ceil_div(row_tiles, most_rows), cores if keeps_pixels else 1)
    # While every core can cache all the weights, the filters need no splitting.
    are_weights_small = weight_bytes <= _SMALL_WEIGHTS_BYTES and row_tiles >= wanted
    least_tiles = tiles if are_weights_small else min(_LEAST_TILES, tiles)
    tile_blocks = ceil_div(tiles, max(ceil_div(tiles, ceil_div(wanted, least_blocks)), least_tiles))
    block_pixels = ceil_div(row_tiles, max(least_blocks, ceil_div(wanted, tile_blocks))) * tile.rows
    pixel_blocks = ceil_div(pixels, block_pixels)
    return {
        "block_pixels": block_pixels,
        "pixel_blocks": pixel_blocks,
        "pixel_period": tile_blocks if keeps_pixels else 1,
        "block_tiles": ceil_div(tiles, tile_blocks),
        "tile_blocks": tile_blocks,
        "tile_period": 1 if keeps_pixels else pixel_blocks,
    }
