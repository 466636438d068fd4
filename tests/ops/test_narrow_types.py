"""bfloat16, the 8-bit floats, and 2- and 4-bit integers in the operators that move and look up data."""

import numpy as np
import pytest

import clbackend as clb
from clbackend.importers.reader import read_model
from clbackend.ir.dtypes import widened
from clbackend.ir.values import BFLOAT16, FLOAT16, FLOAT32, INT2, INT4, INT8, UINT4, UINT8
from clbackend.verification.reference import for_litert
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.elements import NARROW_FLOATS, NARROW_TYPES, PACKED_INTEGERS
from tests.support.reference import assert_matches, random_array, run_reference

SHAPE, X = (4, 2, 2, 4), "a random tensor"
IDS = np.int32([3, 0, 3, 1, 2])
# The inputs, the options, and the narrow types that the reference takes.
MOVES = {
    "BATCH_TO_SPACE_ND": ([X, [2, 2], [[0, 1], [0, 0]]], {}, NARROW_FLOATS),
    "BROADCAST_TO": ([X, [2, *SHAPE]], {}, NARROW_FLOATS),
    "CONCATENATION": ([X, X], {"axis": 1}, (BFLOAT16, INT4)),
    "EMBEDDING_LOOKUP": ([IDS, X], {}, NARROW_TYPES),
    "EXPAND_DIMS": ([X, 1], {}, NARROW_TYPES),
    "GATHER": ([X, IDS], {}, (BFLOAT16, INT4)),
    "GATHER_ND": ([X, [[3, 0], [0, 1]]], {}, (BFLOAT16,)),
    "MIRROR_PAD": ([X, [[0, 1]] * 4], {}, NARROW_FLOATS),
    "PAD": ([X, [[False, True]] * 4], {}, (BFLOAT16,)),
    "RESHAPE": ([X, [8, 8]], {}, NARROW_TYPES),
    "RESIZE_NEAREST_NEIGHBOR": ([X, [3, 5]], {}, NARROW_FLOATS),
    "REVERSE_V2": ([X, [1]], {}, (BFLOAT16,)),
    "SLICE": ([X, [1, 0, 1, 1], [3, 2, 1, 3]], {}, (*NARROW_FLOATS, INT4)),
    "SPACE_TO_BATCH_ND": ([X, [2, 2], [[1, 1], [0, 0]]], {}, NARROW_FLOATS),
    "STRIDED_SLICE": ([X, [0] * 4, list(SHAPE), [3, 1, 1, 2]], {}, NARROW_FLOATS),
    "TILE": ([X, [1, 2, 1, 2]], {}, NARROW_FLOATS),
    "TRANSPOSE": ([X, [3, 1, 0, 2]], {}, (*NARROW_FLOATS, INT4, UINT4)),
    "UNPACK": ([X], {"num": 4, "count": 4}, (BFLOAT16,)),
}


def test_moves_agree_with_the_reference():
    cases = Cases()
    for name, (operands, options, dtypes) in MOVES.items():
        for dtype in dtypes:
            inputs = [cases.random(SHAPE, dtype) if it is X else cases.constant(it) for it in operands]
            cases.add(name, inputs, dtype, **options)
    for dtype in NARROW_FLOATS:
        cases.add("FILL", [cases.constant([2, 3]), cases.random((), dtype)], dtype)
    cases.check(context_for("cpu"))


def test_padding_has_a_zero_point_only_where_the_reference_has():
    cases, quant = Cases(), clb.Quant(0.5, 3)
    for dtype in (np.uint8, np.int32, np.int64):
        cases.add("PAD", [cases.random((2,), dtype, quant), cases.constant([[1, 1]])], dtype, quant)
    cases.check(context_for("cpu"))


def test_a_model_moves_tensors_with_per_axis_scales():
    cases, quant = Cases(), clb.Quant([0.5, 1, 2, 4], [0, 1, 2, 3], axis=1)
    for name, dtype, operands, rows in (
        ("GATHER", INT4, [IDS], 5),
        ("SLICE", INT8, [[1, 0], [2, 4]], 2),
        ("PAD", INT8, [[[1, 1], [0, 0]]], 6),
        ("CONCATENATION", UINT8, [X], 8),
    ):
        for source in (cases.given, cases.constant):
            x, y = (
                source(random_array(cases.rng, (4, 4), dtype), quant),
                cases.tensor((rows, 4), dtype, quant),
            )
            cases.op(name, [x, *(x if it is X else cases.constant(it) for it in operands)], [y])
            cases.output(y)
    cases.check(context_for("cpu"))


