"""TFLite's and circle's layers, windows, reductions, recurrences and transforms."""

import struct

import numpy as np

from clbackend import Quant
from clbackend.ir.values import INT4
from tests.drivers.corpus.registry import BYTES, SHORTS, UNSIGNED
from tests.lengths.cases.registry import add_case, given, placed, tflite, weights, within, x
from tests.lengths.cases.tflite_plain import F4, I1, I4, U1, bytes_of
from tests.support.control_flow import put
from tests.support.sampling import draw
from tests.support.volumes import convolve_volume
from tests.support.weighted import window


def _layer(name, kind, weights_shape, stride=(1, 1), padding="SAME", dilation=(1, 1), depth=None, least=1):
    def write(cases, n, h, w):
        shape = n, h + least - 1, w + least - 1, depth or weights_shape[3]
        cases.layer(name, kind, shape, weights_shape, **window(stride, padding, dilation))

    add_case(name, write)


_layer("CONV_2D", "float32", (16, 3, 3, 8))
_layer("CONV_2D", "float32", (5, 3, 2, 3), (2, 2))
_layer("CONV_2D", "int8", (12, 1, 1, 16))
_layer("CONV_2D", "uint8", (6, 3, 3, 2), (1, 2), "VALID", depth=4, least=3)
_layer("CONV_2D", "hybrid", (4, 2, 3, 5), dilation=(2, 1))
_layer("DEPTHWISE_CONV_2D", "float32", (1, 3, 5, 8))
_layer("DEPTHWISE_CONV_2D", "int8", (1, 3, 3, 20), (2, 2))
_layer("DEPTHWISE_CONV_2D", "int16", (1, 2, 3, 6), (1, 1), "VALID", (1, 2), depth=3, least=5)
for _kind, _shape in (("float32", (9, 260)), ("int8", (20, 33)), ("hybrid", (1, 18))):
    add_case(
        "FULLY_CONNECTED",
        lambda cases, n, m, kind=_kind, shape=_shape: cases.layer(
            "FULLY_CONNECTED", kind, (n, m, shape[1]), shape, keep_num_dims=True
        ),
        2,
    )


def _blockwise(cases, n):
    table = cases.blockwise(weights(19, 64, dtype=INT4), weights(19, 2, dtype=np.float16))
    cases.add("FULLY_CONNECTED", [cases.random((n, 64), F4), table], F4)


def _attention(cases, n, queries, keys):
    q, k, v = (cases.random((n, it, 8), F4) for it in (queries, keys, keys))
    scores = put(cases, "ADD", put(cases, "BATCH_MATMUL", q, k, adj_y=True), cases.random((n, 1, keys), F4))
    cases.add("BATCH_MATMUL", [put(cases, "SOFTMAX", scores, beta=0.5), v], F4)


add_case("FULLY_CONNECTED", _blockwise)
add_case("BATCH_MATMUL", _attention)
tflite("BATCH_MATMUL", lambda n, m, k: [x(2, n, k), x(k, m)])
tflite(
    "BATCH_MATMUL",
    lambda n, m, k: [bytes_of(n, k, m), bytes_of(n, 5, k)],
    (I1, Quant(1)),
    adj_x=True,
    adj_y=True,
)
tflite(
    "TRANSPOSE_CONV",
    lambda n, h, w: [given([n, 2 * h, 3 * w, 5]), weights(5, 3, 4, 6), x(n, h, w, 6)],
    **window((2, 3)),
)
tflite(
    "Convolution2DTransposeBias",
    lambda h, w: [x(1, h, w, 3), weights(4, 2, 3, 3), weights(4)],
    custom_options=struct.pack("<3i", 2, 2, 2),
)


def _volume(cases, d, h, w):
    convolve_volume(cases, cases.random((1, d, h, w, 2), F4), (3, 2, 2, 2, 4), (2, 1, 2), "SAME")


def _transposed_volume(cases, d, h, w):
    volume, shape = cases.random((1, d, h, w, 2), F4), cases.given(I4([1, 2 * d, h, 2 * w, 4]))
    convolve_volume(cases, volume, (3, 2, 2, 4, 2), (2, 1, 2), "SAME", shape=shape)


