"""Sharing memory with pyopencl's arrays."""

from __future__ import annotations

import sys
from typing import Any

from clbackend.errors import DeviceError, ShapeError, UnsupportedError
from clbackend.ir.sizes import fixed
from clbackend.ir.values import TensorType
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.memory import Block


def is_pyopencl_array(candidate: object) -> bool:
    module = sys.modules.get("pyopencl.array")  # Slow to import, and loaded if anyone holds an array.
    return module is not None and isinstance(candidate, module.Array)


def adopt(engine: Engine, array: Any) -> tuple[Block, int]:
    """The block and byte offset of a pyopencl array's elements."""
    engine.check_usable()
    if array.context != engine.queue.context:
        raise DeviceError(
            "tensor: the pyopencl array belongs to another OpenCL context; "
            "pass context=clb.Context(array.queue)"
        )
    if not array.size:
        return engine.pool.allocate(0), 0
    if not array.flags.c_contiguous or not array.dtype.isnative:
        raise ShapeError(
            f"tensor: only a C-contiguous, native-endian pyopencl array can be shared, "
            f"and this one has type {array.dtype.str} and strides {array.strides}"
        )
    buffer, offset = array.base_data, int(array.offset)
    if not isinstance(buffer, cl.MemoryObjectHolder):
        raise UnsupportedError(
            f"tensor: a pyopencl array must live in a buffer, not in {type(buffer).__name__}"
        )
    if array.queue != engine.queue:
        array.finish()
    # Going through the parent makes overlaps between sub-buffers visible.
    parent: Any = buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)
    if parent is not None:
        buffer, offset = parent, offset + buffer.offset
    if offset + array.nbytes >= 2**32:
        raise ShapeError(
            f"tensor: the array ends {offset + array.nbytes:,} bytes into its buffer, beyond 32 bits"
        )
    return Block(buffer, buffer.size).share(), offset


def export(engine: Engine, block: Block, offset: int, tensor: TensorType) -> Any:
    from pyopencl.array import Array

    engine.begin([(block, offset)])
    engine.shares_queue = True
    return Array(engine.queue, fixed(tensor.shape), tensor.dtype, data=block.share().buffer, offset=offset)