@pytest.mark.parametrize("dtype", PACKED_INTEGERS, ids=str)
def test_packed_integers_where_the_reference_has_none(dtype):
    x = clb.tensor(np.array([[0, 1, 0]], dtype), clb.Quant(1, 1))
    assert_matches(clb.pad(x, [(0, 0), (1, 0)]), np.array([[1, 0, 1, 0]], dtype))
    assert_matches(clb.padv2(x, [(0, 0), (0, 1)], 1), np.array([[0, 1, 0, 1]], dtype))
    assert_matches(clb.one_hot([1], 2, on_value=np.array(1, dtype), off_value=0), np.array([[0, 1]], dtype))
    with pytest.raises(clb.ShapeError, match=f"16 does not fit {dtype}"):
        clb.padv2(x, [(0, 0), (0, 1)], 16)


@pytest.mark.parametrize(
    ("target", "format", "dtypes", "results"),
    [
        ("cpu", "tflite", (INT4, INT2, INT8, UINT8), (FLOAT32, FLOAT16)),
        ("mali", "circle", (INT4,), (FLOAT32,)),
    ],
)
def test_hybrid_embeddings_agree_with_the_reference(target, format, dtypes, results):
    cases = Cases(format)
    for dtype in dtypes:
        table = random_array(cases.rng, (4, 24), dtype)
        scales = cases.rng.uniform(0.01, 2, (4, 6))
        tables = [
            cases.constant(table, clb.Quant(0.3)),
            cases.constant(table.reshape(4, 2, 12), clb.Quant(scales[:, 0], axis=0)),
        ]
        if dtype in (INT4, INT2):
            tables += [cases.blockwise(table, scales[:, :blocks].astype(FLOAT16)) for blocks in (1, 6)]
        for index in tables:
            for result in results:
                cases.add("EMBEDDING_LOOKUP", [cases.given(IDS), index], result)
    content = cases.build()
    expected = run_reference(for_litert(read_model(content)), cases.arrays)
    for ours, theirs in zip(
        clb.load(content, context=context_for(target))(*cases.arrays), expected, strict=True
    ):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_eager_blockwise_rows_may_start_within_a_byte():
    """The reference misreads such rows. The bits above an element's own must not matter either."""
    rng = np.random.default_rng(0)
    table, scales = random_array(rng, (4, 9), UINT8).view(INT4), random_array(rng, (4, 3), FLOAT32)
    expected = (widened(table) * scales.repeat(3, axis=1))[IDS].astype(FLOAT16)
    found = clb.embedding_lookup(IDS, table, dequantize=True, block_scales=scales, dtype=np.float16)
    np.testing.assert_array_equal(found.numpy(), expected, strict=True)
    with pytest.raises(clb.ShapeError, match="index 4 is out of range"):
        clb.embedding_lookup(IDS + 1, table, dequantize=True, block_scales=scales, dtype=np.float16).numpy()


@pytest.mark.parametrize(
    ("dtype", "quant", "options", "message"),
    [
        (UINT4, clb.Quant(1), {}, "a table to dequantize is uint4"),
        (INT4, None, {}, "needs one scale"),
        (INT4, clb.Quant(1, 1), {"dtype": np.float16}, "zero point of the table must be 0"),
        (INT4, clb.Quant(1), {"dtype": BFLOAT16}, "the result is bfloat16"),
        (INT4, clb.Quant(1), {"dequantize": False, "dtype": np.float16}, "only with dequantize=True"),
        (INT4, clb.Quant(1), {"block_scales": np.ones((2, 2), FLOAT16)}, "has a Quant"),
        (UINT8, None, {"block_scales": np.ones((2, 2), FLOAT16)}, "with block scales is uint8"),
        (INT4, None, {"block_scales": np.ones((2, 2), INT8)}, "block_scales is int8"),
        *[
            (INT4, None, {"block_scales": np.ones(shape, FLOAT16)}, "must have the shape")
            for shape in ((), (4,), (1, 2), (2, 3), (2, 0))
        ],
    ],
)
def test_embedding_refusals(dtype, quant, options, message):
    table = clb.tensor(np.zeros((2, 4), dtype), quant)
    with pytest.raises(clb.Error, match=f"embedding_lookup: .*{message}"):
        clb.embedding_lookup([0], table, **{"dequantize": True, **options})
