"""Layers that share their input become one product, where that changes no result."""

import pytest

from clbackend.compiler.passes import optimize
from clbackend.kernels.gated import Gated
from clbackend.kernels.products import Layer
from tests.compiler.test_passes import Net
from tests.conftest import context_for
from tests.support.onnx_decoders import OnnxDecoder
from tests.support.planning import graph_of
from tests.support.reference import random_array


class Layers(Net):
    def dense(self, x, filters, depth=24, weight_scale=0.001, **options):
        quant = self.quant and type(self.quant)(weight_scale)
        weights = self.constant(random_array(self.rng, (filters, depth), self.dtype), quant)
        return self.then("FULLY_CONNECTED", x, weights, **options)

    def halves_swapped(self, x, filters):
        """A reader that can take any strides."""
        return self.then("TRANSPOSE", self.then("RESHAPE", x, [-1, 2, filters // 2]), [1, 0, 2])

    def filters_for(self, *outputs, context=None):
        return [it.filters for it in self.work_for(*outputs, context=context) if isinstance(it, Layer)]


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_siblings_join_though_their_constants_differ(context, dtype):
    net = Layers(dtype)
    x = net.image(5, 24)
    outputs = [
        net.halves_swapped(net.dense(x, filters, weight_scale=scale), filters)
        for filters, scale in ((32, 0.001), (16, 0.0007), (48, 0.0012))
    ]
    assert net.filters_for(*outputs, context=context) == [96]


def test_siblings_stay_apart_where_they_must():
    net = Layers("float32")
    x, y, z = (net.image(5, 24) for _ in range(3))
    outputs = [net.dense(x, 16), net.halves_swapped(net.dense(x, 16), 16)]  # The first is wanted whole.
    outputs += [net.halves_swapped(net.dense(y, 16), 16), net.halves_swapped(net.dense(y, 18), 18)]
    outputs += [net.halves_swapped(net.then(it, net.dense(z, 16)), 16) for it in ("LOGISTIC", "TANH")]
    assert sorted(net.filters_for(*outputs)) == [16] * 5 + [18]


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_gate_joins_what_it_gates(context, dtype):
    net = Layers(dtype)
    x = net.image(7, 24)
    gate = net.dense(x, 48, weight_scale=0.002, fused_activation_function="RELU")
    (work,) = net.work_for(net.then("MUL", gate, net.dense(x, 48), scale=0.3), context=context)
    assert isinstance(work, Gated)


def test_a_gate_that_is_wanted_too_stays():
    net = Layers("float32")
    x = net.image(7, 24)
    gate = net.dense(x, 16)
    assert net.filters_for(gate, net.then("MUL", gate, net.dense(x, 16))) == [16, 16]


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_dynamically_quantized_layers_take_their_scales_into_one_epilogue(target):
    graph = OnnxDecoder("int8", layers=0)
    x = graph.input([3, 32])
    graph.output(graph("Mul", graph("Sigmoid", graph.dense(x, 32, 16)), graph.dense(x, 32, 16)))
    graph.check([*graph.call(1, 0), (3, 32)], context=context_for(target))
    families = [job.work.family for job in optimize(graph_of(graph.build())).jobs]
    assert families == ["hybrid", "gated"]
