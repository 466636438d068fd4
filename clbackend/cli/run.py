"""Run a model on pictures or arrays, and print its top classes, detections or a summary of its outputs."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from clbackend.api.model import Model
from clbackend.api.model_runner import Runner
from clbackend.cli import common, files, inputs, readings
from clbackend.cli.common import CommandError
from clbackend.cli.output import note, print_json, print_table
from clbackend.cli.readings import Finding, Labels
from clbackend.dtypes import widened
from clbackend.formats.labels import embedded_labels, parse_labels
from clbackend.formats.limits import MAX_LABEL_BYTES
from clbackend.formats.model_file import Subgraph
from clbackend.formats.network import Network
from clbackend.formats.reader import read_model
from clbackend.formats.text import printable
from clbackend.values import Array

if TYPE_CHECKING:
    from PIL.Image import Image

_SCORE_HEADINGS = {"classes": ">Score", "detections": ">Score", "mask": ">Share"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    common.add_inputs(parser)
    add = parser.add_argument
    add("--labels", metavar="FILE", help="class names, one a line (default: those in the model's metadata)")
    add("-o", "--output", metavar="OUT", help="a .npz or .npy for the outputs, or a .png to draw them in")
    add("--mean", type=_numbers, metavar="M[,M,M]", help="the model sees (pixel - mean) / std")
    add("--std", type=_divisors, metavar="S[,S,S]", help="both default to 127.5 for a float input")
    add("--top", type=common.positive(int), default=5, metavar="N", help="classes to print (default: 5)")
    add("--threshold", type=float, default=0.5, metavar="SCORE", help="least score of a box (default: 0.5)")
    add("--draw", choices=("mask", "image"), help="how to read the first output (default: by its shape)")
    common.add_device(parser)
    common.add_precision(parser)
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    destination = arguments.output
    saves_arrays = bool(destination) and Path(destination).suffix.lower() in (".npy", ".npz")
    if destination:
        (files.check_writable if saves_arrays else files.check_picture_path)(destination)
    model_file = read_model(arguments.model)
    network, subgraph = Network(model_file), model_file.subgraphs[0]
    labels = _read_labels(arguments.labels) if arguments.labels else embedded_labels(model_file) or {}
    arrays, picture = _inputs(arguments, network)
    with common.open_context(arguments) as context:
        stored = Model(Runner(network, context, arguments.precision))(*arrays)

    tensors = [subgraph.tensors[index] for index in subgraph.outputs]
    real = [inputs.real_values(array, it.quant) for array, it in zip(stored, tensors, strict=True)]
    real = [np.abs(it) if it.dtype.kind == "c" else it for it in real]  # Shown by their magnitudes.
    kind, found, mask = _interpret(arguments, subgraph, real, labels)
    summaries = [_summary(it.name, *pair) for it, *pair in zip(tensors, stored, real, strict=True)]
    if saves_arrays:
        _save_arrays(destination, [it.name for it in tensors], stored)
    elif destination:
        _drawn(kind, found, mask, real, picture).save(destination)

    if arguments.json:
        results = [{**asdict(it), "score": _finite(it.score)} for it in found]
        print_json({**common.device_facts(context), "outputs": summaries, "kind": kind, "results": results})
    elif kind in _SCORE_HEADINGS:
        _print_findings(kind, found, arguments.threshold)
    else:
        _print_summaries(summaries)
    if destination:
        note(f"wrote {destination}")
    return 0


def _inputs(arguments: argparse.Namespace, network: Network) -> tuple[list[Array], Image | None]:
    tensors = inputs.inputs_of(network.file.subgraphs[0])
    if not arguments.inputs and tensors:
        note("no input was given, so the model runs on seeded noise")
        return inputs.given_or_seeded((), network), None
    arrays, picture = inputs.read_inputs(
        arguments.inputs, tensors, inputs.Normalization(arguments.mean, arguments.std)
    )
    if picture is None and (arguments.mean or arguments.std):
        raise CommandError("--mean and --std apply to pictures, and none was given")
    return arrays, picture


def _interpret(
    arguments: argparse.Namespace, subgraph: Subgraph, real: Sequence[Array], labels: Labels
) -> tuple[str, list[Finding], Array | None]:
    if not real or arguments.draw == "image":
        return "tensors", [], None
    if arguments.draw is None:
        if (found := readings.detections(subgraph, real, labels, arguments.threshold)) is not None:
            return "detections", found, None
        if (found := readings.top_classes(real, labels, arguments.top)) is not None:
            return "classes", found, None
        if len(real) > 1:
            return "tensors", [], None
    if (mask := readings.mask_in(real[0], labels, forced=arguments.draw == "mask")) is not None:
        return "mask", readings.mask_classes(mask, labels, arguments.top), mask
    if arguments.draw == "mask":
        raise CommandError(f"the first output, of shape {list(real[0].shape)}, is not a mask")
    return "tensors", [], None


def _drawn(
    kind: str, found: list[Finding], mask: Array | None, real: Sequence[Array], picture: Image | None
) -> Image:
    from clbackend.cli import drawing

    if mask is not None:
        return drawing.with_mask(picture, mask)
    if kind == "detections":
        if picture is None:
            raise CommandError(
                "boxes are drawn on the input, and that is not a picture; write a .npz instead"
            )
        return drawing.with_boxes(picture, found)
    if kind == "classes" or not real or real[0].ndim < 3 or files.channels_last(real[0]) is None:
        raise CommandError("this model gives no mask, boxes or image to draw; write a .npz instead")
    return files.as_picture(real[0]).convert("RGB")


def _save_arrays(path: str, names: Sequence[str], arrays: Sequence[Array]) -> None:
    arrays = [widened(array) for array in arrays]  # NumPy's files have no name for the narrow types.
    if path.lower().endswith(".npz"):
        usable = len(set(names)) == len(names) and all(name and name.isprintable() for name in names)
        keys = names if usable else [f"arr_{index}" for index in range(len(arrays))]
        files.write_arrays(path, dict(zip(keys, arrays, strict=True)))
    elif len(arrays) == 1:
        with open(path, "wb") as file:
            np.save(file, arrays[0])
    else:
        raise CommandError(f"{path}: the model has {len(arrays)} outputs, so write a .npz instead")


def _summary(name: str, stored: Array, real: Array) -> dict[str, Any]:
    summary: dict[str, Any] = {"name": name, "shape": list(stored.shape), "dtype": str(stored.dtype)}
    with np.errstate(invalid="ignore"):
        numbers = real.astype(np.float64)
        return summary | {
            it: _finite(getattr(numbers, it)()) if real.size else None for it in ("min", "mean", "max")
        }


def _finite(number: float) -> float | None:
    """JSON has no NaN."""
    return float(number) if math.isfinite(number) else None


def _print_findings(kind: str, found: list[Finding], threshold: float) -> None:
    if not found:
        print(f"Nothing was detected with a score of {threshold:g} or more.")
        return
    corners = (">Top", ">Left", ">Bottom", ">Right") if kind == "detections" else ()
    print_table(
        (">Class", "Label", _SCORE_HEADINGS[kind], *corners),
        [(it.index, it.label, *(f"{number:.3f}" for number in (it.score, *(it.box or ())))) for it in found],
    )


def _print_summaries(summaries: list[dict[str, Any]]) -> None:
    print_table(
        ("Output", "Type", ">Min", ">Mean", ">Max"),
        [
            (
                printable(it["name"]),
                f"{it['dtype']}{it['shape']}",
                *("-" if it[key] is None else f"{it[key]:.4g}" for key in ("min", "mean", "max")),
            )
            for it in summaries
        ],
    )


def _read_labels(path: str) -> Labels:
    with open(path, "rb") as file:
        content = file.read(MAX_LABEL_BYTES + 1)
    if len(content) > MAX_LABEL_BYTES:
        raise CommandError(f"{path}: a label file may have at most {MAX_LABEL_BYTES:,} bytes")
    return parse_labels(content)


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
