"""Frames and boxes, beside OpenCV."""

import cv2
import numpy as np
import pytest

import clbackend as clb
from tests.support.frames import CONVERSIONS, letterboxed, noise_frame, rgb_of


def assert_within_one(ours, theirs):
    assert ours.shape == theirs.shape
    assert np.abs(ours.astype(int) - theirs).max() <= 1


@pytest.mark.parametrize("format", CONVERSIONS)
def test_a_conversion_equals_opencv_s(format):
    for size in ((2, 2), (6, 8), (38, 526)):
        frame = noise_frame(format, *size)
        np.testing.assert_array_equal(clb.to_rgb(frame, format), rgb_of(frame, format)[None], strict=True)


@pytest.mark.parametrize("colors", ["bt601", "bt709", "bt601-full", "bt709-full"])
def test_colors_are_within_one_of_their_standard(colors):
    red, blue = (0.299, 0.114) if "601" in colors else (0.2126, 0.0722)
    black, luma_span, chroma_span = (0, 255, 255) if "full" in colors else (16, 219, 224)
    frame = noise_frame("yuyv", 64, 256)
    y = (frame[..., 0].clip(black) - float(black)) / luma_span
    u, v = ((frame[:, first::2, 1].repeat(2, axis=1) - 128.0) / chroma_span for first in (0, 1))
    r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
    exact = np.stack([r, (y - red * r - blue * b) / (1 - red - blue), b], axis=-1).clip(0, 1) * 255
    assert_within_one(clb.to_rgb(frame, "yuyv", colors=colors).numpy()[0], exact)


@pytest.mark.parametrize("format", CONVERSIONS)
def test_padding_is_left_out(format):
    frame = noise_frame(format, 16, 64)
    rows = frame.reshape(len(frame), -1)
    if format == "bgr":  # Its rows need not be whole pixels.
        rows = np.pad(rows, [(0, 0), (0, 4)])
    ours = clb.to_rgb(rows, format, visible=(13, 51)).numpy()
    np.testing.assert_array_equal(ours[0], rgb_of(frame, format)[:13, :51])


@pytest.mark.parametrize(
    ("image_size", "size"),
    [
        ((54, 96), (32, 32)),  # Every pixel lies on one of the source's.
        ((36, 64), (32, 32)),
        ((97, 45), (40, 35)),
        ((9, 13), (33, 301)),
        ((31, 700), (24, 300)),
        ((1, 500), (20, 20)),
        ((500, 1), (20, 20)),
    ],
)
def test_a_letterbox_is_within_one_of_opencv_s(image_size, size):
    image = noise_frame("bgr", *image_size)
    assert_within_one(clb.letterbox(image, size, fill=7).numpy()[0], letterboxed(image, size, 7))


@pytest.mark.parametrize("image_size", [(120, 320), (320, 120)])
def test_unletterbox_finds_a_box_again(image_size):
    image = np.zeros((*image_size, 3), np.uint8)
    image[40:100, 20:80] = 255
    rows, columns = np.nonzero(clb.letterbox(image, (80, 160), fill=0).numpy()[0, ..., 0])
    boxes = [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], [-5, -5, 500, 500]]
    found = clb.unletterbox(np.float32(boxes), (80, 160), image_size).numpy()
    assert found.tolist() == [[20, 40, 80, 100], [0, 0, *image_size[::-1]]]


def test_crops_are_within_one_of_opencv_s():
    image = noise_frame("bgr", 90, 1900)
    boxes = [[0, 0, 1900, 90], [1803, 7, 1850, 81], [10, 20, 13, 22], [1899, 89, 1900, 90]]
    theirs = [cv2.resize(image[top:bottom, left:right], (21, 18)) for left, top, right, bottom in boxes]
    on_device = clb.tensor(np.float32(boxes))
    assert_within_one(clb.crop_and_resize(image, on_device, (18, 21)).numpy(), np.stack(theirs))
    assert clb.crop_and_resize(image, np.zeros((0, 4), np.float32), 8).shape == (0, 8, 8, 3)


def test_a_crop_may_start_between_pixels_and_repeats_the_image_s_edge():
    ramp = np.broadcast_to(np.arange(0, 200, 10, np.uint8)[:, None], (4, 20, 3))
    crops = clb.crop_and_resize(ramp, np.float32([[2.5, 0, 10.5, 4], [16, -9, 24, 9]]), (1, 8)).numpy()
    assert crops[:, 0, :, 0].tolist() == [[*range(25, 100, 10)], [160, 170, 180, *[190] * 5]]


