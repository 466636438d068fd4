"""float16, float64, complex64 and the wide unsigned integers."""

import numpy as np
import pytest

import clbackend as clb
from clbackend.ops.elementwise.promoted import RELATIONS
from clbackend.tolerance import mismatch
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.conversions import EVERY_HALF, check_exactly, hard_numbers, outcomes
from tests.support.reference import run_reference
from tests.support.weighted import window

pytestmark = pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered in cast")

ENCODED = (np.float16, np.float64, np.complex64)


def casts(pairs, as_constants=False):
    cases = Cases()
    for source, target in pairs:
        cases.add("CAST", [(cases.constant if as_constants else cases.given)(hard_numbers(source))], target)
    return cases


@pytest.mark.parametrize("target", ["generic", "constants"])
def test_casts(target):
    pairs = [(np.float64, it) for it in (np.bool_, np.int8, np.uint32, np.int64, np.float32, np.float16)]
    pairs += [(np.float16, np.int8), (np.float16, np.complex64), (np.complex64, np.bool_)]
    pairs += [it[::-1] for it in pairs]
    check_exactly(casts(pairs, as_constants=target == "constants"), "generic")


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_casts_of_vectors(target):
    check_exactly(casts(pair for it in ENCODED for pair in ((it, np.float32), (np.float32, it))), target)


@pytest.mark.parametrize("as_constants", [False, True])
def test_casts_of_uint64_which_the_reference_lacks(as_constants):
    pairs = [(np.uint64, it) for it in (np.bool_, np.int16, np.float32, np.float64)] + [(np.int8, np.uint64)]
    expected = [hard_numbers(source).astype(target) for source, target in pairs]
    for source in (np.float32, np.float64):
        pairs.append((source, np.uint64))
        whole = [int(max(it, 0)) if it < 2**64 else 2**64 - 1 for it in hard_numbers(source).tolist()]
        expected.append(np.array(whole, np.uint64))
    check_exactly(casts(pairs, as_constants), "generic", expected)


def test_float16_arithmetic():
    cases = Cases()
    a, b = cases.given(EVERY_HALF), cases.given(cases.rng.permutation(EVERY_HALF))
    for name in ("ADD", "MUL", "MAXIMUM", "MINIMUM"):
        cases.add(name, [a, b], np.float16)
    cases.add("ADD", [a, cases.constant(np.float16(0.3))], np.float16, fused_activation_function="RELU6")
    for name in RELATIONS:
        cases.add(name.upper(), [a, b], bool)
    for name in ("NEG", "FLOOR"):
        cases.add(name, [a], np.float16)
    cases.add("DEQUANTIZE", [a], np.float32)
    check_exactly(cases)


def test_float16_subtraction_which_the_reference_lacks():
    a, b = np.float16([1, 2048, -6e4]), np.float16([0.25, -1, 6e4])
    assert clb.sub(clb.tensor(a, context=context_for("cpu")), b).numpy().tolist() == [0.75, 2048, -65504]


def test_float16_curves():
    cases = Cases()
    x = cases.given(np.linspace(-4, 4, 999, dtype=np.float16).reshape(-1, 9))
    for name in ("LOGISTIC", "TANH", "GELU"):
        cases.add(name, [x], np.float16)
    cases.add("SOFTMAX", [x], np.float16, beta=0.7)
    for position, (ours, theirs, description) in enumerate(outcomes(cases)):
        tolerance = cases.tolerances[position].through(theirs.dtype)
        assert mismatch(ours, theirs, tolerance) is None, description
        assert mismatch(ours * np.float16(1.005), theirs, tolerance), description


def test_fused_steps_round_to_float16(context):
    cases, shape = Cases(), (1, 3, 5, 19)
    # Whole numbers, so that the sums are exact in any order.
    image, weights = (cases.rng.integers(-60, 60, it).astype(np.float32) for it in (shape, (19, 1, 1, 19)))
    sums, halves, products = (cases.tensor(shape, it) for it in (np.float32, np.float16, np.float16))
    operands = [cases.given(image), cases.constant(weights), cases.constant(weights[0].ravel())]
    cases.op("CONV_2D", operands, [sums], **window(dilation=(1, 1)))
    cases.op("CAST", [sums], [halves])
    cases.op("MUL", [halves, cases.random((19,), np.float16)], [products])
    cases.add("ADD", [products, cases.random(shape, np.float16)], np.float16)
    model = clb.load(content := cases.build(), context=context)
    np.testing.assert_array_equal(model(*cases.arrays)[0], run_reference(content, cases.arrays)[0])


def test_products():
    cases = Cases()
    for dtype in (np.uint32, np.complex64):
        cases.add("MUL", [cases.random((3, 19), dtype), cases.random((19,), dtype)], dtype)
    for activation in ("RELU", "RELU6"):
        factors = [cases.given(np.uint32([0, 2, 7, 2**30 + 5])), cases.constant(np.uint32(3))]
        cases.add("MUL", factors, np.uint32, fused_activation_function=activation)
    check_exactly(cases)


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_selection_and_resizing(target):
    cases = Cases()
    for dtype in (*ENCODED, np.uint64):
        cases.add(
            "SELECT_V2",
            [cases.random((37,), bool), cases.random((37,), dtype), cases.random((), dtype)],
            dtype,
        )
    for dtype in (np.bool_, np.uint32, np.float16):
        cases.add(
            "RESIZE_NEAREST_NEIGHBOR", [cases.random((1, 2, 3, 5), dtype), cases.constant([3, 7])], dtype
        )
    check_exactly(cases, target)


def test_movement():
    cases = Cases()
    for dtype in (np.float64, np.uint64, np.complex64):
        x = cases.random((3, 5), dtype)
        cases.add("TRANSPOSE", [x, cases.constant([1, 0])], dtype)
        cases.add("MIRROR_PAD", [x, cases.constant([[1, 0], [0, 0]])], dtype)
        cases.add("FILL", [cases.constant([7]), cases.random((), dtype)], dtype)
    x = cases.random((3, 5), np.complex128)
    cases.add("BROADCAST_TO", [x, cases.constant([2, 3, 5])], np.complex128)
    cases.add("EMBEDDING_LOOKUP", [cases.given(np.int32([2, 0])), x], np.complex128)
    check_exactly(cases)


def test_movement_that_the_reference_lacks():
    context, x = context_for("cpu"), np.arange(6).reshape(1, 2, 3, 1) * np.complex64(1 + 2j)
    x = x.astype(np.complex64)
    tensor, paddings = clb.tensor(x, context=context), [(0, 0), (1, 0), (0, 2), (0, 0)]
    np.testing.assert_array_equal(clb.pad(tensor, paddings).numpy(), np.pad(x, paddings))
    np.testing.assert_array_equal(clb.gather(tensor, np.int32([2, 0]), axis=2).numpy(), x[:, :, [2, 0]])
    np.testing.assert_array_equal(clb.resize_nearest_neighbor(tensor, (4, 3)).numpy(), x.repeat(2, axis=1))
