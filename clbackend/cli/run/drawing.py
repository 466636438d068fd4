"""Drawing masks, boxes and keypoints over a picture."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from clbackend.cli.common import CommandError
from clbackend.cli.pictures import as_picture, opaque
from clbackend.cli.run.findings import Finding, Reading
from clbackend.cli.run.poses import BONES
from clbackend.ir.values import Array, Shape

_MASK_OPACITY = 0.6
_MOST_SHAPES = 4
# Steps of the golden ratio keep any few classes far apart on the colour wheel.
_PALETTE = np.array([colorsys.hsv_to_rgb(index * 0.618 % 1, 0.85, 255) for index in range(256)], np.uint8)


def drawn(reading: Reading, picture: Image.Image | None, shapes: Sequence[Shape]) -> Image.Image:
    canvas = picture and opaque(picture).copy()
    if reading.image is not None:
        return as_picture(reading.image, (0, 1)).convert("RGB")
    if reading.mask is not None:
        return _with_mask(canvas, reading.mask)
    if reading.kind not in ("detections", "keypoints"):
        listed = ", ".join(str(list(shape)) for shape in shapes[:_MOST_SHAPES])
        if len(shapes) > _MOST_SHAPES:
            listed += ", ..."
        raise CommandError(
            f"no mask, boxes or image to draw was recognized in outputs of {listed}; write a .npz instead"
        )
    if canvas is None:
        raise CommandError(
            f"{reading.kind} are drawn on the input, and that is not a picture; write a .npz instead"
        )
    (_draw_boxes if reading.kind == "detections" else _draw_keypoints)(canvas, reading.found)
    return canvas


def _with_mask(picture: Image.Image | None, mask: Array) -> Image.Image:
    """Class 0 stays clear. Without a picture, the colours lie on black."""
    is_soft = mask.dtype.kind == "f"
    classes = np.ones(mask.shape, np.intp) if is_soft else mask.astype(np.intp)
    opacity = (mask if is_soft else classes != 0) * (255 * _MASK_OPACITY if picture else 255)
    base = picture or Image.new("RGB", (mask.shape[1], mask.shape[0]))
    colours, alpha = (
        Image.fromarray(it).resize(
            base.size, Image.Resampling.BILINEAR if is_soft else Image.Resampling.NEAREST
        )
        for it in (_PALETTE[classes % len(_PALETTE)], opacity.astype(np.uint8))
    )
    return Image.composite(colours, base, alpha)


def _draw_boxes(canvas: Image.Image, found: Sequence[Finding]) -> None:
    pen, stroke = ImageDraw.Draw(canvas), _stroke(canvas)
    font = ImageFont.load_default(7 * stroke)
    for it in reversed(found):  # The best on top.
        corners = np.nan_to_num(np.array(it.box)).clip(0, 1).reshape(2, 2) * canvas.size[::-1]
        top, left, bottom, right = np.sort(corners, axis=0).ravel().tolist()
        colour = _colour(it.index)
        pen.rectangle((left, top, right, bottom), outline=colour, width=stroke)
        caption = f" {it.label or it.index} {it.score:.0%} "
        pen.rectangle((left, top, left + pen.textlength(caption, font), top + 9 * stroke), fill=colour)
        pen.text((left, top), caption, fill="black", font=font)


def _draw_keypoints(canvas: Image.Image, found: Sequence[Finding]) -> None:
    pen, stroke = ImageDraw.Draw(canvas), _stroke(canvas)
    places = {it.label: (it.point[1] * canvas.width, it.point[0] * canvas.height) for it in found if it.point}
    for ends in BONES:
        if all(it in places for it in ends):
            pen.line([places[it] for it in ends], fill=_colour(2), width=stroke)
    radius = 2 * stroke
    for name, (x, y) in places.items():
        colour = _colour(1 if name.startswith("left") else 0)
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill=colour, outline="white")


def _stroke(canvas: Image.Image) -> int:
    return max(2, max(canvas.size) // 250)


def _colour(index: int) -> tuple[int, ...]:
    return tuple(_PALETTE[index % len(_PALETTE)].tolist())
