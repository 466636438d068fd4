"""A frame becomes a model's input in one launch, which gives what the eager steps give."""

import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.builds import no_compilations
from tests.support.frames import noise_frame

MEANS, BOXES = np.float32([120, 110, 100]), np.float32([[0.5, 1, 20, 9.25], [30, -3, 70, 30]])


def reals(image):
    return clb.div(clb.cast(image, np.float32), 255)


def int8_letterbox(frame):
    image = clb.letterbox(clb.to_rgb(frame, "nv12"), 20)
    return clb.quantize(reals(image), out_quant=clb.Quant(1 / 255, -128))


def nchw_before_normalizing(frame):
    image = clb.resize_bilinear(clb.to_rgb(frame, "nv12", colors="bt709"), (11, 19), align_corners=True)
    return clb.sub(reals(clb.transpose(image, (0, 3, 1, 2))), MEANS[:, None, None])


def nchw_crops(frame):
    return clb.to_layout(reals(clb.crop_and_resize(clb.to_rgb(frame, "nv12"), BOXES, (5, 9))), "NCHW")


def nearest(frame):
    return clb.resize_nearest_neighbor(clb.to_rgb(frame, "nv12", visible=(17, 41)), (30, 13))


def compared(function, frame):
    """Gives the kernels of the compiled function."""
    compiled = clb.compile(function)
    np.testing.assert_array_equal(compiled(frame).numpy(), function(frame).numpy(), strict=True)
    return [step.kernel.partition(".")[0] for step in compiled.plan(frame)]


@pytest.mark.parametrize("function", [int8_letterbox, nchw_before_normalizing, nchw_crops, nearest])
def test_one_launch_does_it_all(function):
    assert compared(function, noise_frame("nv12", 18, 46)) == ["frame"]


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_every_byte_is_normalized_and_quantized_as_in_the_eager_steps(target):
    def quantized(quant, dtype):
        return lambda x: clb.quantize((clb.to_rgb(x, "bgr") - MEANS) / 255, out_quant=quant, dtype=dtype)

    frame = clb.tensor(
        np.arange(256, dtype=np.uint8).repeat(3).reshape(16, 16, 3), context=context_for(target)
    )
    assert compared(quantized(clb.Quant(2 / 255, 90), np.int8), frame) == ["frame"]  # With ties, saturating.
    assert compared(quantized(clb.Quant(1 / 255), np.int16), frame) == ["frame"]  # Only shifted.


def test_what_varies_from_pixel_to_pixel_is_another_launch():
    def masked(frame):
        return clb.mul(reals(clb.letterbox(frame, 9)), np.tri(9, dtype=np.float32)[..., None])

    assert compared(masked, noise_frame("bgr", 18, 46)) == ["frame", "elementwise"]


def test_a_second_resize_takes_the_rounded_pixels_of_the_first():
    def twice(frame):
        return clb.resize_bilinear(nearest(frame), (7, 9))

    assert compared(twice, noise_frame("nv12", 18, 46)) == ["frame", "resize"]


def test_frames_of_any_size_share_a_compilation():
    def both_ways(frame):
        return int8_letterbox(frame), clb.unletterbox(BOXES, 20, (frame.shape[0] // 3 * 2, frame.shape[1]))

    compiled = clb.compile(both_ways)
    frames = [noise_frame("nv12", *it) for it in ((18, 46), (30, 28), (64, 10), (2, 2), (22, 90))]
    results = [compiled(frame) for frame in frames[:2]]
    with no_compilations():
        results += [compiled(frame) for frame in frames[2:]]
    for frame, result in zip(frames, results, strict=True):
        for ours, eager in zip(result, both_ways(frame), strict=True):
            np.testing.assert_array_equal(ours.numpy(), eager.numpy(), strict=True)
