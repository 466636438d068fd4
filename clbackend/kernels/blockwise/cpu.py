"""The blockwise product for CPUs: two vectors of filters by a block of rows."""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.ir.values import FLOAT32, ceil_div, round_up
from clbackend.kernels.blockwise.packing import Packing, arguments_for
from clbackend.kernels.blockwise.task import BlockwiseProduct
from clbackend.kernels.cpu.narrow_floats import narrowest_form
from clbackend.kernels.cpu.scratch import launch_with_scratch
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_cpu
from clbackend.kernels.work import Work

_MOST_BLOCK_ROWS = 72  # Every tile's height divides it.
_PANEL_DEPTH = 192  # Of unpacked weights, which stay in the first cache.
_LEAST_PANEL_ROWS = 10  # That repay the unpacking of a panel.


def _excess(task: BlockwiseProduct, target: Target) -> int:
    """x86 multiplies unsigned bytes by signed ones. A nibble plus 8 is either."""
    is_unsigned = task.quantizes_blocks and (task.bits == 4 or target.dot_product == "vnni")
    return 1 << task.bits - 1 if is_unsigned else 0


def _emit(task: BlockwiseProduct, target: Target) -> Iterator[Work]:
    lanes, form = target.vector_lanes, narrowest_form(task.quant.scale)
    packing = Packing(task.bits, task.block_size, 2 * lanes, _excess(task, target), form)
    arguments = yield from arguments_for(task, packing)
    is_quantized = task.quantizes_rows or task.quantizes_blocks
    panel_height = 0 if is_quantized else lanes * 3 // 4
    block_rows = round_up(ceil_div(task.rows, ceil_div(task.rows, _MOST_BLOCK_ROWS)), panel_height or 4)
    tiles = ceil_div(task.filters, packing.tile)
    arguments["scalars"] |= {"tiles": tiles, "block_rows": block_rows}
    yield launch_with_scratch(
        "blockwise/cpu",
        tiles * ceil_div(task.rows, block_rows),
        (_MOST_BLOCK_ROWS + _PANEL_DEPTH) * packing.tile * FLOAT32.itemsize,
        target,
        **arguments,
        panel=(panel_height, _PANEL_DEPTH, _LEAST_PANEL_ROWS),
        most_rows=_MOST_BLOCK_ROWS,
        tail=task.filters % lanes,
    )


def _settings(task: BlockwiseProduct, target: Target) -> list[Settings]:
    return [] if task.block_size % 8 else [{}]


VARIANT = Variant("cpu", _emit, _settings, on_cpu)
