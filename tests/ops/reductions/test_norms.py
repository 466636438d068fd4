import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.reference import assert_matches, random_array, run_xnnpack


def normalized(x, axes, epsilon, center):
    x = x.astype(np.float64)
    x = x - center * x.mean(axes, keepdims=True)
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + epsilon)


@pytest.mark.parametrize("target", ["cpu", "generic"])
def test_l2_normalization(target):
    cases = Cases()
    rows = random_array(cases.rng, (4, 19), np.float32) * np.float32([[1], [0], [1e-8], [1e3]])
    cases.add("L2_NORMALIZATION", [cases.given(rows)], np.float32)
    for dtype, zero_point, result in ((np.uint8, 120, 128), (np.int8, -5, 0)):
        small = (cases.rng.integers(-1, 2, (60, 5)) + zero_point).astype(dtype)
        large = np.full((1, 33025), np.iinfo(dtype).max, dtype)
        for array in (random_array(cases.rng, (2, 90, 5), dtype), small, large):
            x = cases.given(array, clb.Quant(0.1, zero_point))
            cases.add("L2_NORMALIZATION", [x], dtype, clb.Quant(1 / 128, result))
        cases.add("L2_NORMALIZATION", [cases.random((60, 5), dtype)], dtype, clb.Quant(1 / 128, result))
    cases.check(context_for(target))


def test_local_response_normalization():
    cases = Cases()
    for radius in (0, 2, 20):
        x = cases.random((2, 3, 4, 11), np.float32)
        cases.add(
            "LOCAL_RESPONSE_NORMALIZATION", [x], np.float32, radius=radius, bias=2.0, alpha=0.4, beta=0.75
        )
    # The reference's window is one channel short, so the oracle is LiteRT's default kernel.
    cases.check(context_for("cpu"), run_xnnpack(cases.build(), cases.arrays))


def test_circle_norms():
    cases = Cases("circle")
    image, series = (random_array(cases.rng, shape, np.float32) for shape in ((2, 5, 7, 6), (2, 6, 9)))
    image += 50
    gamma, beta = random_array(cases.rng, (2, 6), np.float32)
    x, affine = cases.given(image), [cases.constant(gamma), cases.constant(beta)]
    cases.add("INSTANCE_NORM", [x, *affine], np.float32, epsilon=0.01, fused_activation_function="RELU")
    cases.add("INSTANCE_NORM", [cases.given(series), *affine], np.float32, epsilon=0.01)
    cases.add("RMS_NORM", [x, *affine], np.float32, epsilon=0.5)
    cases.add("RMS_NORM", [x, cases.constant([3.0])], np.float32, epsilon=0.5)
    expected = [
        np.maximum(normalized(image, (1, 2), 0.01, True) * gamma + beta, 0),
        normalized(series, 2, 0.01, True) * gamma[:, None] + beta[:, None],
        normalized(image, 3, 0.5, False) * gamma + beta,
        normalized(image, 3, 0.5, False) * 3,
    ]
    cases.check(context_for("cpu"), [it.astype(np.float32) for it in expected])


def test_eager_norms_of_nchw_images():
    image = random_array(np.random.default_rng(0), (2, 3, 4, 5), np.float32)
    x, gamma = clb.tensor(image, layout="NCHW", context=context_for("cpu")), np.float32([1, 2, 3])
    squares = (image**2).sum(1, keepdims=True)
    for actual, expected in [
        (clb.instance_norm(x, gamma), normalized(image, (2, 3), 1e-5, True) * gamma[:, None, None]),
        (clb.rms_norm(x, 2.0, 1.0), normalized(image, 3, 1e-6, False) * 2 + 1),
        (clb.l2_normalization(x), image / np.linalg.norm(image, axis=3, keepdims=True)),
        (clb.local_response_normalization(x), image / np.sqrt(1 + squares)),
    ]:
        assert actual.layout == "NCHW"
        assert_matches(actual, expected.astype(np.float32))


def test_eager_norms_follow_changing_lengths():
    rng, context = np.random.default_rng(0), context_for("cpu")
    for rows, length in ((3, 40), (3, 50), (0, 7)):
        x, gamma = random_array(rng, (rows, length), np.float32), random_array(rng, (1, length), np.float32)
        out = clb.tensor(np.zeros_like(x), context=context)
        clb.rms_norm(x, gamma, gamma, out=out)
        assert_matches(out, (normalized(x, 1, 1e-6, False) * gamma + gamma).astype(np.float32))
