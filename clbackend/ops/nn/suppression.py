"""NON_MAX_SUPPRESSION_V4 and V5."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from clbackend.errors import ShapeError
from clbackend.ir.sizes import Length, larger, smaller
from clbackend.ir.values import FLOAT32, INT32, INT64, TensorType, Value
from clbackend.kernels.serial import Serial
from clbackend.kernels.work import Fault, Work
from clbackend.ops.helpers.checks import require_dtype
from clbackend.ops.helpers.moving import require_single
from clbackend.ops.operator import Operator

_ROLES = ("iou_threshold", "score_threshold", "sigma")
_STEPS_IN_HEAP, _STEPS_OF_OVERLAP = 64, 4  # What a candidate costs, as the watchdog counts.
_MOST_STEPS = 2**28  # Which bounds the number of launches. The last does all that is left.


@dataclass(frozen=True)
class NonMaxSuppression(Operator):
    """Gives indices, with `sigma` their scores, and a count. Beyond that count they are zeros.

    With `classes`, a box suppresses only those of its own class.
    """

    name = "non_max_suppression"
    free_options = ("most",)

    most: Length
    # Among equal scores. Otherwise they go in the order of C++'s heap, and an empty box is chosen repeatedly.
    prefers_first: bool = field(default=False, kw_only=True)

    def configure(
        self,
        boxes: TensorType,
        scores: TensorType,
        iou_threshold: TensorType,
        score_threshold: TensorType,
        sigma: TensorType | None = None,
        classes: TensorType | None = None,
    ) -> tuple[TensorType, ...]:
        settings = iou_threshold, score_threshold, *([sigma] if sigma else [])
        for role, tensor in zip(
            ("the boxes", "the scores", *_ROLES), (boxes, scores, *settings), strict=False
        ):
            require_dtype(self.name, role, tensor, (FLOAT32,))
        for role, tensor in zip(_ROLES, settings, strict=False):
            require_single(self.name, role, tensor)
        if len(scores.shape) != 1 or boxes.shape != (*scores.shape, 4):
            raise ShapeError(
                f"{self.name}: boxes {boxes.shape} and scores {scores.shape} must be [n, 4] and [n]"
            )
        if classes:
            require_dtype(self.name, "the classes", classes, (INT32, INT64))
            if classes.shape != scores.shape:
                raise ShapeError(f"{self.name}: classes {classes.shape} must match the scores {scores.shape}")
        if self.most < 0:
            raise ShapeError(f"{self.name}: max_output_size {self.most} must not be negative")
        dtypes = (INT32, FLOAT32) if sigma else (INT32,)
        return *(TensorType((self.most,), it) for it in dtypes), TensorType((), INT32)

    def lower(
        self, outputs: tuple[Value, ...], boxes: Value, scores: Value, *others: Value | None
    ) -> Iterator[Work]:
        writes = {
            "indices": outputs[0],
            "count": outputs[-1],
            "heap": Value(TensorType((larger(scores.size, 1), 4), INT32)),
            "progress": Value(TensorType((4,), INT32)),
        }
        if len(outputs) == 3:
            writes |= {
                "kept_scores": outputs[1],
                "fault": Fault(message=f"{self.name}: sigma must not be negative"),
            }
        named = zip((*_ROLES, "classes"), others, strict=False)
        reads = {"boxes": boxes, "scores": scores, **{role: it for role, it in named if it}}
        steps = smaller((scores.size + 1) * (_STEPS_IN_HEAP + _STEPS_OF_OVERLAP * self.most), _MOST_STEPS)
        costs = {"steps_in_heap": _STEPS_IN_HEAP, "steps_of_overlap": _STEPS_OF_OVERLAP}
        scalars = {"size": scores.size, "most": self.most, **costs}
        yield Serial("indexed/suppress", steps, reads, writes, scalars, {"prefers_first": self.prefers_first})
