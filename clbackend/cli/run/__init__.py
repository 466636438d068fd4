"""Run a model on pictures, sounds or arrays, and print its top classes, detections or a summary."""

from __future__ import annotations

import argparse
from contextlib import closing
from pathlib import Path

from clbackend.cli import common, destinations, input_options, pictures
from clbackend.cli.common import CommandError
from clbackend.cli.output import note, print_json
from clbackend.cli.run import report, saving, series
from clbackend.cli.run.loaded import LoadedModel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    input_options.add_arguments(
        parser, "; for a model of one input, also several pictures or sounds, or a folder"
    )
    add = parser.add_argument
    add("--labels", metavar="FILE", help="class names, as text, CSV or JSON (default: the model's own)")
    add("-o", "--output", metavar="OUT", help="a .npz or .npy, a .png to draw in, or a folder for several")
    add("--top", type=common.positive(int), default=5, metavar="N", help="classes to print (default: 5)")
    add("--threshold", type=float, metavar="SCORE", help="least score of a box (0.5) or a keypoint (0.3)")
    add("--draw", choices=("mask", "image"), help="how to read the first output (default: by its shape)")
    common.add_device(parser)
    common.add_precision(parser)
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.output:
        destinations.check_is_not_read(
            arguments.output, [arguments.model, arguments.labels, *arguments.inputs]
        )
    with closing(LoadedModel(arguments)) as loaded:
        if paths := series.paths_of(arguments.inputs, loaded):
            return series.run(paths, loaded, arguments)
        _run_once(loaded, arguments)
    return 0


def _run_once(loaded: LoadedModel, arguments: argparse.Namespace) -> None:
    destination, tensors = arguments.output, loaded.outputs
    if destination:
        destinations.check(destination)
        suffix = Path(destination).suffix.lower()
        if suffix not in saving.ARRAY_SUFFIXES:
            pictures.format_of(destination)
        if suffix == ".npy" and len(tensors) != 1:
            raise CommandError(
                f"{destination}: the model has {len(tensors)} outputs, so write a .npz instead"
            )
    outcome = loaded.run(loaded.read(arguments.inputs), shows_progress=True)
    if destination:
        destinations.write(destination, saving.content_for(destination, outcome, tensors))
    with destinations.printing_apart_from(destination):
        if arguments.json:
            print_json(common.device_facts(loaded.model.context) | report.as_document(outcome, tensors))
        else:
            report.print_outcome(outcome, tensors)
    if destination:
        note(f"wrote {destination}")
