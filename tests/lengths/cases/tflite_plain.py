"""TFLite's and circle's operators that compute element by element, move data, or steer."""

import numpy as np
from flatbuffers import flexbuffers

from tests.drivers.corpus.registry import BYTES, UNSIGNED
from tests.lengths.cases.registry import Input, add_case, below, given, placed, tflite, weights, within, x
from tests.support.control_flow import counted_up, function, is_below, loop, put
from tests.support.sparse import sparse_constant

I1, U1, I4, F4 = np.int8, np.uint8, np.int32, np.float32


def bytes_of(*shape):
    return x(*shape, dtype=I1, quant=BYTES)


def _elementwise(names, dtype=F4, result=None, operands=1):
    """One family's kernels serve them all, and so they share a case."""

    def write(cases, n):
        inputs = [placed(cases, within(0.1, 3, n, 3, dtype=dtype)) for _ in range(operands)]
        for name in names.split():
            cases.add(name, inputs, result or dtype)

    add_case(names.split()[0], write)


_elementwise("ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC NEG RELU RELU6")
_elementwise("RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SQRT SQUARE TANH ZEROS_LIKE")
_elementwise("ADD_N ATAN2 DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM POW SQUARED_DIFFERENCE", operands=2)
_elementwise("STABLEHLO_ADD STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY", operands=2)
_elementwise("BITWISE_XOR RIGHT_SHIFT STABLEHLO_AND STABLEHLO_SHIFT_LEFT", I4, operands=2)
_elementwise("EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL", I4, bool, operands=2)
for _name in ("LOGICAL_AND", "LOGICAL_OR"):
    tflite(_name, lambda n, m: [x(n, m, dtype=bool), x(m, dtype=bool)], bool)
tflite("LOGICAL_NOT", lambda n: [x(n, dtype=bool)], bool)
tflite("ADD", lambda n, m: [x(n, 1), x(1, m)])
tflite("ADD", lambda n, h: [bytes_of(n, h, 3), bytes_of(3)], (I1, BYTES))
tflite("SUB", lambda n, h, w: [x(n, h, w), x(n, 1, w)])
tflite("SUB", lambda n, m: [x(n, 5), x(n if m % 2 and m > 1 else 1, 5)])
tflite("MUL", lambda n, h: [bytes_of(n, h, 16), bytes_of(n, 1, 16)], (I1, BYTES))
tflite("MUL", lambda n, h: [x(n, h, 2), x(n, h, 1)])
tflite("PRELU", lambda n, h: [x(n, h, 5), weights(5)])
tflite("SELECT", lambda n, m: [x(n, dtype=bool), x(n, m), x(n, m)])
tflite("SELECT_V2", lambda n, m: [x(m, dtype=bool), x(n, m), x(n, 1)])
tflite("CAST", lambda n: [x(n)], np.float16)
tflite("QUANTIZE", lambda n: [x(n)], (U1, UNSIGNED))
tflite("DEQUANTIZE", lambda n: [bytes_of(n)])
tflite("FAKE_QUANT", lambda n: [x(n)], min=-1.0, max=1.0, num_bits=8)
tflite("BUCKETIZE", lambda n: [x(n)], I4, boundaries=[-0.5, 0.0, 1.0])
tflite("NumericVerify", lambda n: [bytes_of(n), x(n)], custom_options={"tolerance": 5.0})
for _name in ("REAL", "IMAG", "COMPLEX_ABS"):
    tflite(_name, lambda n: [x(n, dtype=np.complex64)])

