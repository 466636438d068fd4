"""ONNX's layers, windows, reductions, recurrences and transforms."""

import numpy as np

from tests.lengths.cases.onnx_plain import F4, I8, longs
from tests.lengths.cases.registry import add_case, below, given, onnx, placed, weights, within, x

I1, U1 = np.int8, np.uint8
GRID = F4(0.125), U1(120)  # A scale and a zero point. Sums of such steps are exact in any order.
SIGNED_GRID = F4(2**-6), I1(0)


def unsigned(*shape):
    return x(*shape, dtype=U1)


onnx("Conv", lambda n, w: [x(n, 4, w), weights(6, 4, 5), weights(6)], strides=[3], auto_pad="SAME_LOWER")
onnx("Conv", lambda h, w: [x(1, 4, h, w), weights(4, 1, 3, 3)], group=4, pads=[2, 1, 2, 1], dilations=[2, 1])
onnx("Conv", lambda d, w: [x(1, 2, d, 2, w), weights(3, 2, 2, 2, 2)], auto_pad="SAME_UPPER")
onnx("ConvTranspose", lambda n, w: [x(n, 4, w), weights(4, 3, 8)], strides=[4], pads=[2, 2])
onnx(
    "ConvTranspose",
    lambda h, w: [x(1, 4, h, w), weights(4, 1, 2, 3)],
    strides=[2, 2],
    group=2,
    output_padding=[1, 0],
)
onnx("Gemm", lambda n, m, k: [x(k, n), x(k, m), x(m)], transA=1, alpha=0.5)


