"""A person's keypoints, as MoveNet gives them: COCO's seventeen, each as y, x and a score."""

from __future__ import annotations

from clbackend.cli.run.findings import Finding
from clbackend.cli.run.outputs import Outputs

_SIDES = ("left", "right")
_PAIRED = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_CHAINS = (
    ("eye", "ear"),
    ("shoulder", "elbow"),
    ("elbow", "wrist"),
    ("shoulder", "hip"),
    ("hip", "knee"),
    ("knee", "ankle"),
)

KEYPOINTS = ("nose", *(f"{side} {part}" for part in _PAIRED for side in _SIDES))
BONES = (
    *(("nose", f"{side} eye") for side in _SIDES),
    *((f"left {part}", f"right {part}") for part in ("shoulder", "hip")),
    *((f"{side} {upper}", f"{side} {lower}") for upper, lower in _CHAINS for side in _SIDES),
)


def keypoints(outputs: Outputs, threshold: float) -> list[Finding] | None:
    if len(outputs.real) != 1 or outputs.real[0].shape != (1, 1, len(KEYPOINTS), 3):
        return None
    points = outputs.real[0][0, 0]
    if points.dtype.kind != "f" or not (abs(points - 0.5) <= 1).all():  # A point may lie a little outside.
        return None
    return [
        Finding(index, KEYPOINTS[index], score, point=(y, x))
        for index, (y, x, score) in enumerate(points.tolist())
        if score >= threshold
    ]
