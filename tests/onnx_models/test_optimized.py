"""What ONNX Runtime's optimizers and quantizers write."""

from functools import partial

import numpy as np
import onnxruntime
import pytest

import clbackend as clb
from clbackend.kernels.variants import Selector
from clbackend.runtime.opencl.targets import target_for
from tests.conftest import context_for
from tests.support.builds import new_programs
from tests.support.onnx_models import OnnxGraph, oracle, picture_network
from tests.support.planning import selection_of
from tests.support.reference import assert_matches, random_array

WIDTH = 32


@pytest.fixture
def cpu():
    return context_for("cpu")


def with_own(opset=21):
    graph = OnnxGraph(opset)
    return graph, partial(graph, domain="com.microsoft")


def integers(graph, *shape, dtype=np.int8):
    """Small enough that no pair of products saturates in ONNX Runtime."""
    return graph.rng.integers(-60 if dtype == np.int8 else 0, 60, shape).astype(dtype)


def scales(graph, *shape):
    return graph.rng.uniform(0.002, 0.006, shape).astype(np.float32)


def test_an_optimized_encoder_runs_on_the_fused_kernels_at_any_length(cpu):
    graph, own = with_own(11)
    ids, kinds, mask = (graph.input(["batch", "length"], np.int32) for _ in range(3))
    tables = [graph.weights(it, WIDTH) for it in (50, 80, 2)]
    norm = graph.weights(WIDTH), graph.weights(WIDTH)
    x, ends = own("EmbedLayerNormalization", ids, kinds, *tables, *norm, mask, outputs=2)
    y = own("Attention", x, graph.weights(WIDTH, 3 * WIDTH), graph.weights(3 * WIDTH), ends, num_heads=2)
    x = own("SkipLayerNormalization", y, x, *norm)
    projected = [graph("MatMul", x, graph.weights(WIDTH, WIDTH)) for _ in range(3)]
    y = own("MultiHeadAttention", *projected, graph.weights(3 * WIDTH), mask, num_heads=2)
    graph.output(graph("LayerNormalization", y, *norm), ends)

    def call(batch, length):
        mask = np.arange(length) < length - 3 * np.arange(batch)[:, None]
        return [*(graph.rng.integers(0, it, mask.shape, np.int32) for it in (50, 2)), mask.astype(np.int32)]

    model = graph.check(call(2, 9), context=cpu)
    with new_programs(cpu) as built:
        graph.check(call(1, 1), call(3, 70), model=model)
    assert not built
    for name in ("cpu", "mali", "gpu"):
        steps = selection_of(graph.build(), Selector(target_for(cpu.device, name))).steps
        chosen = [step.choice for step in steps if step.choice]
        assert "portable" not in {choice.variant for choice in chosen}
        assert {"attention", "norm"} <= {choice.family for choice in chosen}
    families = [step.kernel.partition(".")[0] for step in model.plan()]
    assert (families.count("attention"), families.count("norm")) == (2, 3), families


def test_layers_share_the_mask_that_they_make_from_the_same_ends(cpu):
    graph, own = with_own()
    x, ends = graph.input([1, "length", 8]), graph.input([1], np.int32)
    for _ in range(3):
        x = own("MultiHeadAttention", x, x, x, "", ends, num_heads=2)
    plan = graph.output(x).check([(1, 6, 8), np.int32([4])], context=cpu).plan()
    assert sum(step.kernel.startswith("elementwise") for step in plan) == 1


