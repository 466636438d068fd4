"""Options and errors that the commands share."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Sequence

from clbackend.api.context import Context
from clbackend.errors import Error
from clbackend.kernels.target import PRECISIONS, TARGET_NAMES


class CommandError(Error):
    """The command cannot do what was asked; the message says why."""


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .tflite, .circle or .onnx file")


def add_device(parser: argparse.ArgumentParser, targets: Sequence[str] = TARGET_NAMES) -> None:
    """`--device` and `--target`, which `open_context` reads."""
    parser.add_argument(
        "--device", help="gpu, cpu, PLATFORM:DEVICE indices, or part of a name (default: the best that works)"
    )
    parser.add_argument("--target", choices=targets, help="use the kernels meant for this kind of device")


def add_precision(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--precision", choices=PRECISIONS, default="fp32", help="allow 16-bit arithmetic in float models"
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document, and nothing else")


def open_context(arguments: argparse.Namespace) -> Context:
    return Context(arguments.device, arguments.target)


def positive(kind: type[int] | type[float]) -> Callable[[str], float]:
    """An argument type for finite numbers above zero."""

    def number(text: str) -> float:
        value = kind(text)
        if not 0 < value < math.inf:
            raise argparse.ArgumentTypeError(f"{text} must be positive and finite")
        return value

    return number


def device_facts(context: Context) -> dict[str, str]:
    device = context.device
    return {
        "device": device.name,
        "platform": device.platform,
        "driver": device.driver,
        "target": context.target,
    }


def device_line(context: Context) -> str:
    return f"{context.device}, with the {context.target} kernels"
