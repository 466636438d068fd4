"""What a model's outputs mean: classes, detections or a mask."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from clbackend.formats.model_file import Subgraph
from clbackend.values import Array

Labels = Mapping[int, str]

_DETECTION_OPERATOR = "TFLite_Detection_PostProcess"
_LEAST_MASK_SIDE = 8


@dataclass(frozen=True)
class Finding:
    """A class that the model reports. A mask's classes score their share of its pixels."""

    index: int
    label: str
    score: float
    box: tuple[float, ...] | None = None  # Top, left, bottom and right, as fractions of the picture.


def top_classes(outputs: Sequence[Array], labels: Labels, count: int) -> list[Finding] | None:
    """From the one output that is a vector of scores, or that has about one score for each label."""
    vectors = [it.ravel() for it in outputs if it.ndim and it.size == it.shape[-1] > 1]
    if len(outputs) > 1:
        vectors = [it for it in vectors if abs(it.size - len(labels)) <= 1]
    if len(vectors) != 1:
        return None
    scores = vectors[0].astype(np.float64)
    labels = _aligned(labels, scores.size)
    best = np.argsort(-scores, kind="stable")[:count].tolist()
    return [Finding(it, labels.get(it, ""), float(scores[it])) for it in best]


def detections(
    subgraph: Subgraph, outputs: Sequence[Array], labels: Labels, threshold: float
) -> list[Finding] | None:
    """Converters order a detector's outputs differently, so go by the operator that writes them."""
    by_tensor = dict(zip(subgraph.outputs, outputs, strict=True))
    for operator in subgraph.operators:
        if operator.name == _DETECTION_OPERATOR and all(it in by_tensor for it in operator.outputs):
            boxes, classes, scores, count = (by_tensor[it][0] for it in operator.outputs)
            return [
                Finding(int(index), labels.get(int(index), ""), float(score), tuple(box.tolist()))
                for box, index, score in zip(boxes[: int(count)], classes, scores, strict=False)
                if score >= threshold
            ]
    return None


def mask_in(output: Array, labels: Labels, *, forced: bool = False) -> Array | None:
    """[height, width] of class numbers, or of floats from 0 to 1 where there is one channel.

    Unless `forced`, three or four channels are a picture, or a mask if there are as many labels.
    """
    if output.ndim == 3 and output.dtype.kind in "iu":
        output = output[..., None]
    if output.ndim != 4 or not output.size:
        return None
    image = output[0]
    if image.shape[0] < min(image.shape[1:]):
        image = image.transpose(1, 2, 0)
    channels = image.shape[2]
    if not forced and (
        min(image.shape[:2]) < _LEAST_MASK_SIDE or (channels in (3, 4) and channels != len(labels))
    ):
        return None
    if channels > 1:
        return np.asarray(image.argmax(axis=2))
    plane = image[..., 0]
    if plane.dtype.kind != "f" or (plane.min() >= 0 and plane.max() <= 1):
        return np.asarray(plane)
    return np.asarray(plane > 0, np.float32) if forced else None  # Logits.


def mask_classes(mask: Array, labels: Labels, count: int) -> list[Finding]:
    if mask.dtype.kind == "f":
        mask, labels = (
            (mask > 0.5).astype(np.int32),
            labels if len(labels) == 2 else {0: "background", 1: "subject"},
        )
    classes, pixels = np.unique(mask, return_counts=True)
    found = [
        Finding(int(it), labels.get(int(it), ""), int(n) / mask.size)
        for it, n in zip(classes, pixels, strict=True)
    ]
    return sorted(found, key=lambda it: -it.score)[:count]


def _aligned(labels: Labels, classes: int) -> Labels:
    """ImageNet's models and label lists each come with and without a leading background class."""
    has_background = labels.get(0, "").strip("_").lower() in ("background", "dummy")
    if has_background and len(labels) == classes + 1:
        return {index - 1: label for index, label in labels.items()}
    if not has_background and len(labels) == classes - 1 == 1000 and 0 in labels:
        return {0: "background"} | {index + 1: label for index, label in labels.items()}
    return labels
