"""How the CPU's convolutions divide their pixels and filters among work-items.

Recipes name these functions, so they take plain numbers and import no family.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import product

from clbackend.ir.values import CACHE_LINE, ceil_div, round_up
from clbackend.storable import storable

_ITEMS_PER_CORE = 8
_LEAST_TILES = 4  # Per work-item, to pay for its gathering.
_SMALL_WEIGHTS_BYTES = 256 * 1024
_LEAST_SHARE_BYTES = 32 * 1024
_CROSSING_COST = 2  # Of a byte that another core has written, in bytes of weights, which can be prefetched.
_LEAST_CORE_TILES = 2  # Of pixels, for a core to read all the weights.
LEAST_DEPTHWISE_OUTPUTS = 1024  # Of a work-item.
_PIXEL_WORTH = 4  # In channels.
_MOST_SWEPT_PIXELS, _LEAST_SWEPT_COLUMNS = 128, 32  # The lines of the former stay in the first cache.
_WEIGHTS_COST = 2  # Multiply-adds that take as long as fetching one vector of weights.


@storable
def split_pixels(
    cores: int,
    rows: int,
    most_rows: int,
    tiles: int,
    weight_bytes: int,
    activation_bytes: int,
    products: int,
    pixels: int,
) -> dict[str, int]:
    """A core takes consecutive work-items. So it keeps to its own pixels, or else to its own filters.

    A tile has `rows` pixels, and a block up to `most_rows` tiles of them. There are `tiles` of filters.
    A pixel has `activation_bytes` in the input and output together.
    """
    wanted = ceil_div(cores * _ITEMS_PER_CORE, products)
    row_tiles = ceil_div(pixels, rows)
    keeps_pixels = (
        _CROSSING_COST * pixels * activation_bytes >= weight_bytes and row_tiles >= _LEAST_CORE_TILES * cores
    )
    least_blocks = round_up(ceil_div(row_tiles, most_rows), cores if keeps_pixels else 1)
    # While every core can cache all the weights, the filters need no splitting.
    are_weights_small = weight_bytes <= _SMALL_WEIGHTS_BYTES and row_tiles >= wanted
    least_tiles = tiles if are_weights_small else min(_LEAST_TILES, tiles)
    tile_blocks = max(min(ceil_div(wanted, least_blocks), tiles // least_tiles), 1)
    pixel_blocks = min(max(least_blocks, ceil_div(wanted, tile_blocks)), row_tiles)
    if keeps_pixels:
        pixel_blocks = min(round_up(pixel_blocks, cores), row_tiles)
    else:  # With few pixels, reading the weights is all the work, and each core's cache keeps its share.
        most = tiles if row_tiles > 1 else min(tiles, max(weight_bytes // _LEAST_SHARE_BYTES, 1))
        tile_blocks = min(round_up(tile_blocks, cores), most)
    return {
        "block_pixels": ceil_div(row_tiles, pixel_blocks) * rows,  # At most.
        "pixel_blocks": pixel_blocks,
        "pixel_period": tile_blocks if keeps_pixels else 1,
        "tile_blocks": tile_blocks,
        "tile_period": 1 if keeps_pixels else pixel_blocks,
    }


@storable
@lru_cache(maxsize=1024)
def split_patches(
    cores: int, rows: int, most_rows: int, tiles: int, transform_cost: float, products: int, patches: int
) -> dict[str, int]:
    """The same for Winograd's form. A patch costs its transform, and `products` for each tile of filters."""
    row_tiles = ceil_div(patches, rows)

    def duration(split: tuple[int, int]) -> float:
        """Each item transforms its patches and streams its weights. A core may be late by part of an item."""
        own_rows, own_tiles = split
        items = ceil_div(row_tiles, own_rows) * ceil_div(tiles, own_tiles)
        each = own_rows * rows * (transform_cost + own_tiles * products)
        return (ceil_div(items, cores) + 0.25) * (each + _WEIGHTS_COST * own_tiles * products)

    shares = {ceil_div(tiles, blocks) for blocks in range(1, min(tiles, 8 * cores) + 1)}
    block_rows, block_tiles = min(product(range(1, min(most_rows, row_tiles) + 1), shares), key=duration)
    block_patches = block_rows * rows
    return {
        "block_patches": block_patches,
        "patch_blocks": ceil_div(patches, block_patches),
        "block_tiles": block_tiles,
        "tiles": tiles,
    }


@storable
def split_sweeps(
    cores: int, vectors: int, lanes: int, vector_bytes: int, rows: int, columns: int
) -> dict[str, int]:
    """The same for a depthwise layer, whose pixels have so many `vectors` of channels.

    Where those outnumber the pixels, the layers around it divide their filters, and so it does too.
    """
    pixels, channels = rows * columns, vectors * lanes
    wanted = min(max(pixels * channels // LEAST_DEPTHWISE_OUTPUTS, 1), cores * _ITEMS_PER_CORE)
    wanted = round_up(wanted, cores) if wanted > 1 else 1
    vector_blocks = 1
    if _PIXEL_WORTH * pixels < channels:
        vector_blocks = min(wanted, ceil_div(vectors * vector_bytes, CACHE_LINE))
        vector_blocks -= vector_blocks % cores if vector_blocks > cores else 0
    pixel_blocks = max(wanted // vector_blocks, ceil_div(pixels, _MOST_SWEPT_PIXELS))
    row_blocks = min(round_up(pixel_blocks, cores) if pixel_blocks > 1 else 1, rows)
    column_blocks = ceil_div(pixel_blocks, max(row_blocks, 1))
    return {
        "vector_blocks": vector_blocks,
        "row_blocks": row_blocks,
        "column_blocks": min(column_blocks, ceil_div(columns, _LEAST_SWEPT_COLUMNS)),
    }
