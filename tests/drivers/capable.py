"""On Intel's CPU runtime, this program runs each kind of sub-group and the Khronos dot product."""

from dataclasses import replace

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.runtime.opencl.self_test import failed_check

if __name__ == "__main__":
    engine = engine_of(clb.Context(target="gpu"))
    target = engine.target
    assert (target.sub_group, target.shuffle, target.dot_product, target.opencl_c) == (
        8,
        "intel",
        "khr",
        "3.0",
    )

    def failure(**changes):
        return failed_check(engine.device, engine.queue.context, replace(target, **changes))

    assert failure(sub_group=32) == ""
    assert failure(sub_group=4, shuffle="khr") == ""
    assert failure(opencl_c="1.2") == "dot product"