add_case("CONV_3D", _volume)
add_case("CONV_3D_TRANSPOSE", _transposed_volume)


def _pool(name, operands, result, taps, stride, padding="SAME"):
    tflite(name, operands, result, filter_height=taps[0], filter_width=taps[1], **window(stride, padding))


_pool("AVERAGE_POOL_2D", lambda h, w: [x(1, h, w, 4)], F4, (3, 3), (2, 2))
_pool("AVERAGE_POOL_2D", lambda n, h, w: [bytes_of(n, h, w, 5)], (I1, BYTES), (200, 200), (200, 200))
_pool("MAX_POOL_2D", lambda h, w, c: [x(1, h, w, c)], F4, (3, 2), (2, 2))
_pool("MAX_POOL_2D", lambda h, w: [bytes_of(1, h + 1, w + 1, 1)], (I1, BYTES), (2, 2), (2, 2), "VALID")
_pool("L2_POOL_2D", lambda n, w: [x(n, 1, w, 3)], F4, (1, 9), (1, 8))
tflite(
    "REDUCE_WINDOW",
    lambda n, m: [x(n, m), 0.5, np.int64([2, 3]), np.int64([1, 2]), np.int64([2, 1])],
    reduce_function=1,
)
tflite("RESIZE_BILINEAR", lambda h, w, k: [x(1, h, w, 1), given([k, 2 * w])], half_pixel_centers=True)
tflite("RESIZE_BILINEAR", lambda h, w, k: [x(2, h, w, 5, dtype=U1), given([h, k])], U1, align_corners=True)
tflite("RESIZE_NEAREST_NEIGHBOR", lambda h, w, c: [bytes_of(1, h, w, c), [4, 5]], (I1, BYTES))

tflite("ARG_MAX", lambda n, m: [bytes_of(n, m), 1], I4, output_type=I4)
tflite("ARG_MIN", lambda n, m: [x(n, m), 0], np.int64, output_type=np.int64)
tflite("CUMSUM", lambda n, m, k: [x(n, m, k), 1], exclusive=True, reverse=True)
tflite("MEAN", lambda n, h, w: [bytes_of(n, h, w, 6), [1, 2]], (I1, BYTES))
tflite("MEAN", lambda n, m, k: [x(n, m, k), [0, 2]], keep_dims=True)
tflite("SUM", lambda n, m: [x(n, m, dtype=U1, quant=UNSIGNED), [1]], (U1, Quant(0.5, 128)))
tflite("REDUCE_ALL", lambda n, m: [x(n, m, dtype=bool), [0]], bool)
tflite("REDUCE_ANY", lambda n, m: [x(n, m, dtype=bool), [1]], bool)
tflite("REDUCE_MAX", lambda n, m, k: [x(n, m, k), [1]])
tflite("REDUCE_MIN", lambda n, m: [x(n, m, dtype=I4), [0, 1]], I4)
tflite("REDUCE_PROD", lambda n, m: [within(0.5, 1.5, n, m), [1]])
tflite("SOFTMAX", lambda n, m: [x(n, m)], beta=1.0)
tflite("SOFTMAX", lambda n, m: [bytes_of(n, m)], (I1, Quant(2**-8, -128)), beta=1.0)
tflite("SOFTMAX", lambda n, m: [x(n, m, dtype=np.int16, quant=SHORTS)], (np.int16, Quant(2**-15)), beta=1.0)
tflite("LOG_SOFTMAX", lambda n, m: [x(n, m)])
tflite("L2_NORMALIZATION", lambda n, m: [bytes_of(n, m)], (I1, Quant(2**-7)))
tflite("LOCAL_RESPONSE_NORMALIZATION", lambda h, c: [x(1, h, 2, c)], radius=2, bias=1.0, alpha=0.5, beta=0.75)
tflite(
    "INSTANCE_NORM", lambda n, h, w: [x(n, h, w, 3), weights(3), weights(3)], format="circle", epsilon=0.01
)
tflite("RMS_NORM", lambda n, m: [x(n, m), x(m)], format="circle", epsilon=0.01)
tflite("ROPE", lambda n, m: [x(n, m, 6), x(m, 6), x(m, 6)], format="circle")
tflite("TOPK_V2", lambda n, m: [bytes_of(n, 3 * m), 3], (I1, BYTES), I4)

