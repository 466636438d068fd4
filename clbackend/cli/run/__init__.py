"""Run a model on pictures or arrays, and print its top classes, detections or a summary of its outputs."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from clbackend.api.model import Model
from clbackend.api.network import Network
from clbackend.cli import common, destinations, files, inputs, pictures
from clbackend.cli.common import CommandError
from clbackend.cli.fitting import WHOLE_INPUT, FittedPicture, picture_axes
from clbackend.cli.normalization import PictureOptions
from clbackend.cli.output import note, print_json
from clbackend.cli.run import readings, report
from clbackend.cli.run.names import ClassNames
from clbackend.cli.run.outputs import Outputs
from clbackend.cli.stored import real_values
from clbackend.importers.tflite.metadata import Metadata, read_metadata
from clbackend.importers.tflite.reader import read_model
from clbackend.ir.dtypes import widened
from clbackend.ir.values import Array

_ARRAY_SUFFIXES = (".npy", ".npz")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    common.add_inputs(parser)
    add = parser.add_argument
    add("--labels", metavar="FILE", help="class names, as text, CSV or JSON (default: the model's own)")
    add("-o", "--output", metavar="OUT", help="a .npz or .npy for the outputs, or a .png to draw them in")
    add("--mean", type=_numbers, metavar="M[,M,M]", help="the model sees (pixel - mean) / std")
    add("--std", type=_divisors, metavar="S[,S,S]", help="default: as the model says, or else 127.5")
    add("--top", type=common.positive(int), default=5, metavar="N", help="classes to print (default: 5)")
    add("--threshold", type=float, metavar="SCORE", help="least score of a box (0.5) or a keypoint (0.3)")
    add("--draw", choices=("mask", "image"), help="how to read the first output (default: by its shape)")
    common.add_device(parser)
    common.add_precision(parser)
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    destination = arguments.output
    suffix = Path(destination or "").suffix.lower()
    if destination:
        destinations.check(destination, [arguments.model, arguments.labels, *arguments.inputs])
        if suffix not in _ARRAY_SUFFIXES:
            pictures.format_of(destination)
    model_file = read_model(arguments.model)
    network, metadata, subgraph = Network(model_file), read_metadata(model_file), model_file.subgraphs[0]
    tensors = [subgraph.tensors[index] for index in subgraph.outputs]
    if suffix == ".npy" and len(tensors) != 1:
        raise CommandError(f"{destination}: the model has {len(tensors)} outputs, so write a .npz instead")
    for problem in metadata.problems:
        note(f"warning: {arguments.model}: {problem}")
    names = ClassNames(arguments.labels, metadata)
    arrays, fitted = _inputs(arguments, network, metadata)
    with common.open_context(arguments) as context:
        stored = Model(network, context, arguments.precision)(*arrays)

    real = [real_values(array, it.quant) for array, it in zip(stored, tensors, strict=True)]
    real = [np.abs(it) if it.dtype.kind == "c" else it for it in real]  # Shown by their magnitudes.
    outputs = Outputs(
        subgraph, real, _picture_size([it.array for it in fitted] or [it for it in arrays if it.ndim == 4])
    )
    picture, region = (fitted[0].picture, fitted[0].region) if fitted else (None, WHOLE_INPUT)
    reading = readings.interpret(outputs, names, arguments, metadata.yolo_task, region)
    if names.is_unused:
        note(f"warning: no output has a score for each label in {arguments.labels}")
    if suffix in _ARRAY_SUFFIXES:
        destinations.write(destination, _packed(suffix, [it.name for it in tensors], stored))
    elif destination:
        from clbackend.cli.run.drawing import drawn

        drawing = drawn(reading, picture, [it.shape for it in real])
        destinations.write(destination, pictures.encoded(drawing, destination))

    summaries = [report.summarize(it.name, *pair) for it, *pair in zip(tensors, stored, real, strict=True)]
    with destinations.printing_apart_from(destination):
        if arguments.json:
            print_json(common.device_facts(context) | report.as_document(reading, summaries, fitted))
        else:
            report.print_reading(reading, summaries)
    if destination:
        note(f"wrote {destination}")
    return 0


def _inputs(
    arguments: argparse.Namespace, network: Network, metadata: Metadata
) -> tuple[list[Array], list[FittedPicture]]:
    tensors = inputs.inputs_of(network.file.subgraphs[0])
    if not arguments.inputs and tensors:
        note("no input was given, so the model runs on seeded noise")
        return inputs.given_or_seeded((), network), []
    options = PictureOptions(arguments.mean, arguments.std)
    arrays, fitted = inputs.read_inputs(arguments.inputs, tensors, metadata, options)
    if not fitted and options != PictureOptions():
        raise CommandError("--mean and --std apply to pictures, and none was given")
    for it in fitted:
        report.note_assumptions(it)
    return arrays, fitted


def _picture_size(arrays: Sequence[Array]) -> tuple[int, int] | None:
    for array in arrays:
        if (axes := picture_axes(array.shape)) and min(array.shape[it] for it in axes[:2]) > 1:
            return array.shape[axes[0]], array.shape[axes[1]]
    return None


def _packed(suffix: str, names: Sequence[str], arrays: Sequence[Array]) -> bytes:
    arrays = [widened(array) for array in arrays]  # NumPy's files have no name for the narrow types.
    if suffix == ".npy":
        return files.as_npy(arrays[0])
    usable = len(set(names)) == len(names) and all(name and name.isprintable() for name in names)
    keys = names if usable else [f"arr_{index}" for index in range(len(arrays))]
    return files.as_npz(dict(zip(keys, arrays, strict=True)))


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
