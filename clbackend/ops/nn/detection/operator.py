"""From a detector's raw boxes and scores to its best detections.

Scores are ranked as they are stored, and only the boxes that suppression reaches are decoded.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from clbackend.errors import ShapeError
from clbackend.ir.quant import Quant
from clbackend.ir.values import FLOAT32, INT8, UINT8, Array, TensorType, Value
from clbackend.kernels.work import HostStep, Work
from clbackend.ops.helpers.checks import per_tensor, require_dtype, require_rank
from clbackend.ops.nn.detection.boxes import decode, suppress
from clbackend.ops.operator import Operator
from clbackend.storable import storable

_MAX_RESULTS = 2**16


@storable
@dataclass(frozen=True)
class DetectionPostProcess(Operator):
    """Gives boxes, classes, scores and their count. Places beyond the count hold zeros."""

    name = "detection_postprocess"
    max_detections: int
    max_classes_per_detection: int
    num_classes: int
    nms_score_threshold: float
    nms_iou_threshold: float
    scales: tuple[float, ...]  # Of y, x, height and width.
    use_regular_nms: bool = False  # Suppress within each class, not by each anchor's best class.
    detections_per_class: int = 100

    def configure(
        self, encodings: TensorType, scores: TensorType, anchors: TensorType
    ) -> tuple[TensorType, ...]:
        for role, tensor, rank in (("boxes", encodings, 3), ("scores", scores, 3), ("anchors", anchors, 2)):
            require_rank(self.name, role, tensor, rank)
            require_dtype(self.name, role, tensor, (FLOAT32, UINT8, INT8))
            if tensor.dtype != FLOAT32:
                per_tensor(self.name, role, tensor.quant)
        count = anchors.shape[0]
        is_aligned = encodings.shape[:2] == scores.shape[:2] == (1, count)
        if not is_aligned or anchors.shape[1] != 4 or encodings.shape[2] < 4:
            raise ShapeError(
                f"{self.name}: boxes {encodings.shape}, scores {scores.shape} and anchors {anchors.shape} "
                "must be [1, n, 4 or more], [1, n, classes] and [n, 4]"
            )
        if self.num_classes < 1 or scores.shape[2] - self.num_classes not in (0, 1):
            raise ShapeError(
                f"{self.name}: num_classes {self.num_classes} must be positive, and count all "
                f"{scores.shape[2]} scores of an anchor, or all but the background"
            )
        self._check_options()
        results = self.max_detections * self.max_classes_per_detection
        return tuple(TensorType(it, FLOAT32) for it in ((1, results, 4), (1, results), (1, results), (1,)))

    def _check_options(self) -> None:
        most, classes = self.max_detections, self.max_classes_per_detection
        if most < 0 or classes < 1 or max(most, 1) * classes > _MAX_RESULTS:
            raise ShapeError(
                f"{self.name}: max_detections {most} must not be negative, max_classes_per_detection "
                f"{classes} must be positive, and their product is limited to {_MAX_RESULTS}"
            )
        if self.use_regular_nms and self.detections_per_class < 1:
            raise ShapeError(
                f"{self.name}: detections_per_class {self.detections_per_class} must be positive"
            )
        if not 0 < self.nms_iou_threshold <= 1:
            raise ShapeError(f"{self.name}: nms_iou_threshold {self.nms_iou_threshold} must be in (0, 1]")
        if not all(scale and math.isfinite(scale) for scale in self.scales):
            raise ShapeError(f"{self.name}: the box scales {self.scales} must be finite and not 0")

    def lower(
        self, outputs: tuple[Value, ...], encodings: Value, scores: Value, anchors: Value
    ) -> Iterator[Work]:
        detect = partial(self._detect, [value.quant for value in (encodings, scores, anchors)])
        if not anchors.is_constant:
            yield HostStep(detect, (encodings, scores, anchors), outputs)
        else:
            yield HostStep(partial(detect, anchors=anchors.data), (encodings, scores), outputs)

    def _detect(
        self, quants: Sequence[Quant | None], encodings: Array, scores: Array, anchors: Array
    ) -> Sequence[Array]:
        box_quant, score_quant, anchor_quant = quants
        scores = scores[0, :, -self.num_classes :]
        most, per_detection = self.max_detections, self.max_classes_per_detection

        def boxes_of(rows: Array) -> Array:
            chosen = _real(encodings[0, rows, :4], box_quant), _real(anchors[rows], anchor_quant)
            return decode(*chosen, np.array(self.scales))

        with np.errstate(all="ignore"):
            if self.use_regular_nms:
                groups, rows = np.divmod(self._ranked(scores.T.ravel(), score_quant), max(len(scores), 1))
                kept, boxes = suppress(
                    boxes_of, rows, groups, self.nms_iou_threshold, most, self.detections_per_class
                )
                classes, stride = groups[kept, None], 1
            else:
                rows = self._ranked(_best_of_rows(scores), score_quant)
                kept, boxes = suppress(
                    boxes_of, rows, np.zeros_like(rows), self.nms_iou_threshold, most, most
                )
                classes, stride = _best_first(scores[rows[kept]])[:, :per_detection], per_detection
            best = _real(scores[rows[kept, None], classes], score_quant)

        places = np.arange(len(kept))[:, None] * stride + np.arange(classes.shape[1])
        results = [np.zeros((most * per_detection, *inner), FLOAT32) for inner in ((4,), (), ())]
        for result, found in zip(results, (boxes[:, None], classes, best), strict=True):
            result[places] = found
        return [*results, np.array([len(kept)], FLOAT32)]

    def _ranked(self, scores: Array, quant: Quant | None) -> Array:
        """The positions of the scores that reach the threshold, best first."""
        passing = np.flatnonzero(_real(scores, quant) >= np.float32(self.nms_score_threshold))
        return passing[_best_first(scores[passing])]


def _real(stored: Array, quant: Quant | None) -> Array:
    if quant is None:
        return stored
    return np.asarray((stored.astype(FLOAT32) - np.float32(quant.zero_point)) * np.float32(quant.scale))


def _best_first(scores: Array) -> Array:
    """Along the last axis; equal scores keep their order."""
    return np.argsort(-scores if scores.dtype == FLOAT32 else ~scores, kind="stable")


def _best_of_rows(scores: Array) -> Array:
    """A NaN does not hide the other classes of its anchor."""
    return np.asarray((np.fmax if scores.dtype == FLOAT32 else np.maximum).reduce(scores, axis=1))
