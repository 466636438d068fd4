"""How a camera lays out a frame's bytes, and what colours they stand for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from clbackend.ir.sizes import Length
from clbackend.ir.values import Value


class Plane(NamedTuple):
    """Rows of units. A unit has a byte for each letter of `samples`, and covers so many pixels."""

    samples: str
    width: int = 1
    height: int = 1


# A frame holds its planes one after another.
FORMATS = {
    "nv12": (Plane("y"), Plane("uv", 2, 2)),
    "i420": (Plane("y"), Plane("u", 2, 2), Plane("v", 2, 2)),
    "yuyv": (Plane("yuyv", 2),),
    "bgr": (Plane("bgr"),),
    "rgb": (Plane("rgb"),),
}


class Colors(NamedTuple):
    """The luma of black, and what a step of Y, U or V adds to a colour."""

    black: int
    y: float
    red_v: float
    green_u: float
    green_v: float
    blue_u: float


# To three decimals, as in OpenCV, whose conversions are the first row's.
COLORS = {
    "bt601": Colors(16, 1.164, 1.596, -0.391, -0.813, 2.018),
    "bt709": Colors(16, 1.164, 1.793, -0.213, -0.533, 2.112),
    "bt601-full": Colors(0, 1.0, 1.402, -0.344, -0.714, 1.772),
    "bt709-full": Colors(0, 1.0, 1.575, -0.187, -0.468, 1.856),
}


@dataclass(frozen=True, eq=False)
class Source:
    """A frame whose first plane has `rows` of `pitch` bytes. Beyond `height` and `width` lies padding."""

    x: Value
    format: str
    colors: str
    rows: Length
    pitch: Length
    height: Length
    width: Length

    @property
    def planes(self) -> tuple[Plane, ...]:
        return FORMATS[self.format]

    @property
    def pitches(self) -> list[Length]:
        """Only a first plane of one byte a pixel has others after it."""
        return [self.pitch, *(self.pitch // it.width * len(it.samples) for it in self.planes[1:])]

    @property
    def scalars(self) -> dict[str, Length]:
        """Where each plane starts, and its pitch."""
        scalars: dict[str, Length] = {}
        start: Length = 0
        for index, (plane, pitch) in enumerate(zip(self.planes, self.pitches, strict=True)):
            scalars |= {f"start{index}": start, f"pitch{index}": pitch}
            start += self.rows // plane.height * pitch
        return scalars
