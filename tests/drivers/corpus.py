"""Small models that between them reach every variant of every family, and every kernel template.

A case adds operators to a `RecurrentCases`, the widest kind of `Cases`. Sizes are odd where they can be, so
that tiles have ragged edges, and small, because Oclgrind interprets every instruction.
"""

import numpy as np

from clbackend import Quant
from clbackend.ir.values import BFLOAT16, INT4
from tests.support.control_flow import put
from tests.support.reference import random_array
from tests.support.weighted import window

BYTES = Quant(0.05, 3)
UNSIGNED = Quant(0.04, 120)
SHORTS = Quant(1e-4, 0)
CORPUS = {}


def layer(label, *arguments, **options):
    CORPUS[label] = lambda cases: cases.layer(*arguments, **options)


def operator(label, name, *inputs, out=None, **options):
    """An input is (shape, dtype[, quant]) for random contents, an array for these, or a list for a constant.

    `out` is (dtype[, quant]), by default those of the first random input.
    """

    def build(cases):
        add = {tuple: lambda it: cases.random(*it), np.ndarray: cases.given, list: cases.constant}
        tensors = [add.get(type(it), cases.constant)(it) for it in inputs]
        cases.add(name, tensors, *out or next(it for it in inputs if type(it) is tuple)[1:], **options)

    CORPUS[label] = build


def indices(*numbers):
    return np.array(numbers, np.int32)


# Matrix products and depthwise windows.
layer(
    "first layer",
    "CONV_2D",
    "uint8",
    (1, 13, 11, 3),
    (18, 3, 3, 3),
    **window((2, 2), "SAME", (1, 1), "RELU6"),
)
layer("pointwise", "CONV_2D", "int8", (1, 5, 7, 16), (24, 1, 1, 16), **window(dilation=(1, 1)))
layer(
    "3x3 floats",
    "CONV_2D",
    "float32",
    (1, 6, 8, 33),
    (31, 3, 3, 33),
    **window(padding="SAME", dilation=(1, 1)),
)
layer(
    "3x3 bytes", "CONV_2D", "int8", (1, 6, 8, 63), (32, 3, 3, 63), **window(padding="SAME", dilation=(1, 1))
)
layer("grouped", "CONV_2D", "float32", (1, 5, 7, 12), (34, 2, 2, 6), **window(dilation=(2, 1)))
layer("wide sums", "CONV_2D", "int16", (1, 4, 5, 8), (5, 2, 1, 8), **window(dilation=(1, 1)))
layer(
    "transposed, on device weights",
    *("TRANSPOSE_CONV", "int8", (1, 5, 5, 5), (17, 3, 3, 5)),
    first=[1, 9, 10, 17],
    constant=False,
    **window((2, 2)),
)
layer("one row", "FULLY_CONNECTED", "int8", (1, 260), (9, 260), per_channel=False)
layer(
    "hybrid",
    "FULLY_CONNECTED",
    "hybrid",
    (2, 1031),
    (5, 1031),
    per_channel=False,
    asymmetric_quantize_inputs=True,
)
layer("64-bit sums", "FULLY_CONNECTED", "int16", (3, 21), (5, 21), per_channel=False)
operator(
    "batch matmul",
    "BATCH_MATMUL",
    ((2, 3, 9), np.int8, BYTES),
    ((2, 9, 5), np.int8, BYTES),
    out=(np.int8, Quant(1.0, 0)),
)
operator("float matmul", "BATCH_MATMUL", ((2, 9, 7), np.float32), ((2, 9, 21), np.float32), adj_x=True)
for kind, channels, stride in (("int8", 19, 2), ("float32", 12, 1)):
    options = window((stride, stride), dilation=(1, 1)) | {"depth_multiplier": 1}
    layer(f"depthwise {kind}", "DEPTHWISE_CONV_2D", kind, (1, 5, 7, channels), (1, 3, 3, channels), **options)
layer(
    "depthwise by pixel",
    *("DEPTHWISE_CONV_2D", "float32", (1, 4, 5, 51), (1, 5, 2, 51)),
    **window(dilation=(1, 1)) | {"depth_multiplier": 1},
)


