"""Each rewrite must fire where it should, hold back where it must, and leave the results as they were."""

import numpy as np
import pytest

import clbackend as clb
from clbackend.compiler.passes import optimize
from clbackend.kernels.copy import Copy
from clbackend.kernels.expression import Primitive, walk
from clbackend.kernels.hybrid import QuantizeRows
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.planning import graph_of
from tests.support.quantized import random_quant
from tests.support.reference import random_array

Q = clb.Quant(0.05, -9)


class Net(Cases):
    def __init__(self, dtype):
        super().__init__()
        self.dtype = np.dtype(dtype)
        self.quant = None if self.dtype.kind == "f" else Q

    def image(self, *shape):
        return self.random(shape, self.dtype, self.quant)

    def then(self, name, *inputs, scale=None, **options):
        output = self.tensor((), self.dtype, clb.Quant(scale, 4) if self.quant and scale else self.quant)
        self.op(
            name, [it if isinstance(it, int) else self.constant(it) for it in inputs], [output], **options
        )
        return output

    def convolve(self, x, shape, name="CONV_2D", padding="VALID", stride=1):
        filters = shape[0 if name == "CONV_2D" else 3]
        weights = self.constant(random_array(self.rng, shape, self.dtype), self.quant and clb.Quant(0.001))
        bias = self.constant(
            np.arange(filters, dtype="i4" if self.quant else "f4"), self.quant and clb.Quant(5e-5)
        )
        return self.then(name, x, weights, bias, padding=padding, stride_w=stride, stride_h=stride)

    def work_for(self, *outputs, context=None):
        """What is left to run, once the results are known to be right."""
        self.output(*outputs)
        self.check(context or context_for("cpu"))
        return [job.work for job in optimize(graph_of(self.build())).jobs]


@pytest.fixture(params=["int8", "float32"])
def net(request):
    return Net(request.param)


def test_padding_joins_the_convolution(net):
    padded = net.then("PAD", net.image(2, 9, 8, 8), [[0, 0], [1, 2], [3, 0], [0, 0]])
    same = net.convolve(padded, (8, 3, 3, 8), padding="SAME", stride=2)
    assert len(net.work_for(same, net.convolve(padded, (1, 3, 3, 8), "DEPTHWISE_CONV_2D", stride=2))) == 2


def test_padding_of_channels_stays(net):
    padded = net.then("PAD", net.image(1, 5, 5, 6), [[0, 0], [1, 1], [0, 0], [0, 2]])
    assert any(isinstance(it, Copy) for it in net.work_for(net.convolve(padded, (8, 3, 3, 8))))


def test_space_to_batch_and_back_is_a_dilated_convolution(net):
    image = net.then("SPACE_TO_BATCH_ND", net.image(2, 9, 7, 8), [2, 3], [[2, 3], [3, 5]])
    image = net.then("BATCH_TO_SPACE_ND", net.convolve(image, (8, 3, 3, 8)), [2, 3], [[0, 1], [0, 2]])
    signal = net.then("EXPAND_DIMS", net.then("SPACE_TO_BATCH_ND", net.image(1, 37, 8), [4], [[0, 3]]), [1])
    signal = net.then("RESHAPE", net.convolve(signal, (8, 1, 3, 8)), [4, 8, 8])
    work = net.work_for(image, net.then("BATCH_TO_SPACE_ND", signal, [4], [[0, 3]]))
    assert [(it.rows.dilation, it.columns.dilation) for it in work] == [(2, 3), (1, 4)]


def test_layers_with_one_input_quantize_it_once():
    net = Net("float32")
    x, other = net.image(5, 24), net.image(5, 24)

    def layer(x, asymmetric):
        weights = net.constant(net.rng.integers(-127, 128, (9, 24), np.int8), clb.Quant(0.01))
        return net.then("FULLY_CONNECTED", x, weights, asymmetric_quantize_inputs=asymmetric)

    work = net.work_for(layer(x, True), layer(x, True), layer(x, False), layer(other, True))
    assert sum(isinstance(it, QuantizeRows) for it in work) == 3


def test_work_that_differs_in_a_number_or_a_place_is_no_repeat():
    net = Net("float32")
    x = net.image(2, 8)
    halves = [net.then("SLICE", x, [it, 0], [1, 8]) for it in (0, 1)]
    scaled = [net.then("LEAKY_RELU", x, alpha=it) for it in (0.5, 0.25, 0.5)]
    assert len(net.work_for(*scaled, *(net.then("NEG", it) for it in halves))) == 4


def test_a_residual_chain_becomes_an_epilogue(net):
    x = net.image(1, 6, 7, 16)
    total = net.then("ADD", net.convolve(x, (16, 1, 1, 16)), x, scale=0.07)
    scaled = net.then("MUL", net.then("RELU", total, scale=0.04), net.image(16), scale=0.2)
    assert len(net.work_for(net.then("RESHAPE", scaled, [42, 16]))) == 1


