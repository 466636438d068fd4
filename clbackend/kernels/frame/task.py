"""What the frame family's kernels compute."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from clbackend.ir.sizes import Length, computed, known_equal
from clbackend.ir.values import UINT8, Value
from clbackend.kernels.copy.view import Strided, View
from clbackend.kernels.epilogue import Producer
from clbackend.kernels.frame.formats import COLORS, Source
from clbackend.kernels.frame.tabulation import cheapest
from clbackend.kernels.resize import ResizedAxis, blending_method
from clbackend.kernels.target import Target
from clbackend.kernels.work import Number
from clbackend.storable import storable


class Rectangle(NamedTuple):
    top: Length
    left: Length
    height: Length
    width: Length


@dataclass(frozen=True, eq=False)
class Frame(Producer, Strided):
    """Gives images of `height` by `width`, which are `fill` around the `picture`.

    A pixel of the picture blends the RGB bytes of up to four neighbours in the source, as a resize does.
    `places` says which: a resize's rows and columns, or else a box for each image.
    """

    family = "frame"
    source: Source
    places: tuple[ResizedAxis, ResizedAxis] | Value
    height: Length
    width: Length
    picture: Rectangle
    fill: int = 0
    is_planar: bool = False  # Whether it stores NCHW.

    @property
    def batch(self) -> Length:
        return self.places.shape[0] if isinstance(self.places, Value) else 1

    @property
    def channels(self) -> int:
        return 3

    @property
    def sources(self) -> Sequence[Value]:
        return [self.source.x, *([self.places] if isinstance(self.places, Value) else [])]

    @property
    def method(self) -> str:
        if isinstance(self.places, Value):
            return "separable"
        return "nearest" if all(it.is_whole for it in self.places) else blending_method(*self.places, UINT8)

    @property
    def signature(self) -> str:
        source, result = self.source, f"{self.y.dtype} {'NCHW' if self.is_planar else 'NHWC'}"
        sizes = f"{source.height}x{source.width}>{self.batch}x{self.height}x{self.width}"
        return f"{source.format} {self.method} {sizes} {result}"

    def can_read(self, operand: Value, y: Value) -> bool:
        """Nothing that varies from pixel to pixel, so that all of the border has one colour."""
        is_per_channel = known_equal((operand.size, *operand.shape[-1:], *y.shape[-1:]), (3, 3, 3))
        return is_per_channel or known_equal(operand.size, 1)

    def access(self, operand: Value) -> str:
        """A vector holds one channel of neighbouring pixels."""
        return "single" if known_equal(operand.size, 1) else "column"

    @property
    def sides(self) -> Sequence[View]:
        pixels = self.height * self.width
        strides = (3 * pixels, 1, pixels) if self.is_planar else (3 * pixels, 3, 1)
        return [View(self.y, (self.batch, pixels, 3), strides)]

    def with_sides(self, sides: Sequence[View]) -> Frame | None:
        planar = replace(self, y=sides[0].value, is_planar=True)
        fills_it = known_equal(planar.y.size, self.y.size)
        return planar if fills_it and planar.sides[0].merged.is_same_as(sides[0].merged) else None

    def arguments(self, target: Target) -> tuple[dict[str, Value], dict[str, Number], dict[str, Any]]:
        """The tensors, scalars and constants that `frame/pixels.cl.mako` uses."""
        source, formula = self.source, replace(self, epilogue=cheapest(self.epilogue, target)).formula()
        reads = {"x": source.x, **formula.reads}
        scalars = {**source.scalars, **formula.scalars, "height": self.height, "width": self.width}
        scalars |= {f"picture_{name}": it for name, it in self.picture._asdict().items()}
        if isinstance(self.places, Value):
            reads["boxes"] = self.places
            scalars |= {"source_rows": source.height, "row_share": computed(_share, self.height)}
            scalars |= {"source_columns": source.width, "column_share": computed(_share, self.width)}
        else:
            reads |= {"row_table": self.places[0].table(1), "column_table": self.places[1].table(1)}
        constants = {
            "planes": source.planes,
            "colors": COLORS[source.colors],
            "method": self.method,
            "formula": formula.lines,
            "is_planar": self.is_planar,
        }
        return reads, {**scalars, "fill": self.fill}, constants


@storable
def _share(count: int) -> float:
    return 1 / count
