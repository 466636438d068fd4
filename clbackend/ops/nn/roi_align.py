"""ONNX's RoiAlign."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clbackend import limits
from clbackend.errors import ShapeError
from clbackend.ir.values import FLOAT32, INT64, TensorType, Value, ceil_div
from clbackend.kernels.looping import Looping
from clbackend.kernels.work import Work
from clbackend.ops.helpers.checks import require_dtype, require_rank
from clbackend.ops.movement.gather import index_fault
from clbackend.ops.operator import Operator

_MOST_SAMPLES = 64
_STEPS_PER_SAMPLE = 16


@dataclass(frozen=True)
class RoiAlign(Operator):
    """Cuts each box of an NHWC image into `bins`, and pools a grid of bilinear samples in each.

    A box is x and y of one corner, and then of the other. `images` says which image it is of.
    """

    name = "roi_align"
    bins: tuple[int, int]
    scale: float  # From a box's coordinates to pixels.
    samples: int  # Along each axis of a bin. With 0, there is one for each pixel, rounded up.
    is_centered: bool  # Whether a pixel's centre is at a half. Otherwise a box spans at least a pixel.
    takes_greatest: bool  # Of the samples' weighted corners, in place of the samples' mean.

    def configure(self, x: TensorType, boxes: TensorType, images: TensorType) -> TensorType:
        require_rank(self.name, "the input", x, 4)
        for role, tensor, dtype in (
            ("input", x, FLOAT32),
            ("boxes", boxes, FLOAT32),
            ("images", images, INT64),
        ):
            require_dtype(self.name, f"the {role}", tensor, [dtype])
        if len(images.shape) != 1 or boxes.shape != (*images.shape, 4):
            raise ShapeError(f"{self.name}: the boxes {boxes} need four numbers for each of {images}")
        if min(*self.bins, *x.shape[1:3]) < 1 or self.samples < 0:
            raise ShapeError(
                f"{self.name}: {x} cannot be cut into {self.bins} bins of {self.samples} samples"
            )
        limits.check_limit("a bin", self.samples, "samples along an axis", _MOST_SAMPLES)
        return TensorType((boxes.shape[0], *self.bins, x.shape[3]), FLOAT32)

    def lower(self, y: Value, x: Value, boxes: Value, images: Value) -> Iterator[Work]:
        (batch, height, width, channels), (rows, columns) = x.shape, self.bins
        # Samples outside the image are skipped, so this holds on average for a box of any size.
        samples = self.samples**2 or (ceil_div(height, rows) + 1) * (ceil_div(width, columns) + 1)
        sizes = {"batch": batch, "height": height, "width": width, "channels": channels}
        yield Looping(
            "resize/roi_align",
            y.size,
            samples * _STEPS_PER_SAMPLE,
            {"x": x, "boxes": boxes, "images": images},
            {"y": y, "fault": index_fault(self.name, "the images of shape {bounds}", x.shape)},
            {**sizes, "rows": rows, "columns": columns, "scale": float(self.scale), "samples": self.samples},
            {"is_centered": self.is_centered, "takes_greatest": self.takes_greatest},
        )
