"""The three forms of quantized models, and 4-bit weights, against ONNX Runtime."""

from contextlib import closing

import ml_dtypes
import numpy as np
import pytest

from clbackend.api.model import inspected_calls
from clbackend.api.network import Network
from clbackend.importers.onnx.operators import blockwise
from clbackend.importers.reader import read_model
from clbackend.kernels.products import Products
from clbackend.verification import Verifier
from tests.conftest import context_for
from tests.support.onnx_models import OnnxGraph
from tests.support.reference import random_array


def product_types(model):
    steps = (step for call in inspected_calls(model) for step in call.selection.steps)
    return {str(it.task.accumulator) for it in steps if isinstance(it.task, Products)}


def quantized_weights(graph, dtype, shape, filters):
    """Their integers, a scale for each filter, and zero points."""
    zeros = np.full(filters, 0 if dtype == np.int8 else 131, dtype)
    return (
        random_array(graph.rng, shape, dtype) // (2 if dtype == np.int8 else 1),  # Or its AVX2 sums saturate.
        graph.rng.uniform(0.002, 0.004, filters).astype(np.float32),
        zeros,
    )


@pytest.mark.parametrize(
    ("dtype", "weights_type"), [(np.uint8, np.int8), (np.uint8, np.uint8), (np.int8, np.int8)]
)
def test_qlinear_operators_give_the_same_integers(dtype, weights_type, context):
    graph, grid = OnnxGraph(), (np.float32(0.05), dtype(9))
    x, bias = graph.input([1, 8, 7, 9], dtype), graph.rng.integers(-9999, 9999, 16).astype(np.int32)
    y = graph(
        "QLinearConv",
        x,
        *grid,
        *quantized_weights(graph, weights_type, (16, 8, 3, 3), 16),
        *grid,
        bias,
        pads=[1] * 4,
    )
    y = graph(
        "QLinearConv", y, *grid, *quantized_weights(graph, weights_type, (16, 1, 3, 3), 16), *grid, group=16
    )
    graph.output(
        y, graph("QLinearMatMul", y, *grid, *quantized_weights(graph, weights_type, (7, 11), 11), *grid)
    )
    assert product_types(graph.check([random_array(graph.rng, (1, 8, 7, 9), dtype)], context=context)) == {
        "int32"
    }


def test_onnx_runtimes_own_qlinear_operators():
    graph, grids = OnnxGraph(), [(np.float32(it), np.uint8(120)) for it in (0.0513, 0.0371, 0.0907)]
    a, b = (graph.input([1, 4, 6, 6], np.uint8) for _ in range(2))

    def own(name, *inputs, **attributes):
        graph.output(graph(name, *inputs, domain="com.microsoft", **attributes))

    for name in ("QLinearAdd", "QLinearMul"):
        own(name, a, *grids[0], b, *grids[1], *grids[2])
    for name, attributes in {
        "Sigmoid": {},
        "GlobalAveragePool": {},
        "AveragePool": {"kernel_shape": [3, 3]},
    }.items():
        own(f"QLinear{name}", a, *grids[0], *grids[1], **attributes)
    own("QLinearConcat", *grids[2], a, *grids[0], b, *grids[1], axis=1)
    weights = quantized_weights(graph, np.int8, (5, 36), 5)
    own(
        "QGemm",
        graph("Reshape", a, [4, 36]),
        *grids[0],
        *weights,
        np.arange(5, dtype=np.int32),
        *grids[2],
        transB=1,
    )
    graph.check([random_array(graph.rng, (1, 4, 6, 6), np.uint8) for _ in range(2)])


def test_qdq_products_run_on_integers(context):
    graph, grid = OnnxGraph(), (np.float32(0.03), np.uint8(128))
    x = graph("DequantizeLinear", graph("QuantizeLinear", graph.input([2, 4, 6, 6]), *grid), *grid)

    def weights(shape, axis):
        return graph("DequantizeLinear", *quantized_weights(graph, np.int8, shape, shape[axis]), axis=axis)

    graph.output(
        graph("Conv", x, weights((9, 4, 3, 3), 0), graph.weights(9), strides=[2, 1]),
        graph("ConvTranspose", x, weights((4, 3, 2, 2), 1), strides=[2, 2]),
        graph("MatMul", x, weights((6, 5), 1)),
    )
    assert product_types(graph.check([(2, 4, 6, 6)], context=context)) == {"int32"}


def test_a_quantized_network_moves_its_axes_only_at_its_ends():
    graph, grid = OnnxGraph(), (np.float32(0.25), np.uint8(127))

    def on_grid(x):
        return graph("DequantizeLinear", graph("QuantizeLinear", x, *grid), *grid)

    x = on_grid(graph.input([1, 8, 6, 6]))
    for _ in range(2):
        weights = graph.rng.integers(-3, 4, (8, 8, 1, 1), np.int8)
        y = on_grid(graph("Conv", x, graph("DequantizeLinear", weights, np.float32(0.25), np.int8(0))))
        x = on_grid(graph("Add", y, x))
    # Eighths give ties, and the last numbers saturate.
    steps = np.float32([*range(-140, 144), 1e30, -1e30, np.inf, -np.inf]) / 8
    plan = graph.output(x).check([steps.reshape(1, 8, 6, 6)], context=context_for("cpu")).plan()
    families = [step.kernel.split(".")[0] for step in plan]
    assert families[families.index("convolution") :][:3] == ["convolution", "convolution", "copy"]