_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
_TANH = {"fused_activation_function": "TANH"}
# A variable keeps its shape, and so the batch of the operators that take one step stays as it is.
add_case("RNN", lambda cases, n: cases.rnn("RNN", F4, (2, 5), 2, 7, **_TANH), fixes_lengths=True)
add_case("SVDF", lambda cases, n: cases.svdf(F4, (2, 5), 3, 2, 3), fixes_lengths=True)
add_case("LSTM", lambda cases, n: cases.basic_lstm(U1, n, 5, 7, state_is_input=True))
add_case(_LSTM, lambda cases, n: cases.lstm(_LSTM, "integer", (2, n, 5), 6))
add_case(
    "UNIDIRECTIONAL_SEQUENCE_RNN",
    lambda cases, n: cases.rnn("UNIDIRECTIONAL_SEQUENCE_RNN", F4, (2, n, 5), 2, 7, **_TANH),
)
add_case(
    "BIDIRECTIONAL_SEQUENCE_RNN",
    lambda cases, n: cases.bidirectional_rnn(F4, (2, n, 5), (7, 7), merge_outputs=True),
)
add_case(
    "BIDIRECTIONAL_SEQUENCE_LSTM", lambda cases, n: cases.bidirectional_lstm(F4, (n, 2, 5), time_major=True)
)
add_case("GRU", lambda cases, n: cases.gru((n, 2, 5), 7), format="circle")

tflite("AudioSpectrogram", lambda n, c: [x(2 * n + 4, c)], custom_options={"window_size": 8, "stride": 3})
_BANDS = {"lower_frequency_limit": 20, "upper_frequency_limit": 4000}
_BANDS |= {"filterbank_channel_count": 6, "dct_coefficient_count": 4}
tflite("Mfcc", lambda n, m: [within(0.1, 3, n, m, 33), 16000], custom_options=_BANDS)
tflite("RFFT2D", lambda n, h, w: [x(n, h, w), [2, 8]], np.complex64)
tflite("aeq.hadamard_rotation", lambda n, m: [x(n, 4 * m)], custom_options={"hadamard_size": 4})
tflite("LSH_PROJECTION", lambda n, m: [weights(2, 3), x(n, m, dtype=U1), x(n)], I4, type=1)
_BOXES = {"max_detections": 4, "max_classes_per_detection": 1, "num_classes": 2, "nms_iou_threshold": 0.5}
_BOXES |= {f"{it}_scale": 5.0 for it in "yxhw"}
tflite(
    "TFLite_Detection_PostProcess",
    lambda n: [x(1, n, 4), x(1, n, 3), within(0.1, 1, n, 4)],
    *[F4] * 4,
    custom_options=_BOXES,
)
tflite("NON_MAX_SUPPRESSION_V4", lambda n, k: [x(n, 4), x(n), given(k), 0.5, -0.5], I4, I4)
tflite("NON_MAX_SUPPRESSION_V5", lambda n, k: [x(n, 4), x(n), given(k), 0.5, -0.5, 0.3], I4, F4, I4)


def _random_numbers(cases, n, m, k):
    for name in ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"):
        cases.output(draw(cases, name, [placed(cases, given([n, m]))], F4, 1, 2))
    cases.output(draw(cases, "MULTINOMIAL", [cases.random((n, m), F4), cases.given(I4(k))], I4, 1, 2))


def _random_bits(cases, n):
    """Only the file says how many bits it gives, so the free length is that of their reader."""
    state, bits = cases.tensor((2,), np.uint64), cases.tensor((7,), I4)
    cases.op("STABLEHLO_RNG_BIT_GENERATOR", [cases.given(np.uint64([1, 2]))], [state, bits], algorithm=1)
    cases.add("BITWISE_XOR", [cases.random((n, 7), I4), bits], I4)


add_case("MULTINOMIAL", _random_numbers)
add_case("STABLEHLO_RNG_BIT_GENERATOR", _random_bits)
