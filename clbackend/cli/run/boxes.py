"""Detections: those that a model finishes itself, and YOLO's candidates, which still need suppressing."""

from __future__ import annotations

import numpy as np
from flatbuffers import flexbuffers

from clbackend.cli.run.findings import Finding
from clbackend.cli.run.names import ClassNames
from clbackend.cli.run.outputs import Outputs
from clbackend.importers.metadata import Ultralytics
from clbackend.importers.tflite.file import TfliteOperator
from clbackend.ir.values import Array

_DETECTION_OPERATOR = "TFLite_Detection_PostProcess"
_YOLO_STRIDES = (8, 16, 32)
_MOST_OVERLAP = 0.5  # Of two boxes of one class, as intersection over union.
_MOST_BOXES = 300


def post_processed(outputs: Outputs, names: ClassNames, threshold: float) -> list[Finding] | None:
    """Converters order a detector's outputs differently, so go by the operator that writes them."""
    by_tensor = dict(zip(outputs.subgraph.outputs, outputs.real, strict=True))
    for operator in outputs.subgraph.operators:
        if operator.name == _DETECTION_OPERATOR and all(it in by_tensor for it in operator.outputs):
            boxes, classes, scores, count = (by_tensor[it][0] for it in operator.outputs)
            assert isinstance(operator, TfliteOperator)
            # The model has run, so its options are sound.
            labels = names.of(int(flexbuffers.GetRoot(operator.custom_options).AsMap["num_classes"].Value))
            return [
                Finding(int(index), labels.get(int(index), ""), float(score), tuple(box.tolist()))
                for box, index, score in zip(boxes[: int(count)], classes, scores, strict=False)
                if score >= threshold
            ]
    return None


def from_yolo(
    outputs: Outputs,
    exported: Ultralytics | None,
    names: ClassNames,
    threshold: float,
    region: tuple[float, ...],
) -> list[Finding] | None:
    """From [1, 4 + classes, candidates]: each box's centre and size, then its scores.

    `region` is where the picture lies in the input.
    """
    if len(outputs.real) != 1 or outputs.real[0].ndim != 3 or outputs.input_size is None:
        return None
    rows, (height, width) = outputs.real[0][0], outputs.input_size
    classes, task = len(rows) - 4, exported.task if exported else None
    # Its other tasks, and its exports with suppression, have outputs of the same rank.
    has_its_grid = rows.shape[1] == sum(-(-height // it) * -(-width // it) for it in _YOLO_STRIDES)
    evidence = (task == "detect", has_its_grid, names.fit(classes))
    if task not in (None, "detect") or classes < 1 or not rows.size or sum(evidence) < 2:
        return None
    rows = rows[:, np.isfinite(rows).all(axis=0)].astype(np.float64)
    corners = _on_picture(_around(rows[[1, 0]].T, rows[[3, 2]].T), outputs.input_size, region)
    indices, scores, labels = rows[4:].argmax(axis=0), rows[4:].max(axis=0), names.of(classes)
    return [
        Finding(
            int(indices[it]),
            labels.get(int(indices[it]), ""),
            float(scores[it]),
            tuple(corners[it].ravel().tolist()),
        )
        for it in _suppressed(corners, indices, scores, threshold)
    ]


def from_finished_yolo(
    outputs: Outputs,
    exported: Ultralytics | None,
    names: ClassNames,
    threshold: float,
    region: tuple[float, ...],
) -> list[Finding] | None:
    """From [1, boxes, 6], of an export that needs no suppression: each box's corners, score and class."""
    if not exported or exported.task != "detect" or len(outputs.real) != 1 or outputs.input_size is None:
        return None
    output = outputs.real[0]
    if output.ndim != 3 or output.shape[2] != 6 or not output.size:
        return None
    rows = output[0][np.isfinite(output[0]).all(axis=1)].astype(np.float64)
    # Earlier exporters do not say that they suppress.
    if not (exported.is_finished or (rows[:, 4].any() and (rows[:, 5] % 1 == 0).all())):
        return None
    pairs = rows[:, [1, 0, 3, 2]].reshape(-1, 2, 2)
    corners = _on_picture(
        _around(pairs[:, 0], pairs[:, 1]) if exported.is_detr else pairs, outputs.input_size, region
    )
    scores, indices, labels = rows[:, 4], np.rint(rows[:, 5]), names.of(exported.classes or None)
    return [
        Finding(
            int(indices[it]),
            labels.get(int(indices[it]), ""),
            float(scores[it]),
            tuple(corners[it].ravel().tolist()),
        )
        for it in np.argsort(-scores, kind="stable")
        if scores[it] >= threshold and scores[it] > 0  # Rows of zeros fill the output up.
    ]


def _around(centres: Array, sizes: Array) -> Array:
    return np.stack([centres - sizes / 2, centres + sizes / 2], 1)


def _on_picture(corners: Array, input_size: tuple[int, int], region: tuple[float, ...]) -> Array:
    """[box, corner, y or x] in the input, as fractions of the picture."""
    if corners.mean(axis=1).max(initial=0) > 2:  # Some exports count pixels, and others fractions.
        corners = corners / input_size
    start, end = np.reshape(region, (2, 2))
    return np.asarray(((corners - start) / (end - start)).clip(0, 1))


def _suppressed(corners: Array, classes: Array, scores: Array, threshold: float) -> list[int]:
    """The best boxes, less those that a better one of their class overlaps."""
    areas = (corners[:, 1] - corners[:, 0]).prod(axis=1)
    waiting = np.argsort(-scores, kind="stable")
    waiting = waiting[(scores[waiting] >= threshold) & (areas[waiting] > 0)]
    kept: list[int] = []
    while waiting.size and len(kept) < _MOST_BOXES:
        best, waiting = waiting[0], waiting[1:]
        kept.append(int(best))
        start = np.maximum(corners[waiting, 0], corners[best, 0])
        end = np.minimum(corners[waiting, 1], corners[best, 1])
        shared = (end - start).clip(0).prod(axis=1)
        overlaps = shared > _MOST_OVERLAP * (areas[waiting] + areas[best] - shared)
        waiting = waiting[~overlaps | (classes[waiting] != classes[best])]
    return kept
