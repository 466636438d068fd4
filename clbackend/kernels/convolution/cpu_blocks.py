"""How many pixels a work-item of the CPU convolution gathers at once."""

from __future__ import annotations

from clbackend.kernels.convolution.cpu_layout import Tile
from clbackend.kernels.cpu.scratch import local_bytes
from clbackend.kernels.target import Target

MOST_BLOCK_PIXELS = 128
_LEAST_BLOCK_PIXELS = 24  # That share one reading of the weights.
OVERSHOOT_BYTES = 64  # Staging runs on to a whole vector.
# Of gathered input, which is read again for every tile of filters. Floats' weights are twice as large.
_BLOCK_BYTES = {1: 128 * 1024, 2: 64 * 1024, 4: 64 * 1024}
_LARGE_BLOCK_BYTES = 384 * 1024  # Every core with AVX-512 has a second cache of at least 1 MiB.


def most_block_rows(target: Target, tile: Tile, pixel_bytes: int) -> int:
    cached_bytes = _LARGE_BLOCK_BYTES if target.vector_lanes == 16 else _BLOCK_BYTES[tile.pack]
    block_bytes = min(
        max(cached_bytes, _LEAST_BLOCK_PIXELS * pixel_bytes), local_bytes(target) - OVERSHOOT_BYTES
    )
    return max(min(block_bytes // pixel_bytes, MOST_BLOCK_PIXELS) // tile.rows, 1)