def convolutions_into_one_tensor(cases):
    x = cases.random((1, 3, 3, 260), np.float32)
    parts = [cases.tensor((), np.float32) for _ in range(2)]
    for part, filters in zip(parts, (4, 20), strict=True):
        weights, bias = (
            cases.constant(random_array(cases.rng, it, "f4")) for it in ((filters, 1, 1, 260), filters)
        )
        cases.op("CONV_2D", [x, weights, bias], [part], **window(dilation=(1, 1)))
    cases.add("CONCATENATION", parts, np.float32, axis=3)


CORPUS["into a concatenation"] = convolutions_into_one_tensor


def _attention(cases):
    queries, keys, values, mask = (cases.random(it, "f4") for it in ((2, 9, 3), (2, 7, 3), (2, 7, 5), (9, 7)))
    scores = put(cases, "ADD", put(cases, "BATCH_MATMUL", queries, keys, adj_y=True), mask)
    cases.add("BATCH_MATMUL", [put(cases, "SOFTMAX", scores, beta=1.0), values], np.float32)


CORPUS["attention"] = _attention


def _cache(cases):
    """The look-up may refuse the call, so the update of the variable keeps a log."""
    start = cases.subgraph()
    cases.op("CALL_ONCE", [], [], init_subgraph_index=start.index)
    handles, (old, new) = (
        [start.resource(), cases.resource()],
        [cases.tensor((4, 3), np.float32) for _ in "ab"],
    )
    for graph, handle in zip((start, cases), handles, strict=True):
        graph.op("VAR_HANDLE", [], [handle], container="", shared_name="cache")
    start.op("ASSIGN_VARIABLE", [handles[0], start.constant(np.ones((4, 3), np.float32))], [])
    cases.op("READ_VARIABLE", [handles[1]], [old])
    cases.op(
        "DYNAMIC_UPDATE_SLICE", [old, cases.random((1, 3), np.float32), cases.given(indices(2, 0))], [new]
    )
    cases.op("ASSIGN_VARIABLE", [handles[1], new], [])
    cases.add("GATHER", [new, cases.given(indices(2, 1))], np.float32)


CORPUS["cache"] = _cache

# Recurrences.
CORPUS["rnn"] = lambda cases: cases.rnn(
    "UNIDIRECTIONAL_SEQUENCE_RNN", np.int8, (2, 2, 5), 2, 7, fused_activation_function="RELU"
)
CORPUS["lstm"] = lambda cases: cases.lstm("UNIDIRECTIONAL_SEQUENCE_LSTM", "float", (2, 2, 5), 19)
CORPUS["integer lstm"] = lambda cases: cases.lstm(
    "UNIDIRECTIONAL_SEQUENCE_LSTM", "integer", (2, 2, 5), 6, "peephole", "norm", outputs=6
)
CORPUS["8x8->8 lstm"] = lambda cases: cases.lstm(
    "LSTM", "8x8->8", (2, 5), 6, "cifg", "norm", "projection_bias", outputs=5, cell_exponent=-15
)
CORPUS["basic lstm"] = lambda cases: cases.basic_lstm(np.uint8, 2, 5, 7)

# Copies.
operator("transpose of bytes", "TRANSPOSE", ((2, 35, 19), np.int8, BYTES), [0, 2, 1])
operator("transpose of floats", "TRANSPOSE", ((37, 21), np.float32), [1, 0])
operator("to planes", "TRANSPOSE", ((1, 5, 7, 3), np.uint8, UNSIGNED), [0, 3, 1, 2])
operator("from planes", "TRANSPOSE", ((1, 3, 3, 7), np.float32), [0, 2, 3, 1])
operator("rows and fills", "PAD", ((1, 3, 4, 19), np.int8, BYTES), [[0, 0], [1, 2], [2, 1], [0, 0]])
operator("short rows", "BATCH_TO_SPACE_ND", ((4, 3, 3, 3), np.int8, BYTES), [2, 2], [[0, 1], [1, 0]])