def test_attention_with_every_kind_of_mask_and_cache(cpu):
    graph, own = with_own()
    x, other, past = graph.input([2, "new", 8]), graph.input([2, 5, 8]), graph.input([2, 2, 2, "past", 4])
    flags, pairs = graph.input([2, "all"], np.int32), graph.input([2, "new", "all"], np.int32)
    bias = graph.input([1, 2, "new", "all"])
    layer, causal = (x, graph.weights(8, 24), graph.weights(24)), {"num_heads": 2, "unidirectional": 1}
    graph.output(*own("Attention", *layer, flags, past, outputs=2, **causal))
    graph.output(*own("Attention", *layer, pairs, past, outputs=2, num_heads=2, mask_filter_value=-2.0))
    uneven = {"num_heads": 2, "qkv_hidden_sizes": [4, 4, 16], "scale": 0.3}
    graph.output(own("Attention", *layer, np.int32([3, 2, 1, 0]), **uneven))
    caches = [graph("Gather", past, it) for it in range(2)]
    graph.output(*own("MultiHeadAttention", x, x, x, "", flags, bias, *caches, outputs=3, **causal))
    graph.output(own("MultiHeadAttention", x, other, other, layer[2], np.int32([5, 2]), **causal))
    heads = graph("Reshape", other, [2, 2, 5, 4])
    graph.output(own("MultiHeadAttention", x, heads, heads, layer[2], num_heads=2))

    def call(new, past):
        flags, pairs = (graph.rng.integers(0, 2, (2, *it, new + past), np.int32) for it in ((), (new,)))
        flags[:, 0] = 1
        return [(2, new, 8), (2, 5, 8), (2, 2, 2, past, 4), flags, pairs, (1, 2, new, new + past)]

    graph.check(call(3, 2), call(5, 7), context=cpu)


def test_the_standards_attention_is_fused_at_any_length(cpu):
    graph = OnnxGraph(23)
    x, past = graph.input([1, "new", 64]), graph.input([1, 2, "past", 16])
    mask, keys = graph.input([1, 1, "new", "all"], bool), graph("Slice", x, [0], [32], [2])
    heads = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1}
    graph.output(*graph("Attention", x, keys, keys, mask, past, past, outputs=3, **heads))
    calls = [
        [(1, n, 64), (1, 2, p, 16), graph.rng.random((1, 1, n, n + p)) < 0.7] for n, p in ((5, 3), (20, 7))
    ]
    calls[0][2][0, 0, 1] = False
    model = graph.check(calls[0], context=cpu)
    with new_programs(cpu) as built:
        graph.check(calls[1], model=model)
    assert not built
    assert any(step.kernel.startswith("attention") for step in model.plan())


@pytest.mark.parametrize(
    ("is_bidirectional", "buckets"),
    [
        (1, {-200: 15, -16: 10, -15: 9, -7: 7, 0: 0, 1: 17, 32: 28, 91: 31}),
        (0, {-200: 31, -19: 17, -18: 16, 5: 0}),
    ],
)
def test_t5s_bias_has_a_bucket_for_each_distance(is_bidirectional, buckets, cpu):
    graph, own = with_own()
    length, table = graph("Size", graph.input(["length"])), np.arange(64, dtype=np.float32).reshape(32, 2)
    graph.output(
        own(
            "RelativePositionBias", table, length, length, max_distance=128, is_bidirectional=is_bidirectional
        )
    )
    (bias,) = clb.load(graph.build(), context=cpu)(np.zeros(300, np.float32))
    assert {ahead: bias[0, 1, 200, 200 + ahead] - 32 for ahead in buckets} == buckets


def test_quantized_transformers(cpu):
    graph, own = with_own()
    x, ids = graph.input([2, "length", 16]), graph.input([2, "length"], np.int32)
    codes, scale, zero = graph("DynamicQuantizeLinear", x, outputs=3)
    signed, unsigned, bias = (
        integers(graph, 16, 24),
        integers(graph, 16, 24, dtype=np.uint8),
        graph.weights(24),
    )
    graph.output(
        own("DynamicQuantizeMatMul", x, signed, scales(graph, 24), np.zeros(24, np.int8), bias),
        own("DynamicQuantizeMatMul", x, unsigned, scales(graph), np.uint8(31)),
        own("MatMulIntegerToFloat", codes, signed, scale, scales(graph, 24), zero, "", bias),
        own(
            "MatMulIntegerToFloat", codes, graph("Transpose", codes, perm=[0, 2, 1]), scale, scale, zero, zero
        ),
        own("QAttention", codes, signed, bias, scale, scales(graph), np.int32([3, 2]), zero, num_heads=2),
    )
    tables = [integers(graph, *it, dtype=np.uint8) for it in ((9, 8), (20, 8), (9, 8), (8,), (8,))]
    grids = [*(scales(graph) for _ in tables), *np.uint8([30, 20, 10, 5, 40])]
    graph.output(*own("QEmbedLayerNormalization", ids, ids, *tables, ids, *grids, outputs=2))
    for kind in range(2):
        packed = random_array(graph.rng, (40,), np.uint8), scales(graph, 3)
        graph.output(own("MatMulBnb4", x, *packed, K=16, N=5, block_size=32, quant_type=kind))
    graph.check(*([(2, it, 16), graph.rng.integers(0, 9, (2, it), np.int32)] for it in (4, 11)), context=cpu)


