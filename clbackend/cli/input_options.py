"""The options that say how pictures and sounds become a model's inputs."""

from __future__ import annotations

import argparse
import math
from dataclasses import dataclass

from clbackend.cli import common
from clbackend.cli.common import CommandError
from clbackend.importers.metadata import Normalization
from clbackend.limits import MAX_PICTURE_SIDE

PIXEL_PRESETS = {
    "unit": Normalization((0.0,), (255.0,)),
    "signed": Normalization((127.5,), (127.5,)),
    "raw": Normalization((0.0,), (1.0,)),
    "imagenet": Normalization((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
}
PRESETS_EXPLAINED = "unit (0 to 1), signed (-1 to 1), raw (0 to 255) or imagenet"


class OptionError(CommandError):
    """An option is missing, or does not suit the model, whichever file is given."""


@dataclass(frozen=True)
class InputOptions:
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    size: tuple[int, int] | None = None  # Width and height.
    rate: int | None = None
    # To compare or time a model, any plausible values serve. To say what it finds, only the right ones do.
    may_assume: bool = True


def add_arguments(parser: argparse.ArgumentParser, more_help: str = "") -> None:
    add = parser.add_argument
    add(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help=f"pictures, .wav, .npy or .npz files (default: seeded noise){more_help}",
    )
    add("--pixels", choices=PIXEL_PRESETS, metavar="RANGE", help=f"what the model takes: {PRESETS_EXPLAINED}")
    add("--mean", type=_numbers, metavar="M[,M,M]", help="the model sees (pixel - mean) / std")
    add(
        "--std", type=_divisors, metavar="S[,S,S]", help="default for both: by --pixels, or as the model says"
    )
    add("--size", type=_size, metavar="W[xH]", help="a picture's size, where the model leaves it free")
    add("--rate", type=common.positive(int), metavar="HZ", help="the model takes a waveform at this rate")


def options_of(arguments: argparse.Namespace, *, may_assume: bool = True) -> InputOptions:
    mean, std = arguments.mean, arguments.std
    if preset := PIXEL_PRESETS.get(arguments.pixels):
        mean, std = mean or preset.mean, std or preset.std
    return InputOptions(mean, std, arguments.size, arguments.rate, may_assume)


def _numbers(text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        numbers = (math.nan,)
    if not all(map(math.isfinite, numbers)):
        raise argparse.ArgumentTypeError(f"{text!r} must be finite numbers, separated by commas")
    return numbers


def _divisors(text: str) -> tuple[float, ...]:
    if 0 in (numbers := _numbers(text)):
        raise argparse.ArgumentTypeError("must not be zero")
    return numbers


def _size(text: str) -> tuple[int, int]:
    sides = text.lower().split("x")
    if len(sides) > 2 or not all(it.isdecimal() and 0 < int(it) <= MAX_PICTURE_SIDE for it in sides):
        raise argparse.ArgumentTypeError(
            f"{text!r} must be one or two lengths of up to {MAX_PICTURE_SIDE}, as in 640 or 640x480"
        )
    return int(sides[0]), int(sides[-1])
