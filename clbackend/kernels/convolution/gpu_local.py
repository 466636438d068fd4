"""The GPU convolution whose work-groups stage their operands in local memory."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from clbackend.ir.values import FLOAT32, ceil_div
from clbackend.kernels.convolution import gpu_costs
from clbackend.kernels.convolution.gpu_geometry import extent
from clbackend.kernels.convolution.gpu_launches import Offer, Tile, is_supported, steps_of, tile_launches
from clbackend.kernels.convolution.gpu_operands import QUAD, Scheme, blocks_of, scheme_for
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.gpu.grid import divisors
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, with_local_memory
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
_STAGE_STEPS = 4
_PADDING = 2  # Vectors after each step of a stage, which put the steps in different banks.
_REGISTERS_BESIDE_TILE = 56  # For addresses, a step's weights, and the next stage on its way.


def _staged(scheme: Scheme) -> Scheme:
    """Nibbles that are multiplied as floats are unpacked and scaled once, as they are staged."""
    if scheme.block_size and not scheme.is_dot:
        return replace(scheme, weights=FLOAT32, has_nibbles=False, block_size=0)
    return scheme


def _groups_across(task: Convolution, tile: Tile) -> int:
    return blocks_of(task, tile.columns * tile.blocks * QUAD)


def _emit(task: Convolution, target: Target, **settings: int) -> Iterator[Work]:
    tile, scheme, (phases, height, width) = Tile(**settings), scheme_for(task, target), extent(task)
    grid_size, (taps, steps) = task.batch * height * width, steps_of(task, target, scheme)
    counts = {"tiles_across": _groups_across(task, tile), "groups": task.groups}
    counts["tiles"] = ceil_div(grid_size, tile.rows * tile.pixels)
    groups = phases * math.prod(counts.values())
    sizes: dict[str, Number] = {"grid_size": grid_size, **divisors(groups, **counts)}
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
        stage=_STAGE_STEPS,
        pad=_PADDING,
        unrolled=2 if _staged(scheme).block_size and not scheme.block_size % (2 * scheme.step) else 1,
    )


def _fits(task: Convolution, target: Target, scheme: Scheme, tile: Tile) -> bool:
    x_bytes, blocks = max(scheme.step, QUAD) * scheme.x.itemsize, tile.columns * tile.blocks
    weight_bytes = scheme.load_size * scheme.weights.itemsize
    step_bytes = (tile.rows * tile.pixels + _PADDING) * x_bytes
    step_bytes += (blocks * scheme.loads + _PADDING) * weight_bytes + bool(scheme.block_size) * blocks * 16
    registers = tile.pixels * (tile.blocks * scheme.sum_registers + x_bytes // 4) + _REGISTERS_BESIDE_TILE
    return (
        tile.members <= target.max_group_size
        and _STAGE_STEPS * step_bytes <= target.local_memory
        and registers <= target.registers
        and blocks < 2 * blocks_of(task)
    )


def offers(task: Convolution, target: Target) -> Iterator[Offer]:
    scheme = _staged(scheme_for(task, target))
    if not with_local_memory(target) or (task.block_scales and scheme.x != scheme.product):
        return
    steps = math.prod(steps_of(task, target, scheme))
    for tile in (it for it in _TILES if _fits(task, target, scheme, it)):
        reads = tile.pixels + tile.blocks * scheme.loads
        staged = tile.pixels / tile.columns + tile.blocks * scheme.loads / tile.rows
        step = gpu_costs.arithmetic(scheme, tile.pixels, tile.blocks) + reads * gpu_costs.LOCAL_ACCESS
        step += staged * 2 * gpu_costs.GLOBAL_ACCESS + 8
        instructions = 2 * gpu_costs.START + steps * step + tile.pixels * tile.blocks * gpu_costs.FINISH
        items = _groups_across(task, tile) * task.groups * tile.members
        cost = gpu_costs.Cost(1, tile.rows * tile.pixels, items, instructions, ceil_div(steps, _STAGE_STEPS))
        yield Offer(LOCAL_TILES.name, tile, cost)


def _settings(task: Convolution, target: Target) -> list[Settings]:
    return [offer.tile.settings for offer in offers(task, target)] if is_supported(task, target) else []


LOCAL_TILES = Variant("local_tiles", _emit, _settings, with_local_memory)
