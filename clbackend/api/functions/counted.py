"""Eager operators whose results depend on the data for their length. All but suppression wait for a count."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from clbackend import arguments
from clbackend.api.eager import TensorLike, call, call_many
from clbackend.api.tensor import Tensor
from clbackend.ops.counted.ranks import Coordinates, RankDistinct, Ranked, RankNonzero
from clbackend.ops.nn.suppression import NonMaxSuppression


def where(condition: TensorLike) -> Tensor:
    """The coordinates of each element that is not zero, as int64 [count, rank]."""
    ranks, count = call_many(RankNonzero(), (condition,), None)
    return call(Coordinates(int(count.numpy())), (condition, ranks), None)


def unique(x: TensorLike, *, index_type: Any = np.int32) -> tuple[Tensor, Tensor]:
    """A vector's distinct elements in the order that they first occur, and each element's place there."""
    indices, ranks, count = call_many(RankDistinct(arguments.dtype("unique", index_type)), (x,), None)
    return call(Ranked(int(count.numpy())), (x, ranks), None), indices


def non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    *,
    max_output_size: int,
    classes: TensorLike | None = None,
    iou_threshold: float = 0.5,
    score_threshold: float = 0.0,
    soft_nms_sigma: float = 0.0,
    out: Sequence[Tensor] | None = None,
) -> tuple[Tensor, ...]:
    """(indices, scores, count) of the boxes [n, 4] that no better one overlaps, filled up with zeros.

    With `classes` [n], a box suppresses only those of its own class, and the first of equal scores wins.
    """
    name = NonMaxSuppression.name
    given = {
        "iou_threshold": iou_threshold,
        "score_threshold": score_threshold,
        "soft_nms_sigma": soft_nms_sigma,
    }
    settings = (np.float32(arguments.real(name, *it)) for it in given.items())
    most = arguments.integer(name, "max_output_size", max_output_size)
    operator = NonMaxSuppression(most, prefers_first=classes is not None)
    return call_many(operator, (boxes, scores, *settings, classes), out)
