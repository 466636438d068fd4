"""Where a GPU takes Winograd's form. test_float_extremes.py has its guard."""

import numpy as np
import pytest

from clbackend.kernels.convolution import gpu_winograd
from clbackend.kernels.variants import Selector
from clbackend.runtime.opencl.targets import target_without_device
from tests.conftest import context_for
from tests.support.builds import new_programs
from tests.support.onnx_models import OnnxGraph
from tests.support.planning import selection_of


def residual_layer(shape, **attributes):
    graph, channels = OnnxGraph(), shape[1]
    x = graph("Relu", graph.input(shape))
    y = graph("Conv", x, graph.weights(channels, channels, 3, 3), graph.weights(channels), **attributes)
    return graph.output(graph("Relu", graph("Add", y, x)))


@pytest.mark.parametrize(
    ("device", "shape", "pays"),
    [
        ("g610", (1, 256, 20, 20), True),
        ("g610", (1, 32, 80, 80), False),
        ("g610", (1, 256, 4, 4), False),
        ("h100", (1, 256, 20, 20), False),
        ("h100", (64, 256, 20, 20), True),
    ],
)
def test_it_takes_many_channels_and_pixels(device, shape, pays):
    selection = selection_of(
        residual_layer(shape, pads=[1] * 4).build(), Selector(target_without_device(device))
    )
    assert any("gpu_winograd" in step.name for step in selection.steps) == pays


def test_free_sizes_share_the_kernels_and_the_weights(monkeypatch):
    monkeypatch.setattr(gpu_winograd, "_MOST_RELATIVE_COST", np.inf)
    graph = residual_layer(["batch", 12, "height", "width"], pads=[1, 2, 1, 2], dilations=[1, 2])
    context = context_for("gpu")
    model = graph.check([(2, 12, 9, 7)], context=context)
    with new_programs(context) as built:
        graph.check([(1, 12, 2, 3)], [(3, 12, 30, 41)], model=model)
    assert not built
    kernels = {step.kernel for step in model.plan() if step.kernel.startswith("convolution")}
    assert kernels == {"convolution.gpu_winograd"}