# Elementwise expressions.
operator(
    "broadcast multiply",
    "MUL",
    ((3, 19), np.int8, BYTES),
    ((19,), np.int8, BYTES),
    out=(np.int8, Quant(0.3, -5)),
)
operator("add", "ADD", ((48,), np.uint8, UNSIGNED), ((48,), np.uint8, Quant(0.03, 99)))
operator("table", "LOGISTIC", ((37,), np.int8, BYTES), out=(np.int8, Quant(1 / 256, -128)))
operator("int16 curve", "TANH", ((37,), np.int16, Quant(2**-12, 0)), out=(np.int16, Quant(2**-15, 0)))
operator("float curve", "GELU", ((37,), np.float32))
# Halves and their neighbours, where a division that is slightly off rounds the other way.
_TIES = (np.arange(-60, 60, dtype=np.float32) + np.float32(0.5)) * np.float32(0.05)
_NEAR_TIES = np.concatenate([np.nextafter(_TIES, -np.inf), _TIES, np.nextafter(_TIES, np.inf)])
operator("quantize", "QUANTIZE", _NEAR_TIES, out=(np.int8, BYTES))
operator("integer division", "FLOOR_DIV", ((5,), np.int32), indices(3, -7, 1, 1000, -2))
operator("remainder", "FLOOR_MOD", ((5,), np.int32), indices(3, -7, 1, 1000, -2))
operator("int16 multiply", "MUL", *[((21,), np.int16, SHORTS)] * 2, out=(np.int16, Quant(4e-4, 0)))
operator("interpolated", "EXP", ((21,), np.int16, SHORTS), out=(np.int16, Quant(1e-3, 0)))
operator("quantized division", "DIV", ((21,), np.uint8, UNSIGNED), ((21,), np.uint8, Quant(0.02, 0)))
operator("prelu", "PRELU", ((2, 21), np.int8, BYTES), ((21,), np.int8, Quant(0.01, 0)))
operator("comparison", "LESS", ((21,), np.float32), ((1,), np.float32), out=(np.bool_,))
operator("select", "SELECT_V2", ((21,), np.bool_), *[((21,), np.float32)] * 2, out=(np.float32,))
operator("float logistic", "LOGISTIC", ((21,), np.float32))


def _whole_quotients(cases):
    """Truncation turns an error of one ulp in a quotient or a root into a wrong integer."""
    whole = np.arange(1, 38, dtype=np.float32)
    for name, operands in (("DIV", (whole * whole[::-1], whole)), ("SQRT", (whole * whole,))):
        exact = cases.tensor((37,), np.float32)
        cases.op(name, [cases.given(it) for it in operands], [exact])
        cases.add("CAST", [exact], np.int32)


CORPUS["whole quotients"] = _whole_quotients


def _encoded_types(cases):
    """Through each type that a register holds as bits."""
    x = cases.random((21,), np.float16)
    for dtype in (np.float64, np.complex64, np.float16):
        source, x = x, cases.tensor((21,), dtype)
        cases.op("CAST", [source], [x])
    cases.add("MUL", [x, cases.random((1,), np.float16)], np.float16)


CORPUS["encoded types"] = _encoded_types
operator("negative to float64", "CAST", ((21,), np.int32), out=(np.float64,))


def _narrow_types(cases):
    """From float16, rounded to bfloat16 and then to a 4-bit integer."""
    rounded, widened = cases.tensor((21,), BFLOAT16), cases.tensor((21,), np.float32)
    cases.op("CAST", [cases.random((21,), np.float16)], [rounded])
    cases.op("CAST", [rounded], [widened])
    cases.add("DEQUANTIZE", [cases.add("QUANTIZE", [widened], INT4, Quant(0.25, 1))], np.float32)


CORPUS["narrow types"] = _narrow_types

# Reductions.
operator("mean of columns", "MEAN", ((1, 7, 5, 19), np.int8, BYTES), [1, 2], out=(np.int8, Quant(0.01, -2)))
operator("sum of rows", "SUM", ((3, 277), np.float32), [1])
operator("arg max", "ARG_MAX", ((3, 277), np.uint8, UNSIGNED), [1], out=(np.int32,), output_type=np.int32)
operator("product", "REDUCE_PROD", ((5, 3), np.int8, BYTES), [1], out=(np.int8, Quant(0.5, 0)))
operator("softmax", "SOFTMAX", ((2, 533), np.int8, BYTES), out=(np.int8, Quant(1 / 256, -128)), beta=1.0)
operator("float softmax", "SOFTMAX", ((3, 21), np.float32), beta=1.0)
operator("l2 norm", "L2_NORMALIZATION", ((3, 21), np.int8, BYTES), out=(np.int8, Quant(1 / 128, 0)))