def test_a_result_that_is_read_twice_is_stored(net):
    y = net.convolve(net.image(1, 4, 4, 8), (8, 1, 1, 8))
    assert len(net.work_for(y, net.then("RELU", y, scale=0.04))) == 2


def test_a_broadcast_does_not_cross_a_reshape(net):
    total = net.then("ADD", net.image(4, 6), net.image(6), scale=0.1)
    product = net.then("MUL", net.then("RESHAPE", total, [6, 4]), net.image(4), scale=0.3)
    assert len(net.work_for(product)) == 2


@pytest.mark.parametrize(("dtype", "lowest"), [("int8", -128), ("uint8", 0)])
def test_swish_is_one_table(dtype, lowest):
    net, results = Net(dtype), []
    for activation in ("NONE", "RELU6") * 6:
        x = net.given(np.arange(lowest, lowest + 256).astype(dtype), random_quant(net.rng, dtype))
        gate, y = (
            net.tensor((), dtype, it) for it in (clb.Quant(1 / 256, lowest), random_quant(net.rng, dtype))
        )
        net.op("LOGISTIC", [x], [gate])
        net.op(
            "MUL", [x, gate] if activation == "NONE" else [gate, x], [y], fused_activation_function=activation
        )
        results.append(y)
    for work in net.work_for(*results):
        assert [it.function for it in walk(work.expression) if isinstance(it, Primitive)] == [
            "tables.look_up"
        ]


def test_opposite_transposes_cancel(net):
    there = net.then("TRANSPOSE", net.image(2, 3, 4, 5), [0, 3, 1, 2])
    assert net.work_for(net.then("TRANSPOSE", there, [0, 2, 3, 1])) == []


def test_a_transpose_sinks_until_it_meets_its_inverse(net):
    first, second = (net.then("TRANSPOSE", net.image(2, 3, 4, 5), [0, 3, 1, 2]) for _ in range(2))
    joined = net.then(
        "CONCATENATION", first, net.then("PAD", second, [[0, 0], [1, 0], [0, 0], [0, 0]]), axis=1
    )
    part = net.then("SLICE", net.then("ADD", joined, joined), [0, 2, 0, 1], [2, 7, 3, 2])
    work = net.work_for(net.then("TRANSPOSE", net.then("RELU", part), [0, 2, 3, 1]))
    views = [side for it in work if isinstance(it, Copy) for side in (it.source, it.target)]
    assert views and all(view.strides[-1] in (0, 1) for view in views)


def test_a_transpose_that_is_needed_anyway_is_not_made_twice(net):
    there = net.then("TRANSPOSE", net.image(2, 3, 4, 5), [0, 3, 1, 2])
    assert len(net.work_for(there, net.then("RELU", there))) == 2


def test_a_pad_joins_its_convolution_though_it_follows_a_transpose(net):
    image = net.then("TRANSPOSE", net.image(1, 8, 5, 6), [0, 2, 3, 1])
    padded = net.then("PAD", image, [[0, 0], [1, 1], [1, 1], [0, 0]])
    assert len(net.work_for(net.convolve(padded, (8, 3, 3, 8), padding="VALID"))) == 2


def test_convolutions_store_into_a_concatenation_of_channels(net):
    x = net.image(2, 6, 8, 64)
    parts = [
        net.convolve(x, (filters, taps, taps, 64), padding="SAME") for filters, taps in ((16, 1), (32, 3))
    ]
    assert len(net.work_for(net.then("CONCATENATION", parts[0], x, parts[1], axis=3))) == 3


def test_a_part_that_is_needed_apart_is_copied_into_the_concatenation(net):
    x = net.image(1, 3, 5, 16)
    read_twice, with_residual, misaligned = (net.convolve(x, (it, 1, 1, 16)) for it in (16, 16, 5))
    parts = [read_twice, net.then("ADD", with_residual, x), net.image(1, 3, 5, 11), misaligned]
    work = net.work_for(read_twice, net.then("CONCATENATION", *parts, axis=3))
    assert sum(isinstance(it, Copy) for it in work) == 4


def test_slices_and_concatenations_of_whole_rows_are_views(net):
    x = net.image(5, 16)
    parts = [net.then("SLICE", x, [start, 0], [2, 16]) for start in (0, 3)]
    total, product = net.then("ADD", *parts), net.then("MUL", *parts)
    work = net.work_for(net.then("CONCATENATION", total, product, total, axis=0))
    # Only the part that appears twice is copied, once.
    assert sum(isinstance(it, Copy) for it in work) == 1
