"""Whole layers of transformers: how few launches they take, and that they stay right at any length."""

import pytest

from clbackend.api.model import latest_calls
from clbackend.compiler.joining import with_joined_launches
from clbackend.kernels.variants import Selector
from clbackend.runtime.opencl.targets import target_without_device
from tests.conftest import context_for
from tests.support.onnx_decoders import OnnxDecoder
from tests.support.planning import selection_of
from tests.support.transformers import Encoder


def launches_of_a_layer(model_of, device):
    selector = Selector(target_without_device(device))
    one, two = (with_joined_launches(selection_of(model_of(layers).build(), selector)) for layers in (1, 2))
    return len(two.launches) - len(one.launches)


@pytest.mark.parametrize("device", ["g610", "h100"])
@pytest.mark.parametrize(("kind", "most"), [("float32", 9), ("int4", 9), ("int8", 13)])
def test_a_decoding_step_takes_few_launches(device, kind, most):
    assert launches_of_a_layer(lambda layers: OnnxDecoder(kind, layers, tokens=1, past=40), device) <= most


@pytest.mark.parametrize("device", ["g610", "h100"])
@pytest.mark.parametrize(("kind", "most"), [("float32", 7), ("int8", 11)])
def test_an_encoder_takes_few_launches(device, kind, most):
    assert launches_of_a_layer(lambda layers: Encoder(128, 4, layers, 40, weights=kind), device) <= most


@pytest.mark.parametrize(("target", "kind"), [("cpu", "float32"), ("cpu", "int4"), ("mali", "int4")])
def test_an_exported_decoder_takes_any_lengths_in_one_compilation(target, kind):
    graph = OnnxDecoder(kind)
    model = graph.check(graph.call(19, 3), context=context_for(target))
    (first,) = latest_calls(model)
    graph.check(graph.call(1, 22), graph.call(2, 1), graph.call(1, 1100), model=model)
    assert latest_calls(model)[0].executable is first.executable