# Pools and resizing.
_POOL = {"filter_height": 3, "filter_width": 2, **window((2, 2))}
operator("average", "AVERAGE_POOL_2D", ((1, 5, 7, 19), np.int8, BYTES), **_POOL)
operator("maximum", "MAX_POOL_2D", ((1, 5, 7, 20), np.float32), **_POOL)
operator("bilinear", "RESIZE_BILINEAR", ((1, 3, 4, 19), np.uint8, UNSIGNED), [5, 7], half_pixel_centers=True)

# Look-ups.
operator("gather", "GATHER", ((6, 20), np.float32), indices(5, 0, 3))
operator("gather by coordinates", "GATHER_ND", ((4, 3, 5), np.int8, BYTES), indices([3, 2], [0, 0]))
operator(
    "one hot",
    "ONE_HOT",
    indices(0, 4, 9),
    np.int32(5),
    np.float32(1),
    np.float32(0),
    out=(np.float32,),
    axis=-1,
)


def _suppression(cases):
    outputs = [cases.tensor((), dtype) for dtype in (np.int32, np.float32, np.int32)]
    settings = [cases.constant(it) for it in (5, 0.5, -0.5, 0.3)]
    cases.op(
        "NON_MAX_SUPPRESSION_V5", [cases.random((9, 4), "f4"), cases.random((9,), "f4"), *settings], outputs
    )
    cases.output(*outputs)


CORPUS["suppression"] = _suppression


def _top_k(cases):
    outputs = [cases.tensor((), dtype) for dtype in (np.float32, np.int32)]
    cases.op("TOPK_V2", [cases.random((2, 300), np.float32), cases.constant(np.int32(3))], outputs)
    cases.output(*outputs)


def _hashtable(cases):
    outputs = [cases.tensor((), dtype) for dtype in (np.float32, np.uint8)]
    inputs = [
        cases.given(indices(7, 8, -2)),
        cases.given(indices(-2, 7, 11)),
        cases.random((3, 5), np.float32),
    ]
    cases.op("HASHTABLE_LOOKUP", inputs, outputs)
    cases.output(*outputs)


def _blockwise_embedding(cases):
    table = cases.blockwise(
        random_array(cases.rng, (4, 18), INT4), random_array(cases.rng, (4, 3), np.float16)
    )
    cases.add("EMBEDDING_LOOKUP", [cases.given(indices(3, 0, 3)), table], np.float32)


CORPUS |= {"top k": _top_k, "hashtable": _hashtable, "blockwise embedding": _blockwise_embedding}

# Placing, and what combines elements in their order.
operator("update slice", "DYNAMIC_UPDATE_SLICE", ((5, 7), np.float32), ((2, 3), np.float32), indices(9, 1))
operator(
    "reverse sequence", "REVERSE_SEQUENCE", ((2, 5, 3), np.float32), indices(4, 2), seq_dim=1, batch_dim=0
)
operator("broadcast args", "BROADCAST_ARGS", indices(3, 1, 5), indices(4, 1), out=(np.int32,))
operator("bucketize", "BUCKETIZE", ((21,), np.float32), out=(np.int32,), boundaries=[-0.5, 0.0, 0.5])
operator("running sums", "CUMSUM", ((3, 5, 4), np.float32), np.int32(1), exclusive=True, reverse=True)
operator("segments", "UNSORTED_SEGMENT_SUM", ((5, 3), np.float32), indices(2, 0, -1, 2, 1), np.int32(3))
operator("log softmax", "LOG_SOFTMAX", ((3, 21), np.int8, BYTES), out=(np.int8, Quant(1 / 16, 127)))
operator("sine", "SIN", ((21,), np.float32))
operator("sign", "SIGN", ((21,), np.float32))
operator("shift", "RIGHT_SHIFT", *[((21,), np.int16)] * 2)


def _windows(cases):
    geometry = [cases.constant(np.int64([2, 2]))] * 3
    inputs = [cases.random((5, 7), np.float32), cases.constant(0.0), *geometry]
    cases.add("REDUCE_WINDOW", inputs, np.float32, reduce_function=1)


CORPUS["windows"] = _windows

# Those in which an integer follows from a float division.
DIVIDING_CASES = ["quantize", "whole quotients", "hybrid", "average", "8x8->8 lstm"]
