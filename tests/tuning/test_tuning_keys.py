"""Users' tuning files are indexed by these strings: rewording one discards what they have tuned."""

import numpy as np
import pytest

from clbackend import Quant
from clbackend.ir.values import INT4
from clbackend.kernels.target import Target
from clbackend.kernels.variants import FAMILIES, Choice, Selector, tuning_key
from tests.drivers.trials import trial
from tests.support.cases import Cases
from tests.support.control_flow import put
from tests.support.onnx_attention import GroupedAttention
from tests.support.onnx_decoders import OnnxDecoder
from tests.support.planning import selection_of
from tests.support.recurrent import RecurrentCases
from tests.support.weighted import window

KEYS = {
    "append 1x5x8",
    "block_codes int8[2, 32] block=16",
    "attention float32*float32>float32 1x2x2x3 kk width=30",
    "blockwise 2xint4[3, 30] block=15",
    "convolution float32*float32>float32 1x2>4k2s2d1x2>4k2s2d1x4 depth=3 groups=1 transposed",
    "convolution int8*int8>int32 1x9>5k3s2d1x8>8k2s1d1x4 depth=3 groups=1",
    "copy uint32 30:1:2 2:30:1",
    "depthwise uint8*uint8>int32 2x9>9k3s1d2x8>8k3s1d1x5",
    "elementwise float32[2, 30] float32[30] -> float32[2, 30] steps=2",
    "frame nv12 corners 10x46>1x7x20 int8 NHWC",
    "gated matmul float32*float32>float32 1x2x256x128 kn",
    "gather 3 rows of 120 bytes by 1 int32",
    "convolution float32*float32>float32 2x1>1k1s1d1x1>1k1s1d1x7 depth=5 groups=1",
    "hybrid int8[2, 30] asymmetric=0",
    "looping hashing/scores 6x608",
    "matmul float32*float32>float32 1x2x2x30 kk",
    "norm float32 2x128 statistics=1",
    "overwrite uint32 6",
    "pool max int8>int8 1x5>3k3s2d1x7>4k2s2d1x3",
    "recurrence rnn 2x1 float32[7, 7]",
    "reduction sum int8>int32 1x35x3",
    "resize fixed int8 1x5>8x7>9x3",
    "scan float32 2x30x1",
    "scatter sum float32 2>3x30",
    "serial indexed/suppress 840",
    "softmax float32>float32 2x30",
    "strided_map float32 float32 float32 float32 float32 float32 [2, 2, 2, 16] steps=4",
    "top_k float32[2, 30] k=3",
    "window_fold sum float32 29x4",
}


def one_task_of_each_family():
    cases, quant = RecurrentCases(), Quant(0.05, 3)
    image, rows = cases.random((1, 5, 7, 3), np.int8, quant), cases.random((2, 30), np.float32)
    cases.layer("CONV_2D", "int8", (1, 9, 8, 3), (4, 3, 2, 3), **window((2, 1)))
    cases.layer("TRANSPOSE_CONV", "float32", (1, 2, 2, 3), (4, 2, 2, 3), first=[1, 4, 4, 4], **window((2, 2)))
    cases.layer("DEPTHWISE_CONV_2D", "uint8", (2, 9, 8, 5), (1, 3, 3, 5), **window(dilation=(2, 1)))
    cases.add("TRANSPOSE", [rows, cases.constant([1, 0])], np.float32)
    cases.add("MUL", [rows, cases.random((30,), np.float32)], np.float32)
    cases.add("BATCH_MATMUL", [rows, rows], np.float32, adj_y=True)
    cases.add("GATHER", [rows, cases.random((3,), np.int32)], np.float32)
    cases.add("MAX_POOL_2D", [image], np.int8, quant, filter_height=3, filter_width=2, **window((2, 2)))
    cases.add("MEAN", [image, cases.constant([1, 2])], np.int8, quant)
    cases.add("RESIZE_BILINEAR", [image, cases.constant([8, 9])], np.int8, quant)
    cases.add("SOFTMAX", [rows], np.float32, beta=1.0)
    cases.add("CUMSUM", [rows, cases.constant(1)], np.float32)
    pair, part = cases.random((2,), np.int32), cases.random((2, 3), np.float32)
    cases.add("UNSORTED_SEGMENT_SUM", [rows, pair, cases.constant(3)], np.float32)
    cases.add("DYNAMIC_UPDATE_SLICE", [rows, part, pair], np.float32)
    geometry = [cases.constant(np.int64([it, it])) for it in (2, 1, 1)]
    cases.add("REDUCE_WINDOW", [rows, cases.constant(0.0), *geometry], np.float32, reduce_function=1)
    cases.rnn("RNN", np.float32, (2, 5), 2, 7)
    weights = cases.blockwise(np.ones((3, 30), INT4), np.ones((3, 2), np.float16))
    cases.add("FULLY_CONNECTED", [rows, weights, None], np.float32)
    cases.add("FULLY_CONNECTED", [rows, cases.constant(np.ones((3, 30), np.int8), Quant(0.5))], np.float32)
    cases.add("LSH_PROJECTION", [part, rows], np.int32, type=1)
    scores = put(cases, "SOFTMAX", put(cases, "BATCH_MATMUL", part, part, adj_y=True), beta=1.0)
    cases.add("BATCH_MATMUL", [scores, rows], np.float32)
    limits = [cases.constant(it) for it in (5, 0.5, 0.0)]
    cases.add(
        "NON_MAX_SUPPRESSION_V4",
        [cases.random((9, 4), "f4"), cases.random((9,), "f4"), *limits],
        np.int32,
        count=2,
    )
    best = [cases.tensor((), dtype) for dtype in (np.float32, np.int32)]
    cases.op("TOPK_V2", [rows, cases.constant(3)], best)
    cases.output(*best)
    return cases.build()


