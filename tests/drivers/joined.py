"""As a program, this checks joined and cut launches on the device that CLBACKEND_DEVICE names.

Oclgrind would find a race between two members that depend on each other.
"""

import clbackend as clb
from clbackend.kernels.gpu import watchdog
from tests.support.onnx_graphs import differences, random_graph
from tests.support.onnx_models import growing_caches

if __name__ == "__main__":
    context = clb.Context(target="mali")
    for seed in range(4):
        assert not list(differences(random_graph(seed, ["concat", "pad", "slice_", "transpose"]), context))
    watchdog.launch_steps = lambda target: 2**19
    model = growing_caches(3).check(*([(2, 1, 8), *[(2, it, 8)] * 3] for it in (5, 5000)), context=context)
    assert len(model.plan()) > len(set(model.plan())) and " + " in model.plan()[0].kernel
