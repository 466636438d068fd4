"""The resize family: each output pixel blends up to four input pixels, by tables that the host computes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from clbackend.ir.sizes import Length, Size, example_of, is_free, reaches, smaller
from clbackend.ir.values import INT16, INT32, Array, DType, TensorType, Value, ceil_div
from clbackend.kernels.cpu.sizing import cpu_share
from clbackend.kernels.expression import Result
from clbackend.kernels.sweep import Sweep, sweep_variants
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_cpu, register
from clbackend.kernels.work import Launch, launch, tabulated
from clbackend.storable import storable
from clbackend.threads import cached_property

FRACTION_BITS = 10
# Bytes weighted twice by fractions of this many bits still fit a float's 24, with a half added.
_LOSSLESS_FRACTION_BITS = 7
_MOST_PLANE_DEPTH = 2  # With three channels, vectors of those are as fast.
_PLANE_ROWS = 8, 16  # Of a work-item: enough to share their corners, and few enough for the first cache.


@dataclass(frozen=True, eq=False)
class Sampling:
    """Output o lies `fraction[o]` of the way from `lower[o]` to `upper[o]`.

    Fractions are float32, or int32 with FRACTION_BITS bits. With None, the output is input `lower[o]`.
    """

    lower: Array
    upper: Array
    fraction: Array | None = None

    def table(self, pitch: int) -> Array:
        """For each output: both inputs' offsets, the next output with other inputs, and the fraction."""
        outputs = np.arange(self.lower.size)
        ends = np.append(np.flatnonzero(np.diff(self.lower) | np.diff(self.upper)) + 1, outputs.size)
        following = ends[np.searchsorted(ends, outputs, "right")]
        fraction = np.zeros_like(outputs) if self.fraction is None else self.fraction.view(INT32)
        columns = [self.lower * pitch, self.upper * pitch, following, fraction]
        return np.stack(columns, axis=1).astype(INT32)


Sampler = Callable[[int, int], Sampling] | Size  # Of a length and its outputs. It may differ between calls.


@dataclass(frozen=True, eq=False)
class ResizedAxis:
    length: Length
    outputs: Length
    sample: Sampler

    @property
    def is_static(self) -> bool:
        return not any(map(is_free, (self.length, self.outputs, self.sample)))

    @cached_property
    def sampling(self) -> Sampling:
        """For free lengths, that of an example, which tells only the type of the fractions."""
        sample: Callable[[int, int], Sampling] = self.sample.example if is_free(self.sample) else self.sample
        return sample(example_of(self.length), example_of(self.outputs))

    @property
    def is_whole(self) -> bool:
        """Whether each output is known to lie right on an input."""
        return self.sampling.fraction is None or (self.is_static and not self.sampling.fraction.any())

    @property
    def is_identity(self) -> bool:
        if not self.is_static or self.length != self.outputs:
            return False
        return self.is_whole and np.array_equal(self.sampling.lower, np.arange(int(self.length)))

    def table(self, pitch: Length) -> Value:
        described = TensorType((self.outputs, 4), INT32)
        return tabulated(described, _table, self.sample, self.length, self.outputs, pitch)

    def element_table(self, depth: Length) -> Value:
        """Three rows, for each channel of each output: both inputs' offsets, and the fraction."""
        described = TensorType((3, self.outputs * depth), INT32)
        return tabulated(described, _element_table, self.sample, self.length, self.outputs, depth)

    def __str__(self) -> str:
        return f"{self.length}>{self.outputs}"


@storable
def _table(sample: Callable[[int, int], Sampling], length: int, outputs: int, pitch: int) -> Array:
    return sample(length, outputs).table(pitch)


@storable
def _element_table(sample: Callable[[int, int], Sampling], length: int, outputs: int, depth: int) -> Array:
    lower, upper, _, fraction = _table(sample, length, outputs, depth).repeat(depth, axis=0).T
    channels = np.tile(np.arange(depth, dtype=INT32), outputs)
    return np.stack([lower + channels, upper + channels, fraction])


def blending_method(rows: ResizedAxis, columns: ResizedAxis, dtype: DType) -> str:
    """The cheapest arithmetic that gives the reference's result."""
    down, across = rows.sampling.fraction, columns.sampling.fraction
    if down is None or across is None:
        return "nearest"
    if down.dtype == INT32:
        return "fixed"
    steps = np.concatenate([down, across]) * 2**_LOSSLESS_FRACTION_BITS
    is_lossless = rows.is_static and columns.is_static and not (steps % 1).any()
    return "separable" if dtype.kind == "f" or is_lossless else "corners"


@dataclass(frozen=True, eq=False)
class Resize(Sweep):
    """The result has the type of `x`. Integers round to nearest, ties away from zero."""

    family = "resize"
    rows: ResizedAxis
    columns: ResizedAxis

    @property
    def out_size(self) -> tuple[Length, Length]:
        return self.rows.outputs, self.columns.outputs

    @property
    def method(self) -> str:
        return blending_method(self.rows, self.columns, self.x.dtype)

    @property
    def steps_per_result(self) -> int:
        return 1 if self.method == "nearest" else 4

    @property
    def most_gpu_lanes(self) -> int:
        """Four corners of 16 lanes would fill a Mali's registers, and so would 4 lanes of 64-bit sums."""
        if self.method == "nearest":
            return 16
        return 2 if self.x.dtype == INT16 else 8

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


def _plane_settings(task: Resize, target: Target) -> list[Settings]:
    is_narrow = not is_free(task.depth) and task.depth <= _MOST_PLANE_DEPTH
    return [{"lanes": 16}, {"lanes": 8}] if is_narrow and isinstance(task.epilogue, Result) else []


def _suits_planes(task: Resize, lanes: int) -> Length:
    return reaches(task.columns.outputs * task.depth, lanes)


def _emit_planes(task: Resize, target: Target, lanes: int) -> Iterator[Launch]:
    rows, pitch = task.batch * task.rows.outputs, task.columns.length * task.depth
    span = smaller(cpu_share(rows, target, _PLANE_ROWS[0]), _PLANE_ROWS[1])
    sizes = {"rows": rows, "span": span, "out_height": task.rows.outputs}
    sizes |= {"length": task.columns.outputs * task.depth, "image_size": task.rows.length * pitch}
    tables = {"row_table": task.rows.table(pitch), "column_table": task.columns.element_table(task.depth)}
    yield launch(
        "resize/planes",
        ceil_div(rows, span),
        reads={"x": task.x, **tables},
        writes={"y": task.y},
        scalars=sizes,
        group=1,
        lanes=lanes,
        method=task.method,
        bits=FRACTION_BITS,
    )


_PLANES = Variant("planes", _emit_planes, _plane_settings, on_cpu, _suits_planes)
register(Resize, _PLANES, *sweep_variants(_describe))
