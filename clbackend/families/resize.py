"""The resize family: each output pixel blends up to four input pixels, by tables that the host computes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from clbackend.families.sweep import Sweep, sweep_variants
from clbackend.kernels.steps import Launch
from clbackend.kernels.target import Target
from clbackend.kernels.variants import register
from clbackend.records import record
from clbackend.values import FLOAT32, INT32, Array, Value

FRACTION_BITS = 10
# Bytes weighted twice by fractions of this many bits still fit a float's 24, with a half added.
_LOSSLESS_FRACTION_BITS = 7


@record(eq=False)
class Sampling:
    """Among `length` inputs, output o lies `fraction[o]` of the way from `lower[o]` to `upper[o]`.

    Fractions are float32, or int32 with FRACTION_BITS bits. With None, the output is input `lower[o]`.
    """

    length: int
    lower: Array
    upper: Array
    fraction: Array | None = None

    @property
    def is_identity(self) -> bool:
        is_whole = self.fraction is None or not self.fraction.any()
        return (
            is_whole and self.lower.size == self.length and np.array_equal(self.lower, np.arange(self.length))
        )

    def table(self, pitch: int) -> Value:
        """For each output: both inputs' offsets, the next output with other inputs, and the fraction."""
        outputs = np.arange(self.lower.size)
        ends = np.append(np.flatnonzero(np.diff(self.lower) | np.diff(self.upper)) + 1, outputs.size)
        following = ends[np.searchsorted(ends, outputs, "right")]
        fraction = np.zeros_like(outputs) if self.fraction is None else self.fraction.view(INT32)
        columns = [self.lower * pitch, self.upper * pitch, following, fraction]
        return Value.constant(np.stack(columns, axis=1).astype(INT32))

    def __str__(self) -> str:
        return f"{self.length}>{self.lower.size}"


@record(eq=False)
class Resize(Sweep):
    """The result has the type of `x`. Integers round to nearest, ties away from zero."""

    family = "resize"
    rows: Sampling
    columns: Sampling

    @property
    def out_size(self) -> tuple[int, int]:
        return self.rows.lower.size, self.columns.lower.size

    @property
    def method(self) -> str:
        """The cheapest arithmetic that gives the reference's result."""
        if self.rows.fraction is None or self.columns.fraction is None:
            return "nearest"
        if self.rows.fraction.dtype == INT32:
            return "fixed"
        steps = np.concatenate([self.rows.fraction, self.columns.fraction]) * 2**_LOSSLESS_FRACTION_BITS
        return "separable" if self.x.dtype == FLOAT32 or not (steps % 1).any() else "corners"

    @property
    def steps_per_result(self) -> int:
        return 1 if self.rows.fraction is None else 4

    @property
    def most_gpu_lanes(self) -> int:
        """Four corners of 16 lanes would fill a Mali's registers."""
        return 16 if self.method == "nearest" else 8

    @property
    def signature(self) -> str:
        return f"{self.method} {self.x.dtype} {self.batch}x{self.rows}x{self.columns}x{self.depth}"


def _describe(task: Resize, target: Target, lanes: int, whole_rows: bool) -> Iterator[Launch]:
    pitch = task.columns.length * task.depth
    return task.launches(
        "resize/resize",
        target,
        lanes,
        whole_rows,
        tables={"row_table": task.rows.table(pitch), "column_table": task.columns.table(task.depth)},
        scalars={"image_size": task.rows.length * pitch},
        method=task.method,
        bits=FRACTION_BITS,
    )


register(Resize, *sweep_variants(_describe))