def test_a_quantized_lstm_runs_on_its_kernel_unless_it_has_zero_points(cpu):
    graph, own = with_own()
    x, lengths = graph.input(["steps", 1, 6]), graph.input([1], np.int32)
    states = [graph.weights(2, 1, 5) for _ in range(2)]

    def layer(dtype, zero, channels, *optional):
        weights = [integers(graph, 2, it, 20, dtype=dtype) for it in (6, 5)]
        grids = [
            it for _ in weights for it in (scales(graph, 2, *channels), np.full((2, *channels), zero, dtype))
        ]
        operands = x, *weights, graph.weights(2, 40), *optional, *grids
        graph.output(
            *own("DynamicQuantizeLSTM", *operands, outputs=3, hidden_size=5, direction="bidirectional")
        )

    layer(np.int8, 0, [], "", "", "", "")
    layer(np.int8, 0, [20], lengths, *states, graph.weights(2, 15))
    model = graph.check([(9, 1, 6), np.int32([9])], context=cpu)
    with new_programs(cpu) as built:
        graph.check([(14, 1, 6), np.int32([14])], [(4, 1, 6), np.int32([2])], model=model)
    assert not built and sum(step.kernel.startswith("recurrence") for step in model.plan()) == 4
    graph._outputs.clear()
    layer(np.uint8, 31, [], "", *states, "")
    graph._inputs[0].type.tensor_type.shape.dim[0].dim_value = 2
    graph.check([(2, 1, 6), np.int32([2])], context=cpu)


def test_layers_with_their_activations(cpu):
    graph, own = with_own()
    x, rows, batches = graph.input([1, 4, 5, 6]), graph.input([3, 7]), graph.input([3, 2, 4, 3])
    layer = x, graph.weights(4, 4, 3, 3), graph.weights(4)
    for name, parameters in {"Clip": [-0.5, 0.25], "LeakyRelu": [0.3], "HardSigmoid": [0.4, 0.3]}.items():
        graph.output(own("FusedConv", *layer, x, pads=[1] * 4, activation=name, activation_params=parameters))
    layer = rows, graph.weights(5, 7), graph.weights(5)
    graph.output(
        own("FusedConv", x, graph.weights(4, 1, 3, 3), group=4, activation="Relu"),
        own("FusedGemm", *layer, transB=1, activation="Tanh", alpha=0.5),
        own("FusedGemm", *layer, transB=1, activation="Selu", activation_alpha=1.5, activation_gamma=0.7),
        own("FusedMatMul", batches, batches, transBatchA=1, transBatchB=1, transA=1),
    )
    graph.check([(1, 4, 5, 6), (3, 7), (3, 2, 4, 3)], context=cpu)


def test_quantized_operators_with_their_channels_last(cpu):
    graph, own = with_own()
    x, grid, other = (
        graph.input([1, 6, 7, 4], np.uint8),
        (np.float32(0.1), np.uint8(99)),
        (np.float32(0.13), np.uint8(7)),
    )
    weights = integers(graph, 5, 4, 3, 3), scales(graph, 5), np.zeros(5, np.int8)
    graph.output(
        own("QLinearConv", x, *grid, *weights, *grid, np.arange(5, dtype=np.int32), channels_last=1),
        own("NhwcMaxPool", x, kernel_shape=[3, 2], strides=[2, 1]),
        own("QLinearAveragePool", x, *grid, *grid, kernel_shape=[3, 3], channels_last=1),
        own("QLinearGlobalAveragePool", x, *grid, *other, channels_last=1),
        own("QLinearWhere", np.arange(4) < 2, x, *grid, x, *other, *other),
    )
    graph.check([random_array(graph.rng, (1, 6, 7, 4), np.uint8)], context=cpu)


