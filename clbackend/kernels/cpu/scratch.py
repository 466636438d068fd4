"""Working memory for a CPU's work-items, whose stack may be as small as 128 KiB. See lib/scratch.cl.mako.

It is local memory, which a CPU's driver allocates once for each worker, and which so stays in that core's
cache. Some drivers have only 32 KiB of it. What does not fit goes to a slot of a buffer.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace

from clbackend.ir.sizes import Length, smaller
from clbackend.ir.values import CACHE_LINE, UINT8, TensorType, Value, round_up
from clbackend.kernels.target import Target
from clbackend.kernels.work import Launch, Number, Pointer, launch

MOST_SCRATCH_BYTES = 576 * 1024
_SLOTS_PER_CORE = 8


def local_bytes(target: Target) -> int:
    return min(target.local_memory, MOST_SCRATCH_BYTES)


def launch_with_scratch(
    template: str,
    blocks: Length,
    nbytes: Length,
    target: Target,
    *,
    reads: Mapping[str, Value | Pointer],
    writes: Mapping[str, Value | Pointer],
    scalars: Mapping[str, Number],
    **constants: Hashable,
) -> Launch:
    """Like `launch`, for `blocks` pieces of work that each need `nbytes`."""
    assert "blocks" not in scalars, "only some devices would show that its name is taken"
    # A checking driver sees a stray access only where the memory has the exact size.
    items, is_local = blocks, nbytes <= local_bytes(target) and not target.exact_buffers
    if not is_local:
        items, slot_bytes = (
            smaller(blocks, _SLOTS_PER_CORE * target.compute_units),
            round_up(nbytes, CACHE_LINE),
        )
        writes = {**writes, "slots": Value(TensorType((items, slot_bytes), UINT8))}
        scalars = {**scalars, "blocks": blocks, "slot_count": items, "slot_bytes": slot_bytes}
    space = "__local" if is_local else "__global"
    made = launch(
        template, items, reads=reads, writes=writes, scalars=scalars, group=1, space=space, **constants
    )
    # All that there is, so that layers of different sizes share one kernel.
    return replace(made, kernel=replace(made.kernel, local_bytes=local_bytes(target))) if is_local else made
