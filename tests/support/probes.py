"""Find the types that an eager function takes by configuring and lowering its operator, without a device."""

import inspect
import sys
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import numpy as np

import clbackend as clb
from clbackend.api import eager
from clbackend.compiler.tracing import graph_of
from clbackend.ir.state import GENERATOR_TYPE
from clbackend.ir.values import BFLOAT16, FLOAT8_E4M3FN, FLOAT8_E5M2, INT2, INT4, UINT4, TensorType, Value
from clbackend.ops.counted.ranks import RankDistinct, RankNonzero
from clbackend.ops.nn.detection import DetectionPostProcess
from clbackend.ops.nn.suppression import NonMaxSuppression
from clbackend.ops.random.floats import RandomFloats
from clbackend.ops.random.multinomial import Multinomial

PLAIN = {
    **{f"f{8 * size}": f"f{size}" for size in (4, 2, 8)},
    "bf16": BFLOAT16,
    "e4m3": FLOAT8_E4M3FN,
    "e5m2": FLOAT8_E5M2,
    "i2": INT2,
    "i4": INT4,
    "u4": UINT4,
    **{f"{kind}{8 * size}": f"{kind}{size}" for size in (1, 2, 4, 8) for kind in "iu"},
    "c64": "c8",
    "bool": "?",
}
QUANTIZED = {"i8": "i1", "u8": "u1", "i16": "i2"}
QUANT = clb.Quant(2**-15)
IMAGE = (4, 2, 2, 4)
NO_PADDING = [(0, 0)] * 4


def of(dtype, shape=IMAGE, quant=None):
    return TensorType(shape, np.dtype(dtype), quant)


def like(x, *shape):
    return of(x.dtype, shape, x.quant)


def weights(x, is_hybrid, *shape):
    return of("i1", shape, QUANT) if is_hybrid or x.dtype == np.int16 else like(x, *shape)


def rnn_operands(x, is_hybrid, *time):
    matrix = weights(x, is_hybrid, 4, 4)
    return like(x, 2, *time, 4), matrix, matrix, like(x, 4), like(x, 2, 4)


def lstm_operands(x, is_hybrid, *time):
    cell_quant = QUANT
    if x.quant and x.dtype == np.uint8:  # The basic kernel's scales are fixed.
        x, cell_quant = of(x.dtype, quant=clb.Quant(2**-7, 128)), clb.Quant(2**-11)
    rows, matrix, _, bias, state = rnn_operands(x, is_hybrid, *time)
    bias, cell = (of("i4", (4,)), of("i2", (2, 4), cell_quant)) if x.quant else (bias, state)
    return rows, [matrix] * 4, [matrix] * 4, [bias] * 4, state, cell


def both_ways(x, *operands):
    return x, *((it, it) for it in operands)


def gru_operands(x, is_hybrid):
    matrix = weights(x, is_hybrid, 12, 4)
    return like(x, 2, 3, 4), matrix, matrix, None, None, like(x, 2, 4)


def svdf_operands(x, is_hybrid):
    rows, matrix, *_ = rnn_operands(x, is_hybrid)
    if x.quant:
        return rows, matrix, of("i2", (4, 4), QUANT), None, of("i2", (2, 16), QUANT)
    return rows, matrix, matrix, None, like(x, 2, 16)


def volume_operands(x, is_hybrid):
    return like(x, 1, *IMAGE), weights(x, is_hybrid, 1, 1, 1, 4, 4)