def cached_attention_and_block_codes():
    graph = GroupedAttention(batch=1, tokens=2, past=3, total=5).layer(2, 1, 8)
    operands = graph.input([2, 32]), np.ones((3, 2, 8), np.uint8), graph.weights(6)
    sizes = {"K": 32, "N": 3, "block_size": 16, "accuracy_level": 4}
    return graph.output(graph("MatMulNBits", *operands, domain="com.microsoft", **sizes)).build()


def test_the_keys_of_tuning_files_keep_their_wording():
    plans = [selection_of(one_task_of_each_family(), Selector(Target(it))) for it in ("generic", "cpu")]
    plans.append(selection_of(OnnxDecoder(tokens=2, past=3).build(), Selector(Target("gpu"))))
    plans.append(selection_of(cached_attention_and_block_codes(), Selector(Target())))
    plans.append(trial("nv12 letterbox", Selector(Target())).plan)
    assert {tuning_key(step.task) for plan in plans for step in plan.steps if step.task} >= KEYS
    assert {key.split()[0] for key in KEYS} == set(FAMILIES)


def circle_norm(name, shape, channels):
    cases = Cases("circle")
    affine = [cases.constant(np.full(channels, it, np.float32)) for it in (2, 3)]
    cases.add(name, [cases.random(shape, np.float32), *affine], np.float32, epsilon=1e-5)
    return cases.build()


def decoder(kind):
    return OnnxDecoder(kind, tokens=2, past=3).build()


IMAGE, STATISTIC = "float32[2, 7, 6, 16]", "float32[2, 1, 1, 16]"
LAYER = "convolution float32*float32>float32 2x1>1k1s1d1x1>1k1s1d1x{} depth=128 groups=1"


@pytest.mark.parametrize(
    ("content", "released", "current"),
    [
        (circle_norm("RMS_NORM", (2, 7, 64), 64), "reduction squares float32>float32 14x64x1", "norm"),
        (circle_norm("RMS_NORM", (2, 7, 16), 16), "reduction squares float32>float32 14x16x1", "reduction"),
        (
            circle_norm("INSTANCE_NORM", (2, 7, 6, 16), 16),
            "reduction squares float32>float32 2x42x16",
            "reduction",
        ),
        (
            circle_norm("INSTANCE_NORM", (2, 7, 6, 16), 16),
            f"elementwise {IMAGE} {STATISTIC} float32[16] float32[16] -> {IMAGE} steps=3",
            "elementwise",
        ),
        (decoder("float32"), "reduction sum float32>float32 2x128x1", "norm"),
        (decoder("float32"), LAYER.format(64), "convolution"),
        (decoder("float32"), LAYER.format(256), "gated"),
        (decoder("int4"), "blockwise 2xint4[64, 128] block=16 floats", "blockwise"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_an_entry_of_the_first_release_serves_the_task_that_has_taken_over_its_work(
    content, released, current
):
    target = Target("gpu")
    tasks = [it for it in selection_of(content, Selector(target)).tasks if it.family == current]
    assert released not in map(tuning_key, tasks)
    task = next(it for it in tasks if released in it.former_keys())
    default = Selector(target).choose(task)
    other = next(it for it in Selector(target).candidates(task) if it != default)
    tuned = {released: Choice(released.split()[0], other.variant, other.settings)}
    assert Selector(target, tuned).choose(task) == other
    assert Selector(target, tuned | {tuning_key(task): None}).choose(task) == default