tflite("BITCAST", lambda n, m: [x(n, m)], U1)
tflite("BITCAST", lambda n: [x(n, 4, dtype=U1)], I4)
tflite("BROADCAST_ARGS", lambda n, m: [given([n, 1]), given([2, 1, m])], I4)
tflite("BROADCAST_TO", lambda n, m, k: [x(n, 1), given([k, n, m])])
tflite("CONCATENATION", lambda n, m, k: [x(n, m, 3), x(n, k, 3)], axis=1)
tflite("CONCATENATION", lambda n, m, k: [bytes_of(n, m), bytes_of(n, k), bytes_of(n, 1)], (I1, BYTES), axis=1)
tflite("CONCATENATION", lambda n, m: [x(n, 4), x(m, 4)], axis=0)
tflite("DEPTH_TO_SPACE", lambda n, h, w: [bytes_of(n, h, w, 4)], (I1, BYTES), block_size=2)
tflite("SPACE_TO_DEPTH", lambda h, w, c: [x(1, 2 * h, 2 * w, c)], block_size=2)
tflite("SPACE_TO_BATCH_ND", lambda n, h, w: [x(n, 2 * h, 3 * w - 1, 2), [2, 3], [[1, 1], [0, 1]]])
tflite("BATCH_TO_SPACE_ND", lambda n, h, w: [x(6 * n, h + 1, w, 2), [2, 3], [[1, 1], [0, 1]]])
tflite("BATCH_TO_SPACE_ND", lambda h, k: [x(2, h + k, 3), [2], given([[k, k % 2]])])
tflite("DILATE", lambda n, m: [x(n, m), [2, 3], 0.5])
tflite("DYNAMIC_UPDATE_SLICE", lambda n, m, k: [x(n + k - 1, m), x(n, m), given([2, 1])])
tflite("EXPAND_DIMS", lambda n, m: [x(n, m), 1])
tflite("FILL", lambda n, m: [given([n, m - 1]), x()])
tflite("MATRIX_DIAG", lambda n, m: [x(n, m)])
tflite("MATRIX_SET_DIAG", lambda n, m, k: [x(k, n, m), x(k, min(n, m))])
tflite("MIRROR_PAD", lambda n, m: [x(n + 1, m + 2), [[1, 0], [2, 1]]], mode="REFLECT")
tflite("MIRROR_PAD", lambda n, m: [x(n, m), given([[n, 0], [1, m // 2]])], mode="SYMMETRIC")
tflite("PACK", lambda n, m: [x(n, m), x(n, m), x(n, m)], axis=2, values_count=3)
tflite("UNPACK", lambda n, m: [bytes_of(n, m, 3)], *[(I1, BYTES)] * 3, axis=2, num=3)
tflite("PAD", lambda n, h, w: [bytes_of(n, h, w, 3), [[0, 0], [1, 2], [2, 0], [0, 1]]], (I1, BYTES))
tflite("PADV2", lambda n, m, k: [x(n, m), given([[k - 1, 1], [2, k]]), 0.5])
tflite("RANK", lambda n, m: [x(n, m)], I4)
tflite("SHAPE", lambda n, m: [x(n, m)], I4, out_type=I4)
tflite("RESHAPE", lambda n, m: [x(n, m, 6), given([-1, 2 * n])])
tflite("REVERSE_V2", lambda n, m: [bytes_of(n, m), [0, 1]], (I1, BYTES))
tflite("REVERSE_SEQUENCE", lambda n, m, k: [x(n, m, k), below(m + 1, n)], seq_dim=1, batch_dim=0)
tflite("SLICE", lambda n, m, k: [x(n + k, m + 1, 3), given([k, 1, 0]), given([n, -1, 2])])
tflite("SPLIT", lambda n, m: [1, x(n, 2 * m)], F4, F4, num_splits=2)
tflite("SPLIT_V", lambda n, m, k: [x(n, m + k), given([k, -1]), 1], F4, F4, num_splits=2)
tflite("SQUEEZE", lambda n, m: [x(n, 1, m)], squeeze_dims=[1])
tflite("STRIDED_SLICE", lambda n, m: [x(n, m), [1, -1], [9, -6], [2, -1]])
tflite("STRIDED_SLICE", lambda n, m, k: [x(n, m + k), given([0, k - 1]), given([1, 40]), [1, 3]], end_mask=1)
tflite("TILE", lambda n, m, k: [x(n, m), given([2, k])])
tflite("TRANSPOSE", lambda n, m: [x(n, m), [1, 0]])
tflite("TRANSPOSE", lambda n, h, w: [bytes_of(n, h, w), [0, 2, 1]], (I1, BYTES))
tflite("TRANSPOSE", lambda h, w: [bytes_of(1, h, w, 3), [0, 3, 1, 2]], (I1, BYTES))
tflite("TRANSPOSE", lambda n, h, w: [x(n, 3, h, w), [0, 2, 3, 1]])
tflite(
    "STABLEHLO_PAD",
    lambda n, m: [x(n, m), 0.5],
    edge_padding_low=[-1, 2],
    edge_padding_high=[2, -1],
    interior_padding=[1, 0],
)

tflite("GATHER", lambda n, m, k: [x(n, m), below(n, k)], axis=0)
tflite("GATHER", lambda n, m, k: [bytes_of(n, m, 8), below(m, n, k)], (I1, BYTES), axis=1, batch_dims=1)
tflite("GATHER_ND", lambda n, m, k: [x(n, m, 3), below(min(n, m), k, 2)])
tflite("EMBEDDING_LOOKUP", lambda n, k: [below(n, k), bytes_of(n, 6)], (I1, BYTES))
tflite(
    "EMBEDDING_LOOKUP_SPARSE",
    lambda n, k: [below(7, k), below(n, k, 2), given([n, n]), within(0.5, 1, k), weights(7, 3)],
    combiner=1,
)
tflite("HASHTABLE_LOOKUP", lambda n, k: [below(2 * n, k), given(range(0, 2 * n, 2)), x(n, 3)], F4, U1)
tflite("ONE_HOT", lambda n, m: [below(6, n, m), 5, 1.0, 0.0], axis=1)
tflite("SCATTER_ND", lambda n, m, k: [below(n, k, 1), x(k, m), given([n, m])])
tflite("SPARSE_TO_DENSE", lambda n, m, k: [below(min(n, m), k, 2), given([n, m]), x(k), 0.5])
for _name in ("MAX", "MIN", "PROD", "SUM"):
    tflite(f"UNSORTED_SEGMENT_{_name}", lambda n, m, k: [x(k, m), below(n, k), given(n)])
tflite("SEGMENT_SUM", lambda n, m, k: [x(k, m), Input(lambda rng: np.sort(rng.integers(0, n, k, I4)))])
tflite("RANGE", lambda n, k: [given(k), given(k + 3 * n), 2], I4)
tflite("RANGE", lambda n: [0.5, given(n, F4), 0.75])
tflite("UNIQUE", lambda n, k: [below(n, 3 * k)], I4, I4)
tflite("WHERE", lambda n, m: [x(n, m, dtype=bool)], np.int64)
tflite(
    "STABLEHLO_GATHER",
    lambda n, m, k: [x(n, m + 1), below(n + 1, k, 2)],
    offset_dims=[1],
    collapsed_slice_dims=[0],
    start_index_map=[0, 1],
    index_vector_dim=1,
    slice_sizes=[1, 2],
)


def _adder(cases):
    return function(cases, [((), F4)] * 2, lambda graph, a, b: [put(graph, "STABLEHLO_ADD", a, b)])


def _scatter(cases, n, m, k):
    inputs = [placed(cases, it) for it in (x(n, m), below(n + 1, k, 1), x(k, m))]
    axes = {"update_window_dims": [1], "inserted_window_dims": [0], "scatter_dims_to_operand_dims": [0]}
    body = _adder(cases)
    cases.add(
        "STABLEHLO_SCATTER", inputs, F4, update_computation_subgraph_index=body, index_vector_dim=1, **axes
    )


def _reduce_window(cases, n, m):
    inputs = [cases.random((n + 1, m), F4), cases.constant(0.5)]
    steps = {"window_dimensions": [2, 1], "window_strides": [2, 3], "base_dilations": [1, 2]}
    cases.add("STABLEHLO_REDUCE_WINDOW", inputs, F4, body_subgraph_index=_adder(cases), **steps)


def _densify(cases, n):
    dense = put(cases, "DENSIFY", sparse_constant(cases, np.eye(4, dtype=F4)))
    cases.add("FULLY_CONNECTED", [cases.random((n, 4), F4), dense], F4)


def _branches(cases, n):
    vector, flag = cases.random((n,), F4), cases.given(np.array(n % 2 == 0))
    then, otherwise = (
        function(cases, [((1,), F4)], lambda graph, v, name=name: [put(graph, name, v)])
        for name in ("NEG", "SQUARE")
    )
    cases.add("IF", [flag, vector], F4, then_subgraph_index=then, else_subgraph_index=otherwise)
    cases.add(
        "STABLEHLO_CASE", [cases.given(I4(n % 2)), vector], F4, branch_subgraph_indices=[then, otherwise]
    )
    attributes = list(flexbuffers.Dumps({}))
    cases.add(
        "STABLEHLO_COMPOSITE",
        [vector],
        F4,
        decomposition_subgraph_index=then,
        composite_attributes=attributes,
    )


def _loop(name, cases, n, turns):
    """What it carries grows with each turn."""

    def body(graph, turn, end, rows):
        return counted_up(graph, turn), end, put(graph, "PAD", rows, [[1, 0], [0, 0]])

    inputs = [cases.constant(0), cases.given(I4(turns % 4)), cases.random((n, 2), F4)]
    like = [((), I4), ((), I4), ((1, 2), F4)]
    cases.output(
        loop(cases, cases, inputs, like, lambda graph, a, b, _: is_below(graph, a, b), body, name)[2]
    )


def _cache(cases, n, k):
    start = cases.subgraph()
    cases.op("CALL_ONCE", [], [], init_subgraph_index=start.index)
    first, handle = start.resource(), cases.resource()
    for graph, resource in ((start, first), (cases, handle)):
        graph.op("VAR_HANDLE", [], [resource], container="", shared_name="cache")
    start.op("ASSIGN_VARIABLE", [first, start.constant(weights(40, 3))], [])
    rows, corner = cases.random((min(n, 40), 3), F4), cases.given(I4([k, 0]))
    new = put(cases, "DYNAMIC_UPDATE_SLICE", put(cases, "READ_VARIABLE", handle), rows, corner)
    cases.op("ASSIGN_VARIABLE", [handle, new], [])
    cases.add("GATHER", [new, placed(cases, below(40, k))], F4)


add_case("STABLEHLO_SCATTER", _scatter)
add_case("STABLEHLO_REDUCE_WINDOW", _reduce_window)
add_case("DENSIFY", _densify)
add_case("IF", _branches)
add_case("WHILE", lambda cases, n, turns: _loop("WHILE", cases, n, turns))
add_case("STABLEHLO_WHILE", lambda cases, n, turns: _loop("STABLEHLO_WHILE", cases, n, turns))
add_case("ASSIGN_VARIABLE", _cache)