# Given the probed tensor, and whether the weights are int8 whatever its type.
WEIGHTED = {
    "batch_matmul": lambda x, is_hybrid: (x, weights(x, is_hybrid, 4, 4)),
    "bidirectional_sequence_lstm": lambda x, is_hybrid: both_ways(*lstm_operands(x, is_hybrid, 3)),
    "bidirectional_sequence_rnn": lambda x, is_hybrid: both_ways(*rnn_operands(x, is_hybrid, 3)),
    "conv_2d": lambda x, is_hybrid: (x, weights(x, is_hybrid, 1, 1, 1, 4)),
    "conv_3d": volume_operands,
    "conv_3d_transpose": volume_operands,
    "depthwise_conv_2d": lambda x, is_hybrid: (x, weights(x, is_hybrid, 1, 1, 1, 4)),
    "fully_connected": lambda x, is_hybrid: (x, weights(x, is_hybrid, 4, 4)),
    "gru": gru_operands,
    "lstm": lstm_operands,
    "rnn": rnn_operands,
    "svdf": svdf_operands,
    "transpose_conv": lambda x, is_hybrid: (x, weights(x, is_hybrid, 1, 1, 1, 4)),
    "unidirectional_sequence_lstm": lambda x, is_hybrid: lstm_operands(x, is_hybrid, 3),
    "unidirectional_sequence_rnn": lambda x, is_hybrid: rnn_operands(x, is_hybrid, 3),
}

# The operator and its inputs, for functions that need the device or real numbers on the way there.
DIRECT = {
    "detection_postprocess": lambda x: (
        DetectionPostProcess(1, 1, 2, 0.0, 0.5, (1.0,) * 4),
        (like(x, 1, 3, 4), like(x, 1, 3, 2), like(x, 3, 4)),
    ),
    "multinomial": lambda x: (Multinomial(1), (GENERATOR_TYPE, like(x, 2, 4))),
    "non_max_suppression": lambda x: (NonMaxSuppression(2), (like(x, 3, 4), like(x, 3), *[of("f4", ())] * 3)),
    "unique": lambda x: (RankDistinct(), (like(x, 4),)),
    "where": lambda x: (RankNonzero(), (x,)),
}

# These take no tensor, so the type that counts is their result's.
SOURCES = {
    "random_standard_normal": RandomFloats(IMAGE, True),
    "random_uniform": RandomFloats(IMAGE, False),
}

# Where a parameter's name alone does not tell what suits it.
OWN_ARGUMENTS = {
    "audio_spectrogram": lambda x: {"x": like(x, 8, 1), "window_size": 4, "stride": 2},
    "bitcast": lambda x: {"dtype": np.uint8},
    "bucketize": lambda x: {"boundaries": (0.5,)},
    "crop_and_resize": lambda x: {"image": like(x, 2, 2, 3), "boxes": of("f4", (2, 4))},
    "dilate": lambda x: {"dilations": (1, 2, 2, 1), "padding_value": like(x)},
    "dynamic_update_slice": lambda x: {"starts": of("i4", (4,))},
    "embedding_lookup_sparse": lambda x: {
        "indices": of("i4", (4, 2)),
        "weights": like(x, 4),
        "dense_shape": (2, 2),
    },
    "fake_quant": lambda x: {"min": 0, "max": 1},
    "hadamard_rotation": lambda x: {"size": 4},
    "letterbox": lambda x: {"image": like(x, 2, 2, 3)},
    "lsh_projection": lambda x: {"seeds": of("f4", (2, 2))},
    "matrix_set_diag": lambda x: {"diagonal": like(x, 4, 2, 2)},
    "mfcc": lambda x: {"x": like(x, 1, 2, 129), "sample_rate": 16000},
    **dict.fromkeys(
        ("reduce_window", "stablehlo_reduce_window"),
        lambda x: {"initial_value": like(x), "window": (1, 2, 2, 1)},
    ),
    "reverse_sequence": lambda x: {"lengths": of("i4", (4,))},
    "rfft2d": lambda x: {"fft_length": (2, 4)},
    "scatter_nd": lambda x: {"indices": of("i4", (4, 1))},
    "sparse_to_dense": lambda x: {"values": like(x, 4), "shape": (4,), "default_value": like(x)},
    "stablehlo_gather": lambda x: {
        "x": like(x, 4),
        "indices": of("i4", (2, 1)),
        "offset_dims": (),
        **dict.fromkeys(("collapsed_slice_dims", "start_index_map"), 0),
        **dict.fromkeys(("index_vector_dim", "slice_sizes"), 1),
    },
    "stablehlo_pad": lambda x: dict.fromkeys(
        ("edge_padding_low", "edge_padding_high", "interior_padding"), (0,) * 4
    ),
    "stablehlo_rng_bit_generator": lambda x: {"state": like(x, 2)},
    "stablehlo_scatter": lambda x: {
        "x": like(x, 4),
        "indices": of("i4", (2, 1)),
        "updates": like(x, 2),
        "update_window_dims": (),
        **dict.fromkeys(("inserted_window_dims", "scatter_dims_to_operand_dims"), 0),
        "index_vector_dim": 1,
    },
    "to_rgb": lambda x: {"frame": like(x, 3, 2), "format": "nv12"},
    "unletterbox": lambda x: {"boxes": like(x, 2, 4), "image_size": (2, 2)},
}