def test_dynamic_quantization_with_a_zero_point_for_each_column(context):
    graph = OnnxGraph()
    codes, scale, zero = graph("DynamicQuantizeLinear", graph.input([1, "length", 24]), outputs=3)
    weights, _, zeros = quantized_weights(graph, np.uint8, (24, 10), 10)
    graph.output(
        codes,
        scale,
        *(
            graph("MatMulInteger", codes, weights, zero, it)
            for it in (zeros, zeros + np.arange(10, dtype=np.uint8))
        ),
    )
    model = graph.check([(1, 7, 24)], [np.zeros((1, 3, 24), np.float32)], context=context)
    assert product_types(model) == {"int32"}


def test_matmul_n_bits(context):
    """Scales that fit 16 bits are stored so on a CPU. The depth is no whole number of blocks."""
    graph, filters, depth = OnnxGraph(), 37, 208
    x = graph.input(["rows", depth])
    forms = [
        (4, 32, 0, np.float16, True),
        (2, 64, 4, ml_dtypes.bfloat16, True),
        (8, 16, 4, np.float32, False),
    ]
    for bits, size, level, scale_type, has_zeros in forms:
        blocks = -(-depth // size)
        scales = graph.rng.uniform(-0.1, 0.1, filters * blocks).astype(scale_type).astype(np.float32)
        operands = [random_array(graph.rng, (filters, blocks, size * bits // 8), np.uint8), scales]
        operands += [random_array(graph.rng, (filters * -(-blocks * bits // 8),), np.uint8)] * has_zeros
        sizes = {"K": depth, "N": filters, "bits": bits, "block_size": size, "accuracy_level": level}
        graph.output(graph("MatMulNBits", x, *operands, domain="com.microsoft", **sizes))
    plan = graph.check([(5, depth)], [(77, depth)], context=context).plan()
    assert sum(step.kernel.startswith("blockwise") for step in plan) == len(forms)


def test_a_norm_makes_the_codes_that_its_products_share():
    """A product with other blocks, or with rows of another length, makes its own."""
    graph = OnnxGraph()
    unit = graph("SimplifiedLayerNormalization", graph.input(["rows", 256]), graph.weights(256))
    halved = graph("Reshape", unit, [-1, 128])
    for x, depth, size in ((halved, 128, 32), (unit, 256, 32), (unit, 256, 32), (unit, 256, 64)):
        operands = (
            random_array(graph.rng, (5, depth // size, size // 2), np.uint8),
            graph.weights(5 * depth // size),
        )
        sizes = {"K": depth, "N": 5, "block_size": size, "accuracy_level": 4}
        graph.output(graph("MatMulNBits", x, *operands, domain="com.microsoft", **sizes))
    plan = graph.check([(1, 256)], [(3, 256)], context=context_for("cpu")).plan()
    assert sum(step.kernel.count("block_codes") for step in plan) == 2


def test_large_weights_that_are_dequantized_for_floats_stay_integers(monkeypatch):
    """Unless their scale changes from one step of the sum to the next, as the last one's does."""
    monkeypatch.setattr(blockwise, "LARGE_WEIGHTS", 1)
    graph = OnnxGraph()
    x, rng = graph.input([1, 3, 64]), graph.rng
    unsigned, signed = (random_array(rng, (64, 19), it) for it in (np.uint8, np.int8))
    nibbles, zeros = (rng.integers(0, 16, (it, 19)).astype(ml_dtypes.uint4) for it in (64, 2))
    for operands, attributes in (
        ((graph("Transpose", unsigned.T), np.float32(0.01), np.uint8(130)), {}),
        ((signed, graph.weights(19)), {}),
        ((nibbles, graph.weights(2, 19), zeros), {"axis": 0, "block_size": 32}),
        ((signed, graph.weights(64)), {"axis": 0}),
    ):
        graph.output(graph("MatMul", x, graph("DequantizeLinear", *operands, **attributes)))
    plan = graph.check([(1, 3, 64)], context=context_for("cpu")).plan()
    assert sum(step.kernel.startswith("blockwise") for step in plan) == 3


def test_verify_has_a_reference_whose_sums_do_not_saturate():
    graph = OnnxGraph()
    graph.output(graph("MatMulInteger", graph.input([2, 64], np.uint8), np.full((64, 16), 127, np.int8)))
    x, own = graph.input([1, 1, 64]), {"domain": "com.microsoft"}
    weights, scales = np.full((64, 16), 127, np.int8), np.full(16, 1e-4, np.float32)
    graph.output(graph("DynamicQuantizeMatMul", x, weights, scales, **own))
    layer = weights[None], weights[None, :4], *[""] * 5, *(scales[:1], np.int8([0])) * 2
    graph.output(graph("DynamicQuantizeLSTM", x, *layer, hidden_size=4, direction="forward", **own))
    inputs = np.full((2, 64), 255, np.uint8), np.ones((1, 1, 64), np.float32)
    with closing(Verifier(Network(read_model(graph.build())), context_for("cpu"))) as verifier:
        assert not verifier.compare(inputs).differences
