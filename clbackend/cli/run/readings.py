"""What a model's outputs mean: the first reading that suits them."""

from __future__ import annotations

import argparse

import numpy as np

from clbackend.cli.common import CommandError
from clbackend.cli.run import boxes, maps, poses
from clbackend.cli.run.findings import Finding, Reading
from clbackend.cli.run.names import ClassNames
from clbackend.cli.run.outputs import Outputs
from clbackend.importers.metadata import Ultralytics

BOX_THRESHOLD, KEYPOINT_THRESHOLD = 0.5, 0.3


def interpret(
    outputs: Outputs,
    names: ClassNames,
    arguments: argparse.Namespace,
    exported: Ultralytics | None,
    region: tuple[float, ...],
) -> Reading:
    """`region` is where the picture lies in the input."""
    if not outputs.real:
        return Reading("tensors")
    if arguments.draw:
        return _as_asked(outputs, names, arguments)
    least = BOX_THRESHOLD if arguments.threshold is None else arguments.threshold
    if (found := boxes.post_processed(outputs, names, least)) is not None:
        return Reading("detections", found, least)
    if (found := boxes.from_finished_yolo(outputs, exported, names, least, region)) is not None:
        return Reading("detections", found, least)
    if (found := boxes.from_yolo(outputs, exported, names, least, region)) is not None:
        return Reading("detections", found, least)
    least = KEYPOINT_THRESHOLD if arguments.threshold is None else arguments.threshold
    if (found := poses.keypoints(outputs, least)) is not None:
        return Reading("keypoints", found, least)
    if (found := _top_classes(outputs, names, arguments.top)) is not None:
        return Reading("classes", found)
    if len(outputs.real) == 1 and (mask := maps.mask(outputs, names, arguments.top, forced=False)):
        return mask
    return Reading("tensors", image=maps.image(outputs, forced=False))


def _as_asked(outputs: Outputs, names: ClassNames, arguments: argparse.Namespace) -> Reading:
    if arguments.draw == "image":
        return Reading("tensors", image=maps.image(outputs, forced=True))
    if mask := maps.mask(outputs, names, arguments.top, forced=True):
        return mask
    raise CommandError(f"the first output, of shape {list(outputs.real[0].shape)}, is not a mask")


def _top_classes(outputs: Outputs, names: ClassNames, count: int) -> list[Finding] | None:
    """From the one output that is a vector of scores, or that has a score for each label."""
    vectors = [it.ravel() for it in outputs.real if it.ndim and it.size == it.shape[-1] > 1]
    if len(outputs.real) > 1:
        vectors = [it for it in vectors if names.fit(it.size)]
    if len(vectors) != 1:
        return None
    scores = vectors[0].astype(np.float64)
    labels = names.of(scores.size)
    best = np.argsort(-scores, kind="stable")[:count].tolist()
    return [Finding(it, labels.get(it, ""), float(scores[it])) for it in best]
