"""Box arithmetic, in the reference's types and order. Boxes are rows of (top, left, bottom, right)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

import numpy as np

from clbackend.ir.values import FLOAT32, Array

# Candidates are decoded and compared this many at a time. The first few usually settle the result.
_CHUNK = 48


def decode(encodings: Array, anchors: Array, scales: Array) -> Array:
    """From float32 rows of (y, x, height, width), relative to their anchors. `scales` is float64."""
    relative = encodings / scales
    sizes = anchors[:, 2:]
    centers = (relative[:, :2] * sizes + anchors[:, :2]).astype(FLOAT32)
    halves = (0.5 * np.exp(relative[:, 2:]) * sizes).astype(FLOAT32)
    return np.concatenate((centers - halves, centers + halves), axis=1)


def overlapping(these: Array, those: Array, threshold: float) -> Array:
    """For each pair, whether its intersection over union exceeds `threshold`, which is positive."""
    top, left, bottom, right = np.ascontiguousarray(these.T)[:, :, None]
    other_top, other_left, other_bottom, other_right = np.ascontiguousarray(those.T)
    heights = np.minimum(bottom, other_bottom) - np.maximum(top, other_top)
    widths = np.minimum(right, other_right) - np.maximum(left, other_left)
    shared = np.maximum(heights, 0) * np.maximum(widths, 0)
    areas = (bottom - top) * (right - left) + (other_bottom - other_top) * (other_right - other_left)
    return np.asarray(shared / (areas - shared) > np.float32(threshold))


def suppress(
    boxes_of: Callable[[Array], Array],
    anchors: Array,
    groups: Array,
    threshold: float,
    most: int,
    most_per_group: int,
) -> tuple[list[int], Array]:
    """Greedy non-maximum suppression of candidates, best first, each an anchor in a group.

    Only boxes of one group suppress each other. Returns the positions of those kept, and their boxes.
    """
    kept: list[int] = []
    kept_boxes: Array = np.empty((0, 4), FLOAT32)
    taken: Counter[int] = Counter()
    for start in range(0, len(anchors), _CHUNK):
        if len(kept) == most:
            break
        chunk_groups, earlier = groups[start : start + _CHUNK], len(kept)
        boxes = np.concatenate((kept_boxes, boxes_of(anchors[start : start + _CHUNK])))
        clashes = overlapping(boxes, boxes[earlier:], threshold)
        clashes &= np.concatenate((groups[kept], chunk_groups))[:, None] == chunk_groups
        suppressed, rows = np.asarray(clashes[:earlier].any(axis=0)), list(range(earlier))
        for index, group in enumerate(chunk_groups.tolist()):
            if not suppressed[index] and taken[group] < most_per_group:
                kept.append(start + index)
                rows.append(earlier + index)
                taken[group] += 1
                if len(kept) == most:
                    break
                suppressed |= clashes[earlier + index]
        kept_boxes = boxes[rows]
    return kept, kept_boxes
