"""Outputs that have rows and columns: masks and images."""

from __future__ import annotations

import math

import numpy as np

from clbackend.cli import pictures
from clbackend.cli.run.findings import Finding, Reading
from clbackend.cli.run.names import ClassNames
from clbackend.cli.run.outputs import Outputs
from clbackend.cli.stored import real_values
from clbackend.importers.labels import Labels
from clbackend.ir.dtypes import integer_range
from clbackend.ir.values import Array

_LEAST_SIDE = 8
_MOST_DISTORTION = 1.25  # Of the input's proportions; strides and unpadded windows change them a little.
_LONGEST_SHAPE = 8  # Width over height, or the reverse, where no input says what to expect.
_COARSEST_MASK = 8  # In the input's pixels. Coarser grids with many channels hold features or boxes.
_SPANS = {"TANH": (-1, 1), "LOGISTIC": (0, 1), "Tanh": (-1, 1), "Sigmoid": (0, 1)}


def mask(outputs: Outputs, names: ClassNames, count: int, *, forced: bool) -> Reading | None:
    """Unless `forced`, three or four channels are an image, or a mask if there are as many labels."""
    first = outputs.real[0]
    if (
        first.ndim == 3
        and first.size
        and (first.dtype.kind in "biu" or forced or _follows_input(first.shape[1:], outputs))
    ):
        first = first[..., None]
    if (planes := _planes(first, outputs, forced)) is None:
        return None
    side, channels = min(planes.shape[:2]), planes.shape[2]
    if channels > 1:
        is_fine = outputs.input_size is not None and side * _COARSEST_MASK >= min(outputs.input_size)
        is_plausible = channels not in (3, 4) and (channels <= side or is_fine)
        if not (forced or is_plausible or names.fit(channels)):
            return None
        return _shares(planes.argmax(axis=2), names.of(channels), count)
    plane = planes[..., 0]
    if plane.dtype.kind != "f":
        return _shares(plane, names.of(_classes_of_arg_max(outputs)), count)
    if not (plane.min() >= 0 and plane.max() <= 1):
        if not forced:
            return None
        plane = np.asarray(plane > 0, np.float32)  # Logits.
    labels = {0: "background", 1: "subject"}
    labels |= {1: names.of(1)[0]} if names.fit(1) and not names.fit(2) else names.of(2)
    return Reading("mask", _shares(plane > 0.5, labels, count).found, mask=plane)


def image(outputs: Outputs, *, forced: bool) -> Array | None:
    first = outputs.real[0]
    planes = pictures.channels_last(first)
    if planes is None or planes.dtype.kind not in "biuf":
        return None
    is_colour = first.ndim == 3 and planes.shape[2] > 1
    is_plausible = (first.ndim == 4 or is_colour) and _is_map(planes.shape[:2], outputs)
    if not (forced or is_plausible or (first.ndim == 3 and _follows_input(planes.shape[:2], outputs))):
        return None
    black, white = _span(outputs) or pictures.likely_span(planes)
    return np.asarray((planes.astype(np.float64) - black) / (white - black))


def _planes(output: Array, outputs: Outputs, forced: bool) -> Array | None:
    """The first of a batch, as [height, width, channels]."""
    if output.ndim != 4 or not output.size:
        return None
    layouts = [output[0], output[0].transpose(1, 2, 0)]
    if output.shape[1] < min(output.shape[2:]):
        layouts.reverse()
    if following := [it for it in layouts if _follows_input(it.shape[:2], outputs)]:
        return np.asarray(following[0])
    return layouts[0] if forced or _is_map(layouts[0].shape[:2], outputs) else None


def _follows_input(size: tuple[int, ...], outputs: Outputs) -> bool:
    """Whether it has the proportions of the model's picture."""
    if outputs.input_size is None or min(size) < min(_LEAST_SIDE, *outputs.input_size):
        return False
    height, width = outputs.input_size
    return abs(math.log(size[0] * width / (size[1] * height))) <= math.log(_MOST_DISTORTION)


def _is_map(size: tuple[int, ...], outputs: Outputs) -> bool:
    if min(size) >= _LEAST_SIDE and max(size) <= _LONGEST_SHAPE * min(size):
        return True
    return _follows_input(size, outputs)


def _span(outputs: Outputs) -> pictures.Span | None:
    """Black and white, if the model shows them: a bright picture in -1 to 1 looks like one in 0 to 1."""
    origin, tensor = outputs.origin_of_first(), outputs.subgraph.tensors[outputs.subgraph.outputs[0]]
    if origin and origin.name in _SPANS:
        return _SPANS[origin.name]
    if tensor.dtype is None or tensor.quant is None or tensor.quant.axis is not None:
        return None
    ends = real_values(np.array(integer_range(tensor.dtype)), tensor.quant)
    span = pictures.likely_span(ends)
    return span if span in pictures.FLOAT_SPANS else None


def _classes_of_arg_max(outputs: Outputs) -> int | None:
    origin = outputs.origin_of_first()
    if origin is None or origin.name not in ("ARG_MAX", "ArgMax"):
        return None
    scores, *given = (outputs.subgraph.tensors[it] for it in origin.inputs if it is not None)
    axis, lengths = given[0].data if given else origin.options["axis"], scores.shape_signature
    if axis is None or not -len(lengths) <= (place := int(np.ravel(axis)[0])) < len(lengths):
        return None
    return lengths[place] if lengths[place] > 1 else None


def _shares(classes: Array, labels: Labels, count: int) -> Reading:
    found = [
        Finding(int(it), labels.get(int(it), ""), int(pixels) / classes.size)
        for it, pixels in zip(*np.unique(classes, return_counts=True), strict=True)
    ]
    return Reading("mask", sorted(found, key=lambda it: -it.score)[:count], mask=classes)