def _flattened(graph, n, side):
    """Only the product of two free lengths has to suit the weights."""
    height = (1, 2, 3, 4, 6, 8, 12)[side % 7]
    graph.output(graph("MatMul", graph("Flatten", placed(graph, x(n, height, 24 // height))), weights(24, 9)))


add_case("MatMul", _flattened, format="onnx")
onnx("MatMul", lambda n, k: [x(n, 2, k), x(k)])
onnx("Einsum", lambda n, m, k: [x(n, k, k), x(m, k)], equation="aii,bi->ba")
onnx("com.microsoft.FusedMatMul", lambda n, m: [x(n, 6), x(m, 6)], transB=1, alpha=0.5)
onnx(
    "com.microsoft.MatMulNBits",
    lambda n: [x(n, 32), weights(19, 2, 8, dtype=U1), weights(38)],
    K=32,
    N=19,
    bits=4,
    block_size=16,
)

onnx(
    "com.microsoft.GatherBlockQuantized",
    lambda n, m: [weights(7, 16, dtype=U1), below(7, n, m), weights(7, 2)],
    block_size=16,
)
onnx(
    "com.microsoft.RotaryEmbedding",
    lambda b, n: [x(b, n, 16), below(9, b, n, dtype=I8), weights(9, 4), weights(9, 4)],
)
onnx("SimplifiedLayerNormalization", lambda n: [x(n, 40), weights(40)])
onnx("com.microsoft.SkipSimplifiedLayerNormalization", lambda n: [x(n, 40), x(n, 40), weights(40)])
onnx(
    "com.microsoft.GroupQueryAttention",
    lambda n, past: [
        x(1, n, 32),
        None,
        None,
        *[x(1, 1, past, 8)] * 2,
        given([n + past - 1]),
        given(n + past),
    ],
    results=3,
    num_heads=2,
    kv_num_heads=1,
)

onnx("AveragePool", lambda n, w: [x(n, 3, w + 140)], kernel_shape=[200], strides=[200], ceil_mode=1)
onnx(
    "AveragePool",
    lambda h, w: [x(1, 2, h, w)],
    kernel_shape=[3, 3],
    strides=[2, 2],
    pads=[1] * 4,
    ceil_mode=1,
    count_include_pad=1,
)
onnx("AveragePool", lambda w: [x(1, 2, w + 2)], kernel_shape=[2], dilations=[3], pads=[1, 1])
onnx("MaxPool", lambda n, w: [x(n, 3, w + 140)], kernel_shape=[200], strides=[200], ceil_mode=1)
onnx("MaxPool", lambda h, w: [x(1, 2, h, w)], 2, kernel_shape=[2, 1], strides=[2, 2], auto_pad="SAME_UPPER")
onnx("LpPool", lambda n, w: [x(n, 2, w)], kernel_shape=[3], strides=[2], auto_pad="SAME_LOWER")
for _name in ("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool"):
    onnx(_name, lambda h, w: [x(2, 3, h, w)], opset=22)
onnx(
    "MaxUnpool",
    lambda c, w: [x(1, c, w), longs(2 * np.arange(c * w).reshape(1, c, w))],
    kernel_shape=[2],
    strides=[2],
)
onnx("Col2Im", lambda n, c: [x(n, 4 * c, 6), I8([3, 4]), I8([2, 2])])
onnx("Col2Im", lambda h, w: [x(1, 4, h * w), longs([h + 1, w + 1]), I8([2, 2])])
onnx("GridSample", lambda h, w, k: [x(1, 2, h, w), x(1, k, 2, 2)], padding_mode="reflection")

# These refuse the shortest lengths, whichever they were compiled for.
onnx("Conv", lambda w: [x(1, 2, w), weights(2, 2, 2)], dilations=[2], strides=[3])
onnx("ConvTranspose", lambda w: [x(1, 2, w), weights(2, 2, 2)], pads=[2, 1])
onnx("MaxPool", lambda w: [x(1, 2, w)], kernel_shape=[4], strides=[2], ceil_mode=1)
onnx("Pad", lambda n: [x(n), I8([-2, -1])])
onnx("Split", lambda n: [x(3 * n - 2)], 3, num_outputs=3)
onnx("TopK", lambda n: [x(n), I8([3])], 2)


def _to_size(h, w, k):
    """Some calls keep the height, or both lengths."""
    return [x(1, 2, h, w), None, None, longs([1, 2, h if k % 2 else k, w if k % 4 == 1 else k + 1])]


onnx("Resize", _to_size, mode="linear", coordinate_transformation_mode="pytorch_half_pixel")
onnx("Resize", _to_size, opset=13, nearest_mode="ceil", coordinate_transformation_mode="tf_half_pixel_for_nn")
onnx("Resize", _to_size, mode="cubic", antialias=1)
onnx("Resize", lambda n, w: [x(n, 2, w), None, F4([1, 1, 1.25])])
onnx("Resize", lambda n, w: [x(n, w), None, F4([0.6, 1.1])], mode="linear", antialias=1)
onnx("Resize", lambda n, w: [x(n, w), None, None, longs([n, w - 3])], mode="cubic")
onnx(
    "Resize",
    lambda h, w, k: [x(h, w), F4([0.2, 0, 1.2, 1]), None, longs([k, w])],
    mode="linear",
    coordinate_transformation_mode="tf_crop_and_resize",
)
onnx("Resize", lambda h, w, k: [unsigned(1, h, w, 3), None, None, longs([1, h + k, 2 * w, 3])], mode="linear")
onnx(
    "Resize",
    lambda h, w: [x(1, h, w, 3), None, None, longs([1, h - 3, w - 2, 3])],
    mode="linear",
    antialias=1,
)
onnx("Upsample", lambda h, w: [x(1, 2, h, w), F4([1, 1, 2, 3])], opset=9)

for _name in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"):
    onnx(f"Reduce{_name}", lambda n, m: [within(0.5, 1.5, n, m), I8([1])], keepdims=0)
onnx("ArgMax", lambda n, m: [below(3, n, m)], axis=1, select_last_index=1)
onnx("ArgMin", lambda n, m: [below(3, n, m, dtype=I8)], keepdims=0)
onnx("CumSum", lambda n, m: [x(n, m), I8(1)])
onnx("CumProd", lambda n, m: [within(0.5, 1.5, n, m + 4), I8(1)], opset=26, exclusive=1)
onnx("TopK", lambda n, m, k: [x(m + k - 1, n), longs([k])], 2, axis=0, largest=0)
onnx("Softmax", lambda n, m: [x(n, m)], axis=0)
onnx("LogSoftmax", lambda n, m, k: [x(n, m, k)], opset=11)
onnx("Hardmax", lambda n, m: [x(n, m)])
onnx("BatchNormalization", lambda n, w: [x(n, 3, w), *[weights(3)] * 3, weights(3) ** 2])
onnx("InstanceNormalization", lambda n, w: [x(n, 3, w), weights(3), weights(3)], epsilon=0.01)
onnx("LayerNormalization", lambda n, m: [x(n, m), x(m), x(m)], epsilon=0.01)
onnx("LayerNormalization", lambda n, m: [x(n, m, 40), weights(40)], 3)
onnx("RMSNormalization", lambda n, m: [x(n, m), x(m)], epsilon=0.01)
onnx("com.microsoft.SkipLayerNormalization", lambda n, m: [x(n, m, 40), x(n, m, 40), weights(40)])
onnx("LpNormalization", lambda n, m: [x(n, m)], axis=0)
onnx("LRN", lambda c, w: [x(1, c, 2, w)], size=3, alpha=0.5)


def _recurrent(name, gates, results, has_lengths=False, **attributes):
    def operands(steps, n):
        lengths = [None, below(steps + 1, n)] if has_lengths else []
        return [x(steps, n, 5), weights(2, gates * 6, 5) / 2, weights(2, gates * 6, 6) / 4, *lengths]

    onnx(name, operands, results, hidden_size=6, direction="bidirectional", **attributes)


_recurrent("RNN", 1, 2)
_recurrent("GRU", 3, 2, linear_before_reset=1)
_recurrent("GRU", 3, 2)
_recurrent("LSTM", 4, 3, has_lengths=True)
onnx("RoiAlign", lambda n, h, w: [x(2, 3, h, w), within(0, 9, n, 4), below(2, n, dtype=I8)], output_height=2)
onnx("DeformConv", lambda n, w: [x(n, 4, 2, w), weights(6, 2, 2, 1), x(n, 4, 1, w)], group=2)
onnx("Attention", lambda n, m: [x(1, 4, n, 8), x(1, 2, m, 8), x(1, 2, m, 8), x(n, m)], is_causal=1)
onnx("DFT", lambda n, m: [x(n, m, 1), I8(8), I8(1)], onesided=1)
onnx("STFT", lambda n, m: [x(n, 2 * m + 6, 1), I8(3), weights(8)])
onnx("NonMaxSuppression", lambda n, k: [x(1, n, 4), x(1, 2, n), longs([k]), F4([0.3]), F4([-0.5])])

for _domain in ("", "com.microsoft."):
    onnx(f"{_domain}QuantizeLinear", lambda n, m: [x(n, m), *GRID])
    onnx(f"{_domain}DequantizeLinear", lambda n, m: [unsigned(n, m), within(0.5, 1, m), unsigned(m)], axis=1)
onnx("DequantizeLinear", lambda n, m: [unsigned(n, m), x(n, (m + 3) // 4)], axis=1, block_size=4)
onnx("DynamicQuantizeLinear", lambda n, m: [x(n, m)], 3)
onnx("ConvInteger", lambda n, w: [unsigned(n, 4, w), weights(5, 4, 3, dtype=I1), U1(120)], pads=[1, 1])
onnx("MatMulInteger", lambda n: [unsigned(n, 20), weights(20, 9, dtype=I1), given(120, U1)])
onnx(
    "QLinearConv",
    lambda n, w: [unsigned(n, 4, w), *GRID, weights(5, 4, 3, dtype=I1), *SIGNED_GRID, F4(1), U1(120)],
    pads=[1, 1],
)
onnx("QLinearMatMul", lambda n, m, k: [unsigned(n, k), *GRID, unsigned(k, m), *GRID, F4(8), U1(120)])
onnx("com.microsoft.QGemm", lambda n: [unsigned(n, 20), *GRID, weights(20, 9, dtype=I1), *SIGNED_GRID])
for _name in ("Add", "Mul"):
    onnx(
        f"com.microsoft.QLinear{_name}",
        lambda n, m: [unsigned(n, m), *GRID, unsigned(m), *GRID, F4(1), U1(120)],
    )
for _name, _attributes in {
    "AveragePool": {"kernel_shape": [3], "strides": [2], "pads": [1, 1]},
    "GlobalAveragePool": {},
    "LeakyRelu": {},
    "Sigmoid": {},
    "Softmax": {"opset": 13},
}.items():
    onnx(
        f"com.microsoft.QLinear{_name}",
        lambda n, w: [unsigned(n, 3, w), *GRID, F4(0.0413), U1(120)],
        **_attributes,
    )
onnx(
    "com.microsoft.QLinearConcat", lambda n, m: [*GRID, unsigned(n, 3), *GRID, unsigned(m, 3), *GRID], axis=0
)
