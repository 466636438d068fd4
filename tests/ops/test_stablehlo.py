"""The STABLEHLO operators, other than control flow."""

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.network import Network
from clbackend.importers.reader import read_model
from clbackend.ir.values import FLOAT32, INT8, INT32, INT64
from clbackend.verification import Verifier
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.control_flow import function, put
from tests.support.reference import assert_matches, random_array, run_reference

ARITHMETIC = [f"STABLEHLO_{it}" for it in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM")]
GATHER_FIELDS = "offset_dims", "collapsed_slice_dims", "start_index_map", "index_vector_dim"
SCATTER_FIELDS = (
    "update_window_dims",
    "inserted_window_dims",
    "scatter_dims_to_operand_dims",
    "index_vector_dim",
)
# The operand's shape, the indices', the slice sizes, the shape of the windows together, and the fields above.
WINDOWS = [
    ((6, 5), (9, 1), (1, 5), (9, 5), ([1], [0], [0], 1)),
    ((4, 5), (2, 7), (1, 1), (7,), ([], [0, 1], [1, 0], 0)),
    ((3, 4, 2), (2, 2, 3), (1, 2, 2), (2, 2, 3, 2), ([0, 3], [0], [1, 0], 1)),
    ((3, 6, 4), (5, 1), (2, 3, 3), (2, 5, 3, 3), ([0, 2, 3], [], [1], 1)),
]
on_both_kinds_of_device = pytest.mark.parametrize("target", ["cpu", "mali"])


def body(cases, names, dtype):
    def build(graph, a, b):
        for name in names:
            b = put(graph, name, a, b, dtype=dtype)
        return [b]

    return function(cases, [((), dtype)] * 2, build)


def gather(cases, x, indices, dtype, window):
    _, _, sizes, stack, fields = window
    options = dict(zip(GATHER_FIELDS, fields, strict=True)) | {"slice_sizes": list(sizes)}
    y = cases.add("STABLEHLO_GATHER", [x, indices], dtype, **options)
    cases.table.tensors[y].shape = list(stack)  # LiteRT takes the rank from the file.
    return options


def scatter(cases, inputs, dtype, window, names):
    options = dict(zip(SCATTER_FIELDS, window[-1], strict=True))
    index = body(cases, names, dtype)
    cases.add("STABLEHLO_SCATTER", inputs, dtype, update_computation_subgraph_index=index, **options)
    return options


def straying(cases, shape, dtype):
    indices = cases.rng.integers(-1, 5, shape).astype(dtype)
    indices.flat[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    return cases.given(indices)


def reduce_window(cases, x, initial, name, padding=None, **options):
    index = body(cases, [name], initial.dtype)
    inputs = [x, cases.constant(initial)]
    cases.add("STABLEHLO_REDUCE_WINDOW", inputs, initial.dtype, body_subgraph_index=index, **options)
    cases.table.operators[
        -1
    ].builtinOptions2.padding = padding  # The builder would take it for SAME or VALID.


def pad(cases, x, value, low, high, interior):
    options = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": interior}
    cases.add("STABLEHLO_PAD", [x, cases.constant(value)], value.dtype, **options)
    return options


def test_integer_arithmetic():
    cases = Cases()
    for dtype in map(np.dtype, ("i1", "u4", "u8", "?")):
        operands = [cases.random((3, 11), dtype) for _ in range(2)]
        for name in (*ARITHMETIC, "STABLEHLO_AND"):
            cases.add(name, operands, dtype)
    for dtype in (INT8, INT32):
        counts = cases.given(np.arange(8 * dtype.itemsize, dtype=dtype))
        cases.add("STABLEHLO_SHIFT_LEFT", [cases.random((8 * dtype.itemsize,), dtype), counts], dtype)
    cases.check(context_for("cpu"))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_float_arithmetic_is_exact_and_unclamped(dtype):
    cases, limits = Cases(), np.finfo(dtype)
    numbers = [0, 1, 1 + limits.eps, limits.max, np.inf, np.nan, *cases.rng.standard_normal(30) ** 5]
    if dtype == np.float64:  # Which no device flushes, since it is computed in integers.
        numbers += [limits.tiny, limits.smallest_subnormal, *np.exp(cases.rng.uniform(-740, 700, 30))]
    numbers = np.array([*numbers, *np.negative(numbers)], dtype)
    operands = [cases.given(it) for it in np.meshgrid(numbers, numbers)]
    for name in ARITHMETIC:
        cases.add(name, operands, dtype)
    actual = clb.load(cases.build(), context=context_for("cpu"))(*cases.arrays)
    np.testing.assert_array_equal(actual, run_reference(cases.build(), cases.arrays))


def test_eager_bit_operators():
    shifted = clb.stablehlo_shift_left(np.int8([3]), np.int8([0, 6, 8, 33, -1]))
    assert shifted.numpy().tolist() == [3, -64, 0, 0, 0]
    assert clb.stablehlo_and(np.int32([12, -1]), 6).numpy().tolist() == [4, 6]


@on_both_kinds_of_device
def test_padding_spreads_and_crops(target):
    cases = Cases()
    x, value = cases.random((4, 5), FLOAT32), np.float32(7)
    pad(cases, x, value, [1, 2], [0, 3], [0, 0])
    pad(cases, x, value, [0, 1], [2, 0], [2, 1])
    pad(cases, x, value, [-1, -3], [-2, 1], [0, 1])
    pad(cases, x, value, [-4, 2], [1, -3], [2, 2])
    pad(cases, x, value, [-6, 0], [5, 0], [0, 0])
    pad(cases, cases.random((3,), INT8), np.int8(-2), [2], [1], [3])
    cases.check(context_for(target))


@on_both_kinds_of_device
def test_window_reductions(target):
    cases = Cases()
    x = cases.random((5, 7), FLOAT32)
    pooling = {"window_dimensions": [2, 3], "window_strides": [2, 1], "padding": [1, 0, 1, 2]}
    reduce_window(cases, x, np.float32(-np.inf), "STABLEHLO_MAXIMUM", **pooling)
    dilated = {"base_dilations": [2, 3], "window_dilations": [1, 2], "padding": [-1, 2, 1, -2]}
    reduce_window(cases, x, np.float32(0.5), "ADD", **pooling | dilated)
    reduce_window(cases, cases.random((9,), INT32), np.int32(3), "STABLEHLO_MULTIPLY", window_dimensions=[3])
    reduce_window(cases, cases.random((9,), np.bool_), np.False_, "LOGICAL_OR", window_dimensions=[2])
    cases.check(context_for(target))


@on_both_kinds_of_device
def test_gathered_windows_are_clamped(target):
    cases = Cases()
    for window, dtype in zip(WINDOWS, (FLOAT32, INT8, INT64, FLOAT32), strict=True):
        indices = straying(cases, window[1], INT64 if dtype == INT8 else INT32)
        gather(cases, cases.random(window[0], dtype), indices, dtype, window)
    cases.check(context_for(target))


@on_both_kinds_of_device
def test_scattered_updates_come_in_order_and_may_fall_outside(target):
    cases = Cases()
    for window in WINDOWS:
        indices = straying(cases, window[1], INT64 if window is WINDOWS[1] else INT32)
        inputs = [cases.random(window[0], FLOAT32), indices, cases.random(window[3], FLOAT32)]
        for names in ([], *([it] for it in ARITHMETIC if window is WINDOWS[2])):
            scatter(cases, inputs, FLOAT32, window, names)
    cases.check(context_for(target))


def test_scatters_of_other_types():
    cases = Cases()
    for dtype, names in ((np.float16, ARITHMETIC[2:3]), (np.float64, []), (np.uint64, ARITHMETIC[3:])):
        inputs = [cases.random((6, 5), dtype), straying(cases, (9, 1), INT32), cases.random((9, 5), dtype)]
        scatter(cases, inputs, dtype, WINDOWS[0], names)
    cases.check(context_for("cpu"))


def test_a_model_may_mix_scales_but_a_caller_may_not():
    cases, quants = Cases(), (clb.Quant(0.1, 3), clb.Quant(0.2, -1))
    x, value = cases.random((3,), INT8, quants[0]), cases.random((), INT8, quants[1])
    options = {"edge_padding_low": [2], "edge_padding_high": [1], "interior_padding": [3]}
    cases.add("STABLEHLO_PAD", [x, value], INT8, quants[1], **options)
    cases.add("STABLEHLO_AND", [x, x], INT8, quants[1])
    cases.check(context_for("cpu"))
    x, value = (clb.tensor(it, quant=quant) for it, quant in zip(cases.arrays, quants, strict=True))
    with pytest.raises(clb.QuantizationError, match="quantized alike"):
        clb.stablehlo_pad(x, value, **options)
    with pytest.raises(clb.QuantizationError, match="no quantized form"):
        clb.stablehlo_and(x, x)


def test_an_index_may_be_a_vector_of_one():
    x, axes = (
        np.arange(12, dtype=INT32).reshape(4, 3),
        dict(zip(GATHER_FIELDS, ([2], [0], [0], 2), strict=True)),
    )
    actual = clb.stablehlo_gather(x, [[3, 0], [9, 1]], slice_sizes=(1, 3), **axes)
    assert_matches(actual.numpy(), x[[[3, 0], [3, 1]]])


def mixed_model(rows=6, entries=9):
    """With the options of its gather, its scatter and its pad."""
    cases = Cases()
    x, indices = cases.random((rows, 5), FLOAT32), straying(cases, (entries, 1), INT32)
    inputs = [x, indices, cases.random((entries, 5), FLOAT32)]
    for index in inputs:
        cases.table.tensors[index].shapeSignature = [-1, cases.table.tensors[index].shape[1]]
    options = [
        gather(cases, x, indices, FLOAT32, WINDOWS[0]),
        scatter(cases, inputs, FLOAT32, WINDOWS[0], ["STABLEHLO_ADD"]),
        pad(cases, x, np.float32(2), [-1, 0], [2, 1], [1, 0]),
    ]
    reduce_window(cases, x, np.float32(0), "STABLEHLO_ADD", window_dimensions=[2, 2], padding=[1, 1, 0, 0])
    return cases, options


def test_lengths_may_be_free():
    model = clb.load(content := mixed_model()[0].build(), context=context_for("cpu"))
    for lengths in ((6, 9), (1, 2), (11, 30)):
        arrays = mixed_model(*lengths)[0].arrays
        for pair in zip(model(*arrays), run_reference(content, arrays), strict=True):
            assert_matches(*pair)


def test_eager_functions():
    cases, (gathering, scattering, padding) = mixed_model()
    x, indices, updates = cases.arrays
    actual = [
        clb.stablehlo_gather(x, indices, **gathering),
        clb.stablehlo_scatter(x, indices, updates, function="add", **scattering),
        clb.stablehlo_pad(x, 2, **padding),
        clb.stablehlo_reduce_window(x, 0, (2, 2), padding=[(1, 1), (0, 0)]),
    ]
    for ours, theirs in zip(actual, run_reference(cases.build(), cases.arrays), strict=True):
        assert_matches(ours.numpy(), theirs)


def test_verify_takes_bodies_that_could_not_run():
    cases = Cases()
    reduce_window(cases, cases.random((9,), FLOAT32), np.float32(0), "STABLEHLO_ADD", window_dimensions=[3])
    cases.model.subgraphs[1].inputs = []
    verifier = Verifier(Network(read_model(cases.build())), context_for("cpu"))
    report = verifier.compare(cases.arrays)
    verifier.close()
    assert report.tensors == 1 and not report.differences


@pytest.mark.parametrize(
    ("names", "message"), [(["SUB"], "body is SUB"), (ARITHMETIC, "body is 4 operators")]
)
def test_other_bodies_are_refused(names, message):
    cases = Cases()
    inputs = [cases.random((6, 5), FLOAT32), cases.random((9, 1), INT32), cases.random((9, 5), FLOAT32)]
    scatter(cases, inputs, FLOAT32, WINDOWS[0], names)
    with pytest.raises(clb.UnsupportedError, match=message):
        clb.load(cases.build())


@on_both_kinds_of_device
def test_random_bits(target):
    cases = Cases()
    for algorithm, words, shape, dtype in [
        (0, 2, (3, 5), np.uint32),
        (1, 3, (7,), np.int64),
        (1, 2, (0,), np.int32),
        (2, 2, (41,), np.int32),
    ]:
        state = random_array(cases.rng, (words,), np.uint64)
        state[1] = 2**64 - 2  # The counter wraps.
        outputs = cases.tensor((words,), np.uint64), cases.tensor(shape, dtype)
        cases.op("STABLEHLO_RNG_BIT_GENERATOR", [cases.given(state)], outputs, algorithm=algorithm)
        cases.output(*outputs)
    cases.check(context_for(target))


def test_a_generator_goes_on_from_its_next_state():
    start = np.uint64([5, 0])
    state, first = clb.stablehlo_rng_bit_generator(start, (8,))
    second = clb.stablehlo_rng_bit_generator(state, (8,))[1]
    both = clb.stablehlo_rng_bit_generator(start, (2, 8))[1].numpy()
    assert_matches(both, np.stack([first.numpy(), second.numpy()]))
    assert len(np.unique(both)) == 16


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"slice_sizes": (1, 6)}, "must lie within"),
        ({"slice_sizes": (2, 5)}, "1 along each collapsed axis"),
        ({"offset_dims": [2]}, "window axes"),
        ({"offset_dims": []}, "as many as the axes"),
        ({"offset_dims": [2, 1], "collapsed_slice_dims": []}, "must ascend"),
        ({"start_index_map": [2]}, "indexed axes"),
        ({"start_index_map": [0, 1]}, "index vectors of 1"),
        ({"index_vector_dim": 3}, "index_vector_dim 3"),
    ],
)
def test_gather_refusals(change, message):
    cases, (options, *_) = mixed_model()
    with pytest.raises(clb.ShapeError, match=message):
        clb.stablehlo_gather(*cases.arrays[:2], **options | change)


def test_other_refusals():
    cases, (_, scattering, padding) = mixed_model()
    x, indices, updates = cases.arrays
    with pytest.raises(clb.ShapeError, match=r"updates must have shape \(9, 5\)"):
        clb.stablehlo_scatter(x, indices, updates[1:], **scattering)
    with pytest.raises(clb.UnsupportedError, match="function 'sub'"):
        clb.stablehlo_scatter(x, indices, updates, function="sub", **scattering)
    with pytest.raises(clb.ShapeError, match="must not hold a negative"):
        clb.stablehlo_pad(x, 0, **padding | {"interior_padding": [-1, 0]})
    with pytest.raises(clb.ShapeError, match="32-bit indices"):
        clb.stablehlo_reduce_window(x, 0, (1, 1), strides=(2**40, 1), base_dilations=(2**40, 1))
    with pytest.raises(clb.ShapeError, match=r"threefry needs a state of shape \(2,\)"):
        clb.stablehlo_rng_bit_generator(np.uint64([1, 2, 3]), (4,), algorithm="threefry")
