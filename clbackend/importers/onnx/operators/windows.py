"""The geometry that convolutions and pools share, and the way between ONNX's layout and the kernels'."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from clbackend.errors import ShapeError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.ir.sizes import AnyLength, Length, fixed, larger, smaller
from clbackend.ir.values import StaticShape, Value, ceil_div

Edges = list[tuple[Length, Length]]


@dataclass(frozen=True)
class Geometry:
    """Each field has an entry for each spatial axis."""

    taps: StaticShape
    strides: StaticShape
    dilations: StaticShape

    @staticmethod
    def of(node: OnnxNode, taps: Sequence[Length], rank: int) -> Geometry:
        fields = fixed(taps), *(node.option(it) or (1,) * rank for it in ("strides", "dilations"))
        if rank < 1 or any(len(it) != rank or min(it) < 1 for it in fields):
            raise ShapeError(
                f"the kernel's size, strides and dilations {fields} need {rank} positive numbers each"
            )
        return Geometry(*fields)

    @property
    def extents(self) -> list[int]:
        return [(taps - 1) * gap + 1 for taps, gap in zip(self.taps, self.dilations, strict=True)]

    def fitted(self, node: OnnxNode, x: Value, *, is_pool: bool = False) -> tuple[Value, Edges]:
        """`x` from where its windows start, and its padding before and after each axis.

        With SAME, both are ONNX Runtime's. A pool is padded as if it had no dilation. Where the windows leave
        input over, about half of that is skipped at the start, and the padding at the end may be negative.
        """
        if not auto_pad(node).startswith("SAME"):
            return x, given_edges(node, len(x.shape) - 2)
        edges, reaches = Edges(), self.taps if is_pool else self.extents
        unskipped = (auto_pad(node) == "SAME_LOWER") + (not is_pool)
        for axis, (stride, reach) in enumerate(zip(self.strides, reaches, strict=True), 2):
            length = x.shape[axis]
            total = (ceil_div(length, stride) - 1) * stride + reach - length
            before, after = halves(node, larger(total, 0))
            skipped: Length = 0
            if stride - reach - unskipped >= 2:
                skipped = larger(-total - unskipped, 0) // 2
                x = node.part(x, axis, skipped, length - skipped)
            is_short = reach < self.extents[axis - 2]  # Then it counts for the number of windows.
            edges.append((before, after + (smaller(total, 0) + skipped if is_short else 0)))
        return x, edges


def auto_pad(node: OnnxNode) -> str:
    return str(node.choice("auto_pad", ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), ""))


def given_edges(node: OnnxNode, rank: int) -> Edges:
    pads = (auto_pad(node) != "VALID" and node.option("pads")) or (0,) * 2 * rank
    if len(pads) != 2 * rank or min(pads) < 0:
        raise ShapeError(f"pads {pads} must be {2 * rank} numbers, none of them negative")
    return list(zip(pads[:rank], pads[rank:], strict=True))


def halves(node: OnnxNode, total: Length) -> tuple[Length, Length]:
    before = total // 2 if auto_pad(node) == "SAME_UPPER" else total - total // 2
    return before, total - before


def as_pair(per_axis: Sequence[AnyLength]) -> tuple[AnyLength, AnyLength]:
    """A signal is an image of one row."""
    return per_axis[0] if len(per_axis) == 2 else 1, per_axis[-1]


def with_channels_last(read: Reader, node: OnnxNode, positions: Sequence[int] = (0,)) -> Value:
    """The first result of `read`, where that and the inputs at `positions` have their channels last."""
    node.inputs = [
        node.moved(it, -1, 1) if it and at in positions else it for at, it in enumerate(node.inputs)
    ]
    results = read(node)
    y = results if isinstance(results, Value) else results[0]
    assert y is not None
    return node.moved(y, 1, -1)


def on_image(node: OnnxNode, x: Value, build: Callable[[Value], Value]) -> Value:
    """`build` gets a signal or an image as NHWC, and a volume as NDHWC. A pass cancels the transposes."""
    image = node.moved(x, 1, -1)
    if len(x.shape) != 3:
        return node.moved(build(image), -1, 1)
    y = build(node.reshape(image, (x.shape[0], 1, *image.shape[1:])))
    return node.moved(node.reshape(y, (y.shape[0], *y.shape[2:])), -1, 1)
