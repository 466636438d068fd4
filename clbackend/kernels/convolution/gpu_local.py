"""The GPU convolution whose work-groups stage their operands in local memory."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from clbackend.ir.sizes import Length
from clbackend.ir.values import FLOAT16, INT8, ceil_div
from clbackend.kernels.convolution import gpu_costs
from clbackend.kernels.convolution.gpu_geometry import extent
from clbackend.kernels.convolution.gpu_launches import Offer, Tile, settings_among, steps_of, tile_launches
from clbackend.kernels.convolution.gpu_operands import QUAD, Scheme, blocks_of, scheme_for
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.gpu.grid import divisors
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Variant, with_local_memory
from clbackend.kernels.work import Number, Work

_TILES = (
    Tile(8, 2, columns=16, rows=16),
    Tile(8, 2, columns=8, rows=16),
    Tile(8, 1, columns=16, rows=8),
    Tile(4, 2, columns=8, rows=16),
    Tile(4, 1, columns=16, rows=16),
    Tile(4, 1, columns=8, rows=16),
    Tile(4, 1, columns=4, rows=32),
    Tile(4, 1, columns=8, rows=8),
)
_MATRIX_TILES = (
    Tile(8, 2, columns=16, rows=16),
    Tile(8, 2, columns=8, rows=16),
    Tile(4, 2, columns=8, rows=16),
    Tile(2, 2, columns=8, rows=16),
    Tile(2, 2, columns=4, rows=32),
    Tile(2, 2, columns=4, rows=16),
)
_STAGE_STEPS = 4
_MATRIX_STEPS = 4  # That one instruction takes.
_MATRIX_SPEED = 1.5  # Over dot products, for a small tile. The reads of its operands are what remains.
_START, _STAGED_LOAD = 640, 32  # As instructions.
_PADDING = 2  # Vectors after each step of a stage, which put the steps in different banks.
_REGISTERS_BESIDE_TILE = 48  # For addresses, and a step's weights.
_PHASE_REGISTERS = 8  # A transposed convolution's window comes from a table, and not from arguments.


def _staged(scheme: Scheme) -> Scheme:
    """Bytes are staged signed. Weights that become floats are unpacked, and scaled unless halves."""
    if scheme.is_dot:
        return replace(scheme, x=INT8)
    if not scheme.block_size:
        return scheme
    block_size = scheme.block_size if scheme.product == FLOAT16 else 0
    return replace(scheme, weights=scheme.product, has_nibbles=False, block_size=block_size)


def _stage(tile: Tile, by_matrices: bool) -> int:
    """Matrices are soon through a stage, so they take two where they have the registers."""
    return 2 * _STAGE_STEPS if by_matrices and tile.pixels <= QUAD else _STAGE_STEPS


def _groups_across(task: Convolution, tile: Tile) -> int:
    return blocks_of(task, tile.columns * tile.blocks * QUAD)


def _emit(by_matrices: bool, task: Convolution, target: Target, **settings: int) -> Iterator[Work]:
    tile, scheme, (phases, height, width) = Tile(**settings), scheme_for(task, target), extent(task)
    grid_size, (taps, steps) = task.batch * height * width, steps_of(task, target, scheme)
    counts: dict[str, Length] = {"tiles_across": _groups_across(task, tile), "groups": task.groups}
    counts["tiles"] = ceil_div(grid_size, tile.rows * tile.pixels)
    groups = phases * math.prod(counts.values())
    sizes: dict[str, Number] = {"grid_size": grid_size, **divisors(groups, **counts)}
    sizes["stage_steps"] = _stage(tile, by_matrices)
    if not task.is_pointwise:
        sizes |= divisors(grid_size, grid_x=width, grid_y=height) | divisors(taps * steps, steps=steps)
        sizes |= {} if task.transposed else divisors(taps, visits_x=task.columns.taps)
    return tile_launches(
        "convolution/gpu_local",
        task,
        target,
        scheme,
        tile,
        groups * tile.members,
        sizes,
        staged=_staged(scheme),
        stage=_stage(tile, by_matrices),
        by_matrices=by_matrices,
        pad=_PADDING,
        unrolled=_MATRIX_STEPS
        if by_matrices
        else math.gcd(2, _staged(scheme).block_size // scheme.step or 1),
    )


def _fits(task: Convolution, target: Target, scheme: Scheme, tile: Tile, stage: int) -> bool:
    x_bytes, blocks = max(scheme.step, QUAD) * scheme.x.itemsize, tile.columns * tile.blocks
    weight_bytes = scheme.load_size * scheme.weights.itemsize
    step_bytes = (tile.rows * tile.pixels + _PADDING) * x_bytes
    step_bytes += (blocks * scheme.loads + _PADDING) * weight_bytes + bool(scheme.block_size) * blocks * 16
    registers = tile.pixels * (tile.blocks * scheme.sum_registers + x_bytes // 4) + _REGISTERS_BESIDE_TILE
    registers += stage * step_bytes // tile.members // 4  # The next stage, on its way.
    registers += task.transposed * _PHASE_REGISTERS
    return (
        tile.members <= target.max_group_size
        and stage * step_bytes <= target.local_memory
        and registers <= target.registers
        and blocks < 2 * blocks_of(task)
    )


def _cost(task: Convolution, target: Target, scheme: Scheme, tile: Tile, by_matrices: bool) -> gpu_costs.Cost:
    steps = math.prod(steps_of(task, target, scheme))
    reads = (tile.pixels + tile.blocks * scheme.loads) * gpu_costs.LOCAL_ACCESS
    step = gpu_costs.arithmetic(scheme, tile.pixels, tile.blocks) + reads
    step /= _MATRIX_SPEED if by_matrices else 1
    step += (tile.pixels / tile.columns + tile.blocks * scheme.loads / tile.rows) * _STAGED_LOAD
    instructions = _START + steps * step + tile.pixels * tile.blocks * gpu_costs.FINISH
    items = _groups_across(task, tile) * task.groups * tile.members
    waits = ceil_div(steps, _stage(tile, by_matrices))
    return gpu_costs.Cost(1, tile.rows * tile.pixels, items, tile.members, instructions, waits)


def offers(task: Convolution, target: Target) -> Iterator[Offer]:
    scheme = _staged(scheme_for(task, target))
    if not with_local_memory(target) or (task.block_scales and not scheme.is_dot and scheme.x.kind != "f"):
        return
    for tile in (it for it in _TILES if _fits(task, target, scheme, it, _STAGE_STEPS)):
        yield Offer("local_tiles", tile, _cost(task, target, scheme, tile, False))
    is_plain = scheme.is_dot and scheme.vectors == QUAD and not (scheme.sums_x or scheme.block_size)
    for tile in _MATRIX_TILES if target.multiplies_matrices and is_plain else ():
        if _fits(task, target, scheme, tile, _stage(tile, True)):
            yield Offer("matrix_tiles", tile, _cost(task, target, scheme, tile, True))


VARIANTS = (
    Variant("local_tiles", partial(_emit, False), settings_among(offers, "local_tiles"), with_local_memory),
    Variant("matrix_tiles", partial(_emit, True), settings_among(offers, "matrix_tiles"), with_local_memory),
)
