"""Arrays and buffers over the same memory, for a device whose memory is the host's."""

from __future__ import annotations

from typing import Any

import numpy as np

from clbackend.finalizers import OnDrop
from clbackend.ir.values import ALIGNMENT, UINT8, Array, TensorType
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block, as_bytes


def why_unshareable(engine: Engine, array: Array | None = None) -> str | None:
    if not engine.target.shared_memory:
        return f"{engine.device.name} has memory of its own"
    if array is None or (
        array.flags.c_contiguous and array.flags.writeable and not array.ctypes.data % ALIGNMENT
    ):
        return None
    return f"the array must be C-contiguous and writable, and start on a {ALIGNMENT}-byte boundary"


def block_over(engine: Engine, array: Array) -> Block:
    """The array lives until the block has been dropped, and the commands from before that have ended."""
    engine.check_usable()
    try:
        buffer = cl.Buffer(engine.context, cl.mem_flags.USE_HOST_PTR, hostbuf=as_bytes(array))
    except cl.Error as error:
        raise engine.failure(error) from error
    block = Block(buffer, array.nbytes, address=array.ctypes.data)
    block.on_drop, block.writers = OnDrop(engine.commands.released.append, buffer), ()
    return block


def array_over(engine: Engine, block: Block, offset: int, described: TensorType) -> Array:
    """Once it has been written. The memory serves nothing else for as long as the array lives."""
    engine.wait_for_writers([block])
    if engine.target.relays:
        return np.ndarray(described.shape, described.dtype, engine.pool.host_view(block), offset)
    try:
        mapping: Any = cl.enqueue_map_buffer(
            engine.side_queue,
            block.retired().buffer,
            cl.map_flags.READ,
            offset,
            (described.static_nbytes,),
            UINT8,
        )
    except cl.Error as error:
        raise engine.failure(error) from error
    return np.ndarray(described.shape, described.dtype, mapping[0])
