"""The geometry of a window that slides along one spatial axis."""

from __future__ import annotations

from dataclasses import dataclass

from clbackend.ir.sizes import Length, known_equal, least


@dataclass(frozen=True)
class Window:
    """Tap j of output o reads input `o * stride + j * dilation - before`, or padding if that is outside."""

    length: Length
    outputs: Length
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: Length = 0

    @property
    def is_identity(self) -> bool:
        return known_equal((self.outputs, self.taps, self.stride, self.before), (self.length, 1, 1, 0))

    @property
    def reaches_padding(self) -> bool:
        """Whether it may, for free lengths."""
        last = (self.outputs - 1) * self.stride + (self.taps - 1) * self.dilation - self.before
        return not known_equal(self.before, 0) or least(self.length - last) < 1

    def __str__(self) -> str:
        return f"{self.length}>{self.outputs}k{self.taps}s{self.stride}d{self.dilation}"


def window_scalars(rows: Window, columns: Window) -> dict[str, Length]:
    """Both windows as kernel arguments, except for the numbers of taps, which templates unroll."""
    return {
        name: number
        for window, size, axis in ((rows, "height", "y"), (columns, "width", "x"))
        for name, number in (
            (size, window.length),
            (f"out_{size}", window.outputs),
            (f"stride_{axis}", window.stride),
            (f"dilation_{axis}", window.dilation),
            (f"pad_{axis}", window.before),
        )
    }
