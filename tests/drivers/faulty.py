"""Runs one kernel with a known defect: `python -m tests.drivers.faulty NAME`."""

import sys

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.runtime.opencl import cl

BODIES = {
    "overrun": "y[get_global_id(0) + 1] = 1;",
    "race": "y[0] = get_global_id(0);",
}

if __name__ == "__main__":
    engine, size = engine_of(clb.default_context()), 5
    source = f"__kernel void faulty(__global uchar *y) {{ {BODIES[sys.argv[1]]} }}"
    kernel = cl.Kernel(cl.Program(engine.queue.context, source).build(cache_dir=False), "faulty")
    # From the pool, to show that it does not round the size up here.
    block = engine.pool.allocate(size)
    kernel(engine.queue, (size,), (1,), block.buffer)
    engine.finish()
