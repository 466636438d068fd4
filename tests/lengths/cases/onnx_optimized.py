"""What ONNX Runtime's tools write, and what old files have."""

from tests.lengths.cases.onnx_layers import GRID, I1, SIGNED_GRID, U1, unsigned
from tests.lengths.cases.onnx_plain import F4, longs
from tests.lengths.cases.registry import below, onnx, weights, x


def own(name, *arguments, **attributes):
    onnx(f"com.microsoft.{name}", *arguments, **attributes)


own(
    "Attention",
    lambda n, m, p: [x(n, m, 8), weights(8, 24) / 4, weights(24), below(m + p, n), x(2, n, 2, p, 4)],
    2,
    num_heads=2,
    unidirectional=1,
)
own(
    "MultiHeadAttention",
    lambda n, m, k: [x(n, m, 8), x(n, k, 8), x(n, k, 8), weights(24), None, x(1, 2, m, k)],
    num_heads=2,
)
own(
    "QAttention",
    lambda n, m: [unsigned(n, m, 8), weights(8, 24, dtype=I1), weights(24), F4(2**-8), F4(2**-8)],
    num_heads=2,
)
own(
    "EmbedLayerNormalization",
    lambda n, m: [
        below(9, n, m),
        None,
        weights(9, 8),
        weights(400, 8),
        None,
        *[weights(8)] * 2,
        below(2, n, m),
    ],
    3,
)
_TABLES = [weights(*it, dtype=U1) for it in ((9, 8), (400, 8), (3, 8), (8,), (8,))]
own(
    "QEmbedLayerNormalization",
    lambda n, m: [below(9, n, m), below(3, n, m), *_TABLES, None, *[GRID[0]] * 5, *[GRID[1]] * 5],
    2,
)
own(
    "DynamicQuantizeLSTM",
    lambda n: [
        x(n, 1, 5),
        *(weights(1, it, 24, dtype=I1) for it in (5, 6)),
        *[None] * 5,
        *[F4([2**-8]), I1([0])] * 2,
    ],
    hidden_size=6,
)
own("RelativePositionBias", lambda n: [weights(8, 2), longs(n), longs(n)], max_distance=9)
own("DynamicQuantizeMatMul", lambda n: [x(n, 20), weights(20, 9, dtype=I1), *SIGNED_GRID])
own("MatMulIntegerToFloat", lambda n: [unsigned(n, 20), weights(20, 9, dtype=I1), GRID[0], SIGNED_GRID[0]])
own(
    "MatMulBnb4",
    lambda n: [x(n, 16), weights(32, dtype=U1), weights(4)],
    K=16,
    N=4,
    block_size=16,
    quant_type=1,
)
own("QLinearWhere", lambda n: [x(n, dtype=bool), unsigned(n), *GRID, unsigned(n), *GRID, F4(1), U1(120)])
own(
    "QLinearConv",
    lambda n, w: [unsigned(n, w, 4), *GRID, weights(5, 4, 1, dtype=I1), *SIGNED_GRID, F4(1), U1(120)],
    channels_last=1,
)
own("NhwcMaxPool", lambda h, w: [unsigned(1, h, w, 3)], kernel_shape=[3, 3], pads=[1] * 4)
own("FusedConv", lambda n, w: [x(n, 4, w), weights(4, 4, 1), None, x(n, 4, w)], activation="Relu")
for _name in ("NhwcConv", "NhwcFusedConv"):
    own(_name, lambda h, w: [x(1, h, w, 1), weights(3, 1, 1, 1)])
for _name in ("FusedGemm", "GemmFastGelu", "TransposeMatMul"):
    own(_name, lambda n: [x(n, 8), weights(8, 5)])
own("BiasAdd", lambda n, m: [x(n, m, 8), weights(8), x(n, m, 8)])
own("BiasSplitGelu", lambda n, m: [x(n, m, 8), weights(8)])
own("GroupNorm", lambda n, w: [x(n, 2, w, 6), weights(6), weights(6)], groups=2, activation=1)
own("SkipGroupNorm", lambda n, w: [x(n, 2, w, 6), weights(6), weights(6), x(n, 6)], 2, groups=2, activation=0)
onnx(
    "GroupNormalization",
    lambda n, w: [x(n, 6, w), weights(2), weights(2)],
    opset=18,
    num_groups=2,
    epsilon=0.01,
)

for _name in ("Affine", "ParametricSoftplus", "ScaledTanh"):
    onnx(_name, lambda n: [x(n)], opset=8, alpha=0.5, beta=2.0)
onnx("Scale", lambda n: [x(n)], opset=8, scale=3.0)
onnx("ImageScaler", lambda h, w: [x(1, 2, h, w)], opset=8, scale=3.0, bias=[1.0, 2.0])
onnx("Crop", lambda h, w: [x(1, 2, h + 1, w + 3)], opset=8, border=[1, 0, 2, 1])
onnx("DynamicSlice", lambda n, k: [x(n + 1), longs([1]), longs([k + 1])], opset=8)
