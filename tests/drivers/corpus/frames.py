"""Camera frames and boxes. No model file has these operators, so OpenCV and LiteRT's resize judge them."""

import numpy as np

from clbackend import Quant
from clbackend.compiler.tracing import traced
from clbackend.ir.values import FLOAT32, INT8, Value
from clbackend.ops.elementwise.quantize import Quantize
from clbackend.ops.nn.frames import CropAndResize, Encoding, Letterbox, ToRgb
from clbackend.ops.nn.suppression import NonMaxSuppression
from tests.drivers.corpus.registry import CORPUS, UNSIGNED, Case, values_like
from tests.support.frames import letterboxed, noise_frame, rgb_of
from tests.support.reference import run_reference
from tests.support.sequences import SequenceCases

MEANS = np.float32([120, 110, 100])


def _resized(image, size):
    cases = SequenceCases()
    inputs = [cases.given(image[None], UNSIGNED), cases.constant(list(size))]
    cases.add("RESIZE_BILINEAR", inputs, np.uint8, UNSIGNED, half_pixel_centers=True)
    return run_reference(cases.build(), cases.arrays)[0][0]


def _case(arrays, expected, expansion):
    return Case(b"", arrays, expected, lambda: traced(expansion, "frame", values_like(arrays)))


def _letterbox(format, frame_size, size, finish, expect):
    def expansion(builder):
        image = builder.apply(ToRgb(encoding=Encoding(format)), builder.input(0))
        return [finish(builder, builder.apply(Letterbox(size, 114), image))]

    def build(_):
        frame = noise_frame(format, *frame_size)
        return _case(
            [frame], [expect(letterboxed(rgb_of(frame, format), size, resize=_resized)[None])], expansion
        )

    CORPUS[f"{format} letterbox"] = build


def _quantized(builder, x):
    reals = builder.compute("div", builder.cast(x, FLOAT32), 255)
    return builder.apply(Quantize(Quant(1 / 255, -128), INT8), reals)


def _divided(builder, x):
    return builder.compute("div", builder.cast(x, FLOAT32), Value.constant(MEANS))


def _planar(builder, x):
    centred = builder.compute("sub", builder.cast(x, FLOAT32), Value.constant(MEANS))
    return builder.transpose(centred, (0, 3, 1, 2))


_letterbox("nv12", (10, 46), (7, 20), _quantized, lambda x: (x ^ 128).view(np.int8))
_letterbox("i420", (14, 12), (21, 28), _planar, lambda x: (x - MEANS).transpose(0, 3, 1, 2))
_letterbox("yuyv", (6, 54), (3, 18), _divided, lambda x: x / MEANS)


def _crops(_):
    """Halving whole pixels gives the mean of four."""
    frame, boxes = noise_frame("bgr", 7, 37), np.float32([[0, 0, 34, 4], [3, 3, 37, 7]])
    parts = np.stack([frame[:4, :34, ::-1], frame[3:, 3:, ::-1]]).reshape(2, 2, 2, 17, 2, 3)
    operator = CropAndResize((2, 17), encoding=Encoding("bgr"))
    means = np.uint8(parts.mean(axis=(2, 4)) + 0.5)
    return _case([frame, boxes], [means], lambda builder: builder.apply_many(operator, *builder.inputs))


def _suppression(_):
    """The boxes are all the same, so the best of each class is left."""
    scores, classes = np.zeros(35, np.float32), np.arange(35) % 2
    scores[[17, 18, 20, 33]] = 0.5, 0.75, 0.75, 1
    arrays = [np.tile(np.float32([0, 0, 2, 2]), (35, 1)), scores, *np.float32([0.5, 0.25, 0]), classes]
    expected = [np.int32([33, 18, 0]), np.float32([1, 0.75, 0]), np.array(2, np.int32)]
    operator = NonMaxSuppression(3, prefers_first=True)
    return _case(arrays, expected, lambda builder: builder.apply_many(operator, *builder.inputs))


CORPUS |= {"crops": _crops, "suppression by class": _suppression}
