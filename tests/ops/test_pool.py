import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.reference import assert_matches

QUANTS = {
    np.float32: None,
    np.uint8: clb.Quant(0.05, 100),
    np.int8: clb.Quant(0.05, -20),
    np.int16: clb.Quant(0.001, 0),
}


def add_pool(cases, name, dtype, shape, window, stride, padding, activation="NONE"):
    options = {"filter_height": window[0], "filter_width": window[1], "padding": padding}
    options |= {"stride_h": stride[0], "stride_w": stride[1], "fused_activation_function": activation}
    cases.add(name, [cases.random(shape, dtype, QUANTS[dtype])], dtype, QUANTS[dtype], **options)


def test_pools_match_the_reference(context):
    cases = Cases()
    add_pool(cases, "MAX_POOL_2D", np.float32, (2, 40, 31, 24), (2, 2), (2, 2), "SAME")
    add_pool(cases, "MAX_POOL_2D", np.int8, (1, 9, 8, 21), (3, 3), (2, 1), "SAME", "RELU6")
    add_pool(cases, "MAX_POOL_2D", np.uint8, (1, 9, 8, 3), (5, 4), (1, 3), "VALID")
    add_pool(cases, "AVERAGE_POOL_2D", np.int8, (2, 7, 9, 19), (3, 4), (2, 3), "SAME")
    add_pool(cases, "AVERAGE_POOL_2D", np.uint8, (1, 8, 8, 32), (2, 3), (2, 1), "VALID", "RELU")
    add_pool(cases, "L2_POOL_2D", np.float32, (1, 6, 5, 5), (3, 2), (1, 1), "SAME", "RELU_N1_TO_1")
    add_pool(cases, "AVERAGE_POOL_2D", np.int8, (2, 8, 6, 70), (8, 6), (1, 1), "VALID")
    cases.check(context)


@pytest.mark.parametrize("dtype", QUANTS)
def test_windows_at_and_beyond_the_size_of_the_image(dtype):
    cases = Cases()
    for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        add_pool(cases, name, dtype, (2, 7, 6, 16), (7, 6), (7, 6), "SAME")
        add_pool(cases, name, dtype, (1, 7, 6, 16), (6, 6), (4, 4), "VALID")
        add_pool(cases, name, dtype, (1, 4, 5, 16), (9, 12), (1, 2), "SAME")
    cases.check(context_for("cpu"))


@pytest.mark.parametrize("dtype", QUANTS)
def test_images_of_one_channel(dtype):
    cases = Cases()
    for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        add_pool(cases, name, dtype, (2, 5, 67, 1), (3, 3), (2, 2), "SAME")
        add_pool(cases, name, dtype, (1, 4, 64, 1), (2, 2), (2, 2), "VALID")
        add_pool(cases, name, dtype, (1, 4, 37, 1), (3, 5), (1, 1), "SAME")
    cases.check(context_for("cpu"))


@pytest.mark.parametrize("width", [300, 301])
def test_a_sum_beyond_32_bits_still_averages(width):
    image = np.random.default_rng(0).integers(-32768, -30000, (1, 300, width, 2), np.int16)
    sums = [image[:, :, start : start + 300].sum((1, 2), np.int64) for start in range(width - 299)]
    expected = -((45000 - np.stack(sums, 1)[:, None]) // 90000)
    actual = clb.average_pool_2d(clb.tensor(image, context=context_for("cpu")), 300, stride=1)
    assert_matches(actual, expected.astype(np.int16))


def test_eager_pools_take_nchw_and_explicit_padding():
    image = np.arange(12, dtype=np.float32).reshape(1, 2, 2, 3)
    x = clb.tensor(image, layout="NCHW", context=context_for("cpu"))
    y = clb.average_pool_2d(x, 2, padding=((0, 0), (1, 0)))
    assert y.layout == "NCHW"
    assert y.numpy().tolist() == [[[[1.5, 3]], [[7.5, 9]]]]
    assert clb.max_pool_2d(x, (2, 3), activation="relu6").numpy().ravel().tolist() == [5, 6]
    assert_matches(clb.l2_pool_2d(x, (2, 3)), np.sqrt((image**2).mean((2, 3), keepdims=True)))


def test_an_empty_image_pools_to_an_empty_one():
    assert clb.max_pool_2d(np.zeros((1, 0, 4, 2), np.int8), 2, padding="same").shape == (1, 0, 2, 2)


IMAGE = np.zeros((1, 4, 4, 2), np.float32)


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: clb.max_pool_2d(IMAGE[0], 2), clb.ShapeError, "max_pool_2d: .* rank 4"),
        (lambda: clb.max_pool_2d(IMAGE, 0), clb.ShapeError, "at least 1"),
        (lambda: clb.max_pool_2d(IMAGE, 5), clb.ShapeError, "does not fit"),
        (lambda: clb.max_pool_2d(IMAGE, 2**31, padding="same"), clb.ShapeError, "reaches beyond"),
        (lambda: clb.max_pool_2d(IMAGE, 2, padding=((2, 0), (0, 0))), clb.ShapeError, "with no input"),
        (lambda: clb.max_pool_2d(IMAGE, 2, activation="tanh"), clb.UnsupportedError, "'tanh'"),
        (lambda: clb.average_pool_2d(IMAGE.astype(np.int32), 2), clb.UnsupportedError, "is int32"),
        (lambda: clb.l2_pool_2d(IMAGE.astype(np.int8), 2), clb.UnsupportedError, "is int8"),
    ],
)
def test_refusals(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()
