"""The pooling family: a reducer over a sliding window."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.ir.sizes import Length, known_equal, smaller, volume
from clbackend.kernels.reducer import Reducer
from clbackend.kernels.sweep import Sweep, sweep_variants
from clbackend.kernels.target import Target
from clbackend.kernels.variants import register
from clbackend.kernels.window import Window, window_scalars
from clbackend.kernels.work import Launch

_MOST_UNROLLED_TAPS = 9


@dataclass(frozen=True, eq=False)
class Pool(Sweep):
    """Reduces the part of each window that lies within the image, which is never empty. Dilation is 1.

    With `average`, the result is divided by the number of elements; integers round away from zero at a tie.
    """

    family = "pool"
    rows: Window
    columns: Window
    reducer: Reducer
    average: bool = False

    @property
    def out_size(self) -> tuple[Length, Length]:
        return self.rows.outputs, self.columns.outputs

    @property
    def steps_per_result(self) -> Length:
        return volume(smaller(it.taps, it.length) for it in (self.rows, self.columns))

    @property
    def signature(self) -> str:
        return f"{self.reducer} {self.batch}x{self.rows}x{self.columns}x{self.depth}"


def _describe(task: Pool, target: Target, lanes: int, whole_rows: bool) -> Iterator[Launch]:
    rows, columns = task.rows, task.columns
    # A maximum may take an edge pixel again in place of padding, so its windows all have one size.
    is_uniform = task.reducer.is_idempotent or not (rows.reaches_padding or columns.reaches_padding)
    unrolls = lanes > 1 and is_uniform and rows.taps * columns.taps <= _MOST_UNROLLED_TAPS
    is_plane = whole_rows and known_equal(task.depth, 1) and columns.stride <= 2
    return task.launches(
        "pool/pool",
        target,
        lanes,
        whole_rows,
        tables={},
        scalars={**window_scalars(rows, columns), "taps_y": rows.taps, "taps_x": columns.taps},
        reducer=task.reducer,
        average=task.average,
        unrolled=(rows.taps, columns.taps) if unrolls else None,
        plane_stride=columns.stride if is_plane else 0,
    )


register(Pool, *sweep_variants(_describe))
