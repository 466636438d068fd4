"""Run MediaPipe's hair segmentation, whose file has two operators that no schema defines.

python examples/custom_operator.py hair_segmentation.tflite portrait.jpg hair.png
"""

import struct
import sys
from typing import Any

import numpy as np
from PIL import Image

import clbackend as clb


def window_of(options: bytes) -> tuple[int, int]:
    """MediaPipe stores a C struct, TfLitePoolParams."""
    _, stride_w, stride_h, wide, tall, activation = struct.unpack_from("<6i", options)
    if (stride_h, stride_w) != (tall, wide) or activation:
        raise ValueError("the stride must equal the window, and there must be no activation")
    return tall, wide


def pool_rule(x: Any, *, custom_options: bytes) -> dict[str, Any]:
    batch, height, width, channels = x.shape
    tall, wide = window_of(custom_options)
    if height % tall or width % wide:
        raise ValueError(f"windows of {tall}x{wide} must divide the picture")
    y = (batch, height // tall, width // wide, channels), np.float32
    return {"y": y, "places": y, "width": width, "channels": channels, "tall": tall, "wide": wide}


max_pool_with_argmax = clb.custom_operator(
    "MaxPoolingWithArgmax2D",
    pool_rule,
    """
    const int pixel = item / channels, windows_in_row = width / ${wide};
    const int top = pixel / windows_in_row * ${tall}, left = pixel % windows_in_row * ${wide};
    float best = -FLT_MAX, tap;
    int place = 0;
    % for at in range(tall * wide):
    tap = x[((top + ${at // wide}) * width + left + ${at % wide}) * channels + item % channels];
    if (tap > best) best = tap, place = ${at};
    % endfor
    y[item] = best;
    places[item] = place + 0.1f;  // As MediaPipe stores it.
    """,
)


def unpool_rule(x: Any, places: Any, *, custom_options: bytes) -> dict[str, Any]:
    batch, height, width, channels = x.shape
    tall, wide = window_of(custom_options)
    if places.shape != x.shape:
        raise ValueError("each element must have one place")
    y = (batch, height * tall, width * wide, channels), np.float32
    return {"y": y, "width": width * wide, "channels": channels, "tall": tall, "wide": wide}


max_unpool = clb.custom_operator(
    "MaxUnpooling2D",
    unpool_rule,
    """
    const int row = item / channels / width, column = item / channels % width;
    const int pixel = row / ${tall} * (width / ${wide}) + column / ${wide};
    const int source = pixel * channels + item % channels;
    const int place = row % ${tall} * ${wide} + column % ${wide};
    y[item] = (int)places[source] == place ? x[source] : 0;
    """,
)


def hair_mask(model_path: str, picture: Image.Image) -> Image.Image:
    model = clb.load(model_path)
    _, height, width, _ = model.inputs[0].shape
    x = np.zeros((1, height, width, 4), np.float32)  # The last channel is for a video's previous mask.
    x[0, :, :, :3] = np.asarray(picture.convert("RGB").resize((width, height))) / 255
    (scores,) = model(x)
    return Image.fromarray(scores[0, :, :, 1] > scores[0, :, :, 0]).resize(picture.size)


if __name__ == "__main__":
    model_path, picture_path, mask_path = sys.argv[1:]
    hair_mask(model_path, Image.open(picture_path)).save(mask_path)
