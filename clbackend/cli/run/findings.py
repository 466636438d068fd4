"""What a model was found to say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from clbackend.ir.values import Array


@dataclass(frozen=True)
class Finding:
    """A class or a keypoint that the model reports. A mask's classes score their share of its pixels."""

    index: int
    label: str
    score: float
    box: tuple[float, ...] | None = None  # Top, left, bottom and right, as fractions of the picture.
    point: tuple[float, ...] | None = None  # From the top and from the left, likewise.


@dataclass(frozen=True, eq=False)
class Reading:
    kind: str  # "classes", "detections", "keypoints", "mask", or "tensors" for all else.
    found: Sequence[Finding] = ()
    threshold: float | None = None  # The least score that was kept.
    mask: Array | None = None  # [height, width] of class numbers, or of floats from 0 to 1.
    image: Array | None = None  # [height, width, channels] of floats from 0 to 1.

    @property
    def is_drawable(self) -> bool:
        return self.kind in ("detections", "keypoints", "mask") or self.image is not None