def test_a_box_without_a_size_gives_one_pixel():
    image = noise_frame("bgr", 6, 9)
    boxes = np.float32([[3, 2, 3, 2], [5, 4, 1, 1], [np.nan] * 4, [np.inf] * 4, [-1e30] * 4])
    crops = clb.crop_and_resize(image, boxes, 8).numpy()
    assert (crops == image[[2, 4, 0, 5, 0], [3, 5, 0, 8, 0]][:, None, None]).all()


def test_suppression_by_class_equals_opencv_s():
    rng = np.random.default_rng(0)
    starts, sides = rng.uniform(0, 60, (2, 1003, 2)).astype(np.float32)
    scores, classes = (rng.integers(0, 65, 1003) / 64).astype(np.float32) ** 16, rng.integers(0, 3, 1003)
    theirs = cv2.dnn.NMSBoxesBatched(np.hstack([starts, sides]), scores, classes, 0.3, 0.25).tolist()
    assert 20 < len(theirs) < (scores > 0.3).sum()
    for most in (20, 200):
        indices, kept, count = clb.non_max_suppression(
            np.hstack([starts, starts + sides]),
            scores,
            classes=classes,
            max_output_size=most,
            iou_threshold=0.25,
            score_threshold=0.3,
        )
        assert indices.numpy().tolist() == (theirs + [0] * most)[:most]
        assert kept.numpy()[: int(count)].tolist() == scores[theirs[:most]].tolist()


def test_suppression_by_class_chooses_an_empty_box_once():
    boxes, scores = [[1.0, 1, 1, 5], [0, 0, 2, 2]], [0.9, 0.8]
    indices, _, count = clb.non_max_suppression(boxes, scores, classes=[0, 0], max_output_size=2)
    assert (indices.numpy().tolist(), int(count)) == ([0, 1], 2)


def blank(*shape):
    return np.zeros(shape, np.uint8)


IMAGE, BOXES = blank(4, 4, 3), np.zeros((2, 4), np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: clb.to_rgb(blank(6, 4), "mjpg"), "format is 'mjpg'; supported: nv12"),
        (lambda: clb.to_rgb(blank(6, 4), "nv12", colors="srgb"), "colors is 'srgb'; supported: bt601"),
        (lambda: clb.to_rgb(BOXES, "nv12"), "the frame is float32"),
        (lambda: clb.to_rgb(blank(24), "nv12"), r"shape \[height \* 3 / 2, width\], not \(24,\)"),
        (lambda: clb.to_rgb(IMAGE, "yuyv"), r"shape \[height, width, 2\]"),
        (lambda: clb.to_rgb(blank(7, 4), "i420"), "even height, not 7 rows"),
        (lambda: clb.to_rgb(blank(6, 5), "nv12"), "even width"),
        (lambda: clb.to_rgb(blank(6, 5, 2), "yuyv"), "even width"),
        (lambda: clb.to_rgb(blank(6, 16), "bgr"), "give visible="),
        (lambda: clb.to_rgb(blank(6, 4), "nv12", visible=(5, 4)), r"exceeds the frame's \(4, 4\)"),
        (lambda: clb.to_rgb(blank(0, 4), "nv12"), "each from 1"),
        (lambda: clb.letterbox(blank(6, 3), 8), r"must be \[1, height, width, 3\]"),
        (lambda: clb.letterbox(blank(2, 4, 4, 3), 8), r"must be \[1, height, width, 3\]"),
        (lambda: clb.letterbox(IMAGE, 0), "letterbox: size"),
        (lambda: clb.letterbox(IMAGE, 8, fill=256), "fill must be from 0 to 255"),
        (lambda: clb.unletterbox(BOXES, 8, (0, 4)), "image_size"),
        (lambda: clb.crop_and_resize(IMAGE, BOXES[0], 8), r"boxes must be \[n, 4\]"),
        (lambda: clb.crop_and_resize(IMAGE, blank(2, 4), 8), "the boxes is uint8"),
        (lambda: clb.non_max_suppression(BOXES, [1.0, 1.0], classes=[0], max_output_size=1), "must match"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((clb.ShapeError, clb.UnsupportedError), match=message):
        call()
