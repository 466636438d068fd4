"""From pixels to an input's values: as the user says, else as the model says."""

from __future__ import annotations

import numpy as np

from clbackend.cli import stored
from clbackend.cli.input_options import PIXEL_PRESETS, PRESETS_EXPLAINED, InputOptions, OptionError
from clbackend.cli.output import note
from clbackend.importers.metadata import Normalization
from clbackend.importers.model_file import FileTensor
from clbackend.ir.dtypes import integer_range, kind_of
from clbackend.ir.quant import Quant, scales_of, zero_points_of
from clbackend.ir.values import Array
from clbackend.text import printable

_MOST_CLIPPED = 0.25  # Of a quantized input's range, at either end.


def normalize(
    pixels: Array,
    channel_axis: int,
    tensor: FileTensor,
    options: InputOptions,
    stated: Normalization | None,
) -> tuple[Array, Normalization, tuple[str, ...]]:
    """The values, the normalization that gave them, and which of "mean" and "std" had to be assumed."""
    channels, dtype = pixels.shape[channel_axis], stored.dtype_of(tensor)
    if stated and not _is_credible(stated, tensor, channels):
        note(
            f"the metadata's mean and std do not suit the input '{printable(tensor.name)}', and were not used"
        )
        stated = None
    assumed = tuple(name for name in ("mean", "std") if not (stated or getattr(options, name)))
    ends = _pixel_range(tensor)
    if ends and not (options.mean or options.std) and (not stated or _spans(stated, ends, tensor)):
        spread = (pixels.astype(np.int32) * (ends[1] - ends[0]) + 127) // 255 + ends[0]
        return spread.astype(dtype), stated or _spanning(ends, tensor), assumed

    if assumed and not options.may_assume and kind_of(dtype) != "b":
        raise OptionError(
            f"the model does not say what range of pixels '{printable(tensor.name)}' takes; "
            f"give both --mean and --std, or --pixels with {PRESETS_EXPLAINED}"
        )
    default = stated or PIXEL_PRESETS["signed"]
    chosen = Normalization(options.mean or default.mean, options.std or default.std)
    if not _suits(chosen, channels):
        raise OptionError(f"--mean and --std take one number, or one for each of {channels} channel(s)")
    along_channels = (-1, *[1] * (-1 - channel_axis))
    mean, std = (np.array(it, np.float32).reshape(along_channels) for it in (chosen.mean, chosen.std))
    real = (pixels - mean) / std
    if kind_of(dtype) == "b":
        return real > 0, chosen, assumed
    return stored.quantized(real, tensor) if ends else stored.converted(real, dtype), chosen, assumed


def _suits(normalization: Normalization, channels: int) -> bool:
    return {len(normalization.mean), len(normalization.std)} <= {1, channels}


def _pixel_range(tensor: FileTensor) -> tuple[int, int] | None:
    """What an integer input stores for black and white, if it was calibrated on pictures. None for floats."""
    dtype = stored.dtype_of(tensor)
    if kind_of(dtype) not in "iu":
        return None
    is_spanned = dtype.itemsize == 1 or (dtype.itemsize == 2 and tensor.quant is not None)
    return integer_range(dtype) if is_spanned else (0, 255)


def _scale_and_zero_point(tensor: FileTensor) -> tuple[float, float]:
    quant = tensor.quant or Quant(1)
    return float(scales_of(quant).mean()), float(zero_points_of(quant).mean())


def _spanning(ends: tuple[int, int], tensor: FileTensor) -> Normalization:
    """The normalization that takes black and white to these stored values."""
    scale, zero_point = _scale_and_zero_point(tensor)
    step = (ends[1] - ends[0]) / 255
    return Normalization(((zero_point - ends[0]) / step,), (1 / (step * scale),))


def _stored_ends(normalization: Normalization, tensor: FileTensor) -> Array:
    """[black or white, channel], before rounding and clipping."""
    scale, zero_point = _scale_and_zero_point(tensor)
    return np.asarray((np.array([[0], [255]]) - normalization.mean) / normalization.std / scale + zero_point)


def _is_credible(stated: Normalization, tensor: FileTensor, channels: int) -> bool:
    """Metadata is often copied from the float model to one that takes the pixels themselves."""
    if not _suits(stated, channels):
        return False
    if (ends := _pixel_range(tensor)) is None:
        return True
    if tensor.quant is None:
        return _spans(stated, ends, tensor)
    least, greatest = integer_range(stored.dtype_of(tensor))
    slack, values = (greatest - least) * _MOST_CLIPPED, _stored_ends(stated, tensor)
    return bool(least - slack <= values.min() and values.max() <= greatest + slack)


def _spans(stated: Normalization, ends: tuple[int, int], tensor: FileTensor) -> bool:
    """Then the pixels need no second rounding: 127.5 and 127.5 often come with a scale of 1/128."""
    return bool(np.abs(_stored_ends(stated, tensor).T - ends).max() <= 1.01)
