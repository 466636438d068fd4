import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clbackend as clb
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.elements import assert_same_bits, element_types, poisoned_like, random_elements


def interleaved(x, block):
    """BatchToSpaceND without crops, one position of the block at a time."""
    batch, spatial = len(x) // math.prod(block), x.shape[1 : 1 + len(block)]
    y = np.zeros((batch, *np.multiply(spatial, block), *x.shape[1 + len(block) :]), x.dtype)
    for index, phases in enumerate(itertools.product(*map(range, block))):
        positions = (slice(phase, None, step) for phase, step in zip(phases, block, strict=True))
        y[(slice(None), *positions)] = x[index * batch : (index + 1) * batch]
    return y


def inside(shape, edges):
    spans = (slice(before, length - after) for length, (before, after) in zip(shape[1:], edges, strict=False))
    return (slice(None), *spans)


@st.composite
def moves(draw):
    """The batched shape, the block, and crops that may leave nothing."""
    block = draw(st.lists(st.integers(1, 3), min_size=1, max_size=4))
    spatial = [draw(st.integers(1, 4)) for _ in block]
    edges = []
    for length in np.multiply(spatial, block).tolist():
        before = draw(st.integers(0, length // 2))
        edges.append((before, draw(st.integers(0, length - before))))
    rest = draw(st.lists(st.integers(1, 3), max_size=3))
    return (draw(st.integers(1, 2)) * math.prod(block), *spatial, *rest), block, edges


@pytest.mark.parametrize("target", ["cpu", "gpu"])
@settings(max_examples=12)
@given(move=moves(), dtype=element_types)
def test_both_directions_against_numpy(target, move, dtype):
    context, (shape, block, edges) = context_for(target), move
    x = random_elements(shape, dtype)
    whole = interleaved(x, block)
    kept = inside(whole.shape, edges)
    cropped = clb.batch_to_space_nd(x, block, edges, out=poisoned_like(whole[kept], context))
    assert_same_bits(cropped, whole[kept])
    padded = np.zeros_like(whole)
    padded[kept] = whole[kept]
    batched = clb.space_to_batch_nd(cropped, block, edges, out=poisoned_like(x, context))
    assert interleaved(batched.numpy(), block).tobytes() == padded.tobytes()


@pytest.mark.parametrize(
    ("function", "shape", "block", "edges", "result_shape", "result"),
    [
        (clb.batch_to_space_nd, (8, 1, 1, 1), (2, 2), None, (2, 2, 2, 1), [1, 3, 5, 7, 2, 4, 6, 8]),
        (clb.batch_to_space_nd, (6, 1, 2, 1), (2, 3), [[1, 0], [1, 2]], (1, 1, 3, 1), [9, 11, 8]),
        (clb.batch_to_space_nd, (4, 2, 1), (2,), [[1, 0]], (2, 3, 1), [5, 2, 6, 7, 4, 8]),
        (clb.batch_to_space_nd, (4, 2, 1), (2,), [[1, 3]], (2, 0, 1), []),
        (clb.space_to_batch_nd, (1, 1, 3, 1), (1, 2), [[0, 0], [1, 0]], (2, 1, 2, 1), [-7, 2, 1, 3]),
    ],
)
def test_worked_examples(context, function, shape, block, edges, result_shape, result):
    x = np.arange(1, math.prod(shape) + 1, dtype=np.int8).reshape(shape)
    y = function(clb.tensor(x, clb.Quant(0.5, -7), context=context), block, edges)
    assert y.quant == clb.Quant(0.5, -7)
    assert_same_bits(y, np.array(result, np.int8).reshape(result_shape))


def test_against_the_reference(context):
    cases = Cases()

    def add(name, shape, block, edges, dtype, quant=None):
        cases.add(
            name, [cases.random(shape, dtype, quant), *map(cases.constant, (block, edges))], dtype, quant
        )

    # Arm NN gave 64 by 64 here, where 65 by 65 is right.
    add("BATCH_TO_SPACE_ND", (4, 33, 33, 728), [2, 2], [[0, 1], [0, 1]], np.uint8, clb.Quant(0.5, 3))
    add("BATCH_TO_SPACE_ND", (12, 3, 4, 3), [3, 2], [[2, 1], [3, 0]], np.float32)
    add("SPACE_TO_BATCH_ND", (2, 5, 4, 3), [2, 3], [[0, 1], [4, 1]], np.uint8, clb.Quant(0.5, 200))
    add("SPACE_TO_BATCH_ND", (2, 5, 3), [4], [[1, 2]], np.int8, clb.Quant(0.5, -9))
    cases.check(context)


def test_nchw_keeps_the_order_of_the_block():
    x, block, edges = random_elements((12, 3, 4, 5), np.int8), (2, 3), [(1, 0), (2, 1)]
    expected = interleaved(x, block)[:, 1:, 2:-1]
    planar = clb.tensor(x.transpose(0, 3, 1, 2), layout="NCHW", context=context_for("cpu"))
    spatial = clb.batch_to_space_nd(planar, block, edges)
    assert spatial.layout == "NCHW"
    assert_same_bits(spatial, expected.transpose(0, 3, 1, 2))
    batched = clb.space_to_batch_nd(spatial, block, edges).numpy().transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(interleaved(batched, block), np.pad(expected, [(0, 0), *edges, (0, 0)]))


@pytest.mark.parametrize(
    ("function", "block", "edges", "message"),
    [
        (clb.batch_to_space_nd, (3, 1), None, "batch 4 must be divisible"),
        (clb.batch_to_space_nd, (0, 2), None, "at least 1"),
        (clb.batch_to_space_nd, (-2, -2), None, "at least 1"),
        (clb.batch_to_space_nd, (), None, "at least 1"),
        (clb.batch_to_space_nd, (2.0, 2), None, "integers"),
        (clb.batch_to_space_nd, (1, 1, 1, 1), None, "too few spatial axes"),
        (clb.batch_to_space_nd, (2, 2), [[4, 3], [0, 0]], "exceed the length 6"),
        (clb.batch_to_space_nd, (2, 2), [[-1, 0], [0, 0]], "not negative"),
        (clb.batch_to_space_nd, (2, 2), [[0, 0]], "one pair for each"),
        (clb.batch_to_space_nd, (2, 2), [0, 0, 0, 0], "pairs"),
        (clb.space_to_batch_nd, (2, 2), None, "divisible by its block 2"),
        (clb.space_to_batch_nd, (1, 1), [[2**20, 0], [2**20, 0]], "32-bit"),
    ],
)
def test_refusals(function, block, edges, message):
    with pytest.raises(clb.ShapeError, match=f"{function.__name__}: .*{message}"):
        function(np.zeros((4, 3, 3, 1), np.int8), block, edges)
