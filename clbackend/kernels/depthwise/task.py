"""The depthwise family's task."""

from __future__ import annotations

from dataclasses import dataclass

from clbackend.ir.sizes import Length
from clbackend.kernels.filtering import Filtering


@dataclass(frozen=True, eq=False)
class Depthwise(Filtering):
    """Weights are [rows.taps, columns.taps, filters], and `x` has `filters` channels too."""

    family = "depthwise"

    @property
    def multiply_adds(self) -> Length:
        return self.pixels * self.filters * self.taps