def arguments_for(name, x):
    """A valid value for each required parameter. Those not listed are the probed tensor."""
    vector = of("i4", (4,))
    return {
        **dict.fromkeys(("block_size", "count", "depth", "k", "multiplier", "shift", "window"), 1),
        **dict.fromkeys(("ids", "indices", "keys", "wanted"), vector),
        **dict.fromkeys(("end", "multiples", "shape"), IMAGE),
        **dict.fromkeys(("off_value", "on_value", "value"), like(x)),
        "alpha": weights(x, False, 4),
        "axis": 0,
        "begin": (0,) * 4,
        "block_shape": (2, 2),
        "condition": of("?"),
        "dtype": np.float32,
        "gamma": like(x, 4),
        "layout": "NCHW",
        "out_quant": QUANT,
        "paddings": NO_PADDING,
        "size": IMAGE if name == "slice" else 3,
        "sizes": (4,),
        "tensors": [x, x],
        **(OWN_ARGUMENTS[name](x) if name in OWN_ARGUMENTS else {}),
    }


def plan(operator, inputs, out=None):
    graph = graph_of(operator, [it and Value(it) for it in inputs])
    for node in graph.nodes:
        node.lower()
    return tuple(graph.outputs)


def attempt(name, x, is_hybrid):
    if name in DIRECT:
        return plan(*DIRECT[name](x))
    if name in SOURCES:
        (y,) = plan(SOURCES[name], (GENERATOR_TYPE,))
        if (y.dtype, y.quant) != (x.dtype, x.quant):
            raise clb.UnsupportedError(f"{name} gives {y.type}")
        return y
    function = getattr(clb, name)
    parameters = inspect.signature(function).parameters
    if x.quant and "out_quant" in parameters:
        function = partial(function, out_quant=QUANT)
    if name in WEIGHTED:
        return function(*WEIGHTED[name](x, is_hybrid))
    values = arguments_for(name, x)
    needed = [key for key, it in parameters.items() if it.default is it.empty or key.endswith("_value")]
    return function(**{key: values.get(key, x) for key in needed})


def accepts(name, x, is_hybrid=False):
    module = sys.modules[getattr(clb, name).__module__]
    with ExitStack() as patches:
        for owner in (eager, module):
            patches.enter_context(patch.object(owner, "call_many", plan, create=True))
        try:
            attempt(name, x, is_hybrid)
        except (clb.UnsupportedError, clb.QuantizationError):
            return False
    return True


def types_of(name):
    """The plain and the quantized types, as docs/operators.md writes them."""
    plain = [label for label, dtype in PLAIN.items() if accepts(name, of(dtype))]
    quantized = [label for label, dtype in QUANTIZED.items() if accepts(name, of(dtype, quant=QUANT))]
    if name in WEIGHTED and accepts(name, of("f4"), is_hybrid=True):
        quantized.append("hybrid")
    return "any" if plain == list(PLAIN) else " ".join(plain), " ".join(quantized)