def test_what_only_its_gpu_providers_run_equals_what_it_was_made_from(cpu):
    (fused, own), plain = with_own(), OnnxGraph()
    rng, shape = fused.rng, (2, 3, 5, 12)
    scale, bias, matrix, filters = (
        rng.standard_normal(it, np.float32) for it in (12, 12, (12, 12), (4, 2, 3, 12))
    )
    x = fused.input(shape)
    rows = fused("Reshape", x, [6, 5, 12])
    fused.output(
        own("GroupNorm", x, scale, bias, groups=3, activation=0),
        *own("SkipGroupNorm", x, scale, bias, matrix[:2], bias, groups=3, activation=1, outputs=2),
        own("NhwcConv", x, filters),
        own("NhwcFusedConv", x, filters.transpose(0, 3, 1, 2), activation="Relu"),
        own("BiasAdd", rows, bias, rows),
        own("BiasSplitGelu", rows, bias),
        own("GemmFastGelu", rows, matrix, bias),
        own("MultiHeadAttention", fused("Reshape", x, [6, 5, 2, 3, 2]), num_heads=2),
    )

    def in_nchw(name, x, *operands, **attributes):
        y = plain(name, plain("Transpose", x, perm=[0, 3, 1, 2]), *operands, **attributes)
        return plain("Transpose", y, perm=[0, 2, 3, 1])

    x = plain.input(shape)
    rows, total = plain("Reshape", x, [6, 5, 12]), plain("Add", x, (matrix[:2] + bias)[:, None, None])
    normed = [in_nchw("GroupNormalization", it, scale, bias, num_groups=3) for it in (x, total)]
    convolved = in_nchw("Conv", x, filters.transpose(0, 3, 1, 2))
    left, right = plain("Split", plain("Add", rows, bias), axis=2, num_outputs=2, outputs=2)
    packed = plain("Split", plain("Reshape", x, [6, 5, 2, 6]), axis=3, num_outputs=3, outputs=3)
    operands = [plain("Reshape", it, [6, 5, 4]) for it in packed]
    plain.output(
        *(
            normed[0],
            plain("Mul", normed[1], plain("Sigmoid", normed[1])),
            total,
            convolved,
            plain("Relu", convolved),
        ),
        plain("Sum", rows, bias, rows),
        plain("Mul", left, plain("Gelu", right)),
        plain("Gelu", plain("Add", plain("MatMul", rows, matrix), bias), approximate="tanh"),
        plain("MultiHeadAttention", *operands, num_heads=2, domain="com.microsoft"),
    )
    given = rng.standard_normal(shape, np.float32)
    expected = oracle(plain.build()).run(None, {x: given})
    for position, pair in enumerate(zip(clb.load(fused.build(), context=cpu)(given), expected, strict=True)):
        assert_matches(*pair, f"output {position}")


def saved(path, level):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(path), 4
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}")
    onnxruntime.InferenceSession(picture_network([1, 3, 16, 16]).build(), options)
    return path


def test_what_is_laid_out_for_one_processor_is_refused_with_what_to_do(tmp_path, cpu):
    graph = OnnxGraph()
    graph.output(graph("ReorderInput", graph.input([1, 16, 4, 4]), domain="com.microsoft.nchwc"))
    with pytest.raises(clb.UnsupportedError, match=r"NCHWc.*ORT_ENABLE_EXTENDED"):
        clb.load(graph.build())
    model = clb.load(saved(tmp_path / "model.onnx", "EXTENDED"), context=cpu)
    picture_network([1, 3, 16, 16]).check([(1, 3, 16, 16)], model=model)


def test_an_ort_file_is_refused_by_name(tmp_path):
    with pytest.raises(clb.ModelError, match=r"an \.ort file.*load the \.onnx file"):
        clb.load(saved(tmp_path / "model.ort", "BASIC"))
