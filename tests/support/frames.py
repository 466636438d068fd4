"""Camera frames of noise, and what OpenCV makes of them."""

import cv2
import numpy as np

CONVERSIONS = {
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "i420": cv2.COLOR_YUV2RGB_I420,
    "yuyv": cv2.COLOR_YUV2RGB_YUYV,
    "bgr": cv2.COLOR_BGR2RGB,
}


def noise_frame(format, height, width):
    shape = {"yuyv": (height, width, 2), "bgr": (height, width, 3)}.get(format, (height * 3 // 2, width))
    return np.random.default_rng([height, width]).integers(0, 256, shape, np.uint8)


def rgb_of(frame, format):
    return cv2.cvtColor(frame, CONVERSIONS[format])


def letterboxed(image, size, fill=114, resize=lambda image, size: cv2.resize(image, size[::-1])):
    """As Ultralytics does it."""
    ratio = min(size[0] / image.shape[0], size[1] / image.shape[1])
    inner = [max(round(side * ratio), 1) for side in image.shape[:2]]
    halves = [(room - side) / 2 for room, side in zip(size, inner, strict=True)]
    borders = [round(half + nudge) for half in halves for nudge in (-0.1, 0.1)]
    return cv2.copyMakeBorder(resize(image, inner), *borders, cv2.BORDER_CONSTANT, value=(fill,) * 3)
