"""Take a picture through a few operators and a small model, checking each step against NumPy."""

from __future__ import annotations

import argparse
from dataclasses import asdict

import numpy as np

from clbackend.cli import common, destinations, files, pictures, tour
from clbackend.cli.output import in_time, note, print_json, print_table, progress
from clbackend.cli.sounds import Sound
from clbackend.ir.values import Array

_REPEATS = 9
# Checking a whole photograph in NumPy would take minutes and gigabytes on a board.
_LONGEST_SIDE = 1280


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", nargs="?", metavar="IMAGE", help="a picture or .npy (default: generated)")
    parser.add_argument("-o", "--output", metavar="OUT.png", help="where to write the upscaled picture")
    common.add_device(parser)
    common.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.output:
        destinations.check(arguments.output, [arguments.image])
        pictures.format_of(arguments.output)
    picture = _read(arguments.image) if arguments.image else tour.generated_picture(360, 480)
    with common.open_context(arguments) as context, progress(tour.STEP_COUNT) as show:
        steps = tour.Tour(context, _REPEATS, show)
        upscaled = steps.take(picture)
    if arguments.output:
        destinations.write(
            arguments.output, pictures.encoded(pictures.as_picture(upscaled), arguments.output)
        )

    wrong = [it.name for it in steps.checks if not it.is_exact]
    with destinations.printing_apart_from(arguments.output):
        if arguments.json:
            checks = [asdict(it) for it in steps.checks]
            print_json({**common.device_facts(context), "steps": checks, "exact": not wrong})
        else:
            print(f"Device: {common.device_line(context)}\n")
            _print_checks(steps.checks)
            print(
                f"\nWrote {arguments.output}"
                if arguments.output
                else "\nAdd `-o out.png` to see the picture."
            )
    if wrong:
        raise common.CommandError(f"{', '.join(wrong)} differed from NumPy; run `clbackend doctor`")
    return 0


def _print_checks(checks: list[tour.Check]) -> None:
    print_table(
        ("Step", "Result", ">First call", ">Later calls", "Against NumPy"),
        [
            (
                it.name,
                list(it.shape),
                in_time(it.first_seconds),
                in_time(it.seconds),
                "exact" if it.is_exact else "DIFFERS",
            )
            for it in checks
        ],
    )


def _read(path: str) -> Array:
    content = files.read(path)
    if isinstance(content, Sound):
        raise common.CommandError(f"{path}: the demo takes a picture or a .npy file, not a sound")
    if isinstance(content, dict):
        raise common.CommandError(f"{path}: the demo takes a picture or a .npy file, not a .npz file")
    picture = pictures.opaque(pictures.as_picture(content) if isinstance(content, np.ndarray) else content)
    if max(picture.size) > _LONGEST_SIDE:
        picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        note(f"reduced the picture to {picture.width}x{picture.height}, to keep the check in NumPy quick")
    return np.asarray(picture, np.float32) / np.float32(255)
