"""Drawing masks and boxes over a picture."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from clbackend.cli.readings import Finding
from clbackend.values import Array

_MASK_OPACITY = 0.6
# Steps of the golden ratio keep any few classes far apart on the colour wheel.
_PALETTE = np.array([colorsys.hsv_to_rgb(index * 0.618 % 1, 0.85, 255) for index in range(256)], np.uint8)


def with_mask(picture: Image.Image | None, mask: Array) -> Image.Image:
    """Class 0 stays clear. Without a picture, the colours lie on black."""
    is_soft = mask.dtype.kind == "f"
    classes = np.ones(mask.shape, np.intp) if is_soft else mask.astype(np.intp)
    opacity = (mask if is_soft else classes != 0) * (255 * _MASK_OPACITY if picture else 255)
    base = picture.convert("RGB") if picture else Image.new("RGB", (mask.shape[1], mask.shape[0]))
    colours, alpha = (
        Image.fromarray(it).resize(
            base.size, Image.Resampling.BILINEAR if is_soft else Image.Resampling.NEAREST
        )
        for it in (_PALETTE[classes % len(_PALETTE)], opacity.astype(np.uint8))
    )
    return Image.composite(colours, base, alpha)


def with_boxes(picture: Image.Image, found: Sequence[Finding]) -> Image.Image:
    canvas = picture.convert("RGB")
    pen, stroke = ImageDraw.Draw(canvas), max(2, max(canvas.size) // 250)
    font = ImageFont.load_default(7 * stroke)
    for it in reversed(found):  # The best on top.
        corners = np.nan_to_num(np.array(it.box)).clip(0, 1).reshape(2, 2) * canvas.size[::-1]
        top, left, bottom, right = np.sort(corners, axis=0).ravel().tolist()
        colour = tuple(_PALETTE[it.index % len(_PALETTE)].tolist())
        pen.rectangle((left, top, right, bottom), outline=colour, width=stroke)
        caption = f" {it.label or it.index} {it.score:.0%} "
        pen.rectangle((left, top, left + pen.textlength(caption, font), top + 9 * stroke), fill=colour)
        pen.text((left, top), caption, fill="black", font=font)
    return canvas
