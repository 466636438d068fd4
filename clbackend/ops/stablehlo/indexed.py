"""STABLEHLO_GATHER and STABLEHLO_SCATTER."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.errors import ShapeError
from clbackend.ir.values import FLOAT32, FLOAT64, Shape, TensorType, Value
from clbackend.kernels.copy import View
from clbackend.kernels.elementwise import Map
from clbackend.kernels.indexed import GatherRows
from clbackend.kernels.ordered.scatter import ScatterRows
from clbackend.kernels.work import Work
from clbackend.ops.elementwise.base import COMPUTABLE, HALVES
from clbackend.ops.elementwise.conversion import as_type
from clbackend.ops.helpers.checks import require_choice, require_dtype, require_same_dtype
from clbackend.ops.helpers.moving import copy_into, rearranged, require_one_per_axis, require_same_quant
from clbackend.ops.operator import Operator
from clbackend.ops.stablehlo.windows import IndexedWindows

# With the name that each has in kernels.
_FUNCTIONS = {"replace": "replace", "add": "sum", "mul": "product", "min": "min", "max": "max"}


@dataclass(frozen=True)
class StablehloGather(Operator):
    """A window that would reach outside is moved until it fits."""

    name = "stablehlo_gather"
    free_options = ("slice_sizes",)
    axes: IndexedWindows
    slice_sizes: Shape

    def configure(self, x: TensorType, indices: TensorType) -> TensorType:
        self.axes.check(self.name, x, indices)
        require_one_per_axis(self.name, "slice_sizes", self.slice_sizes, x)
        sizes, kept = self.slice_sizes, self.axes.kept_axes(len(x.shape))
        if not all(0 <= size <= length for size, length in zip(sizes, x.shape, strict=True)):
            raise ShapeError(f"{self.name}: slice_sizes {sizes} must lie within shape {x.shape}")
        if any(sizes[it] != 1 for it in self.axes.collapsed_axes):
            raise ShapeError(f"{self.name}: slice_sizes {sizes} must be 1 along each collapsed axis")
        return rearranged(self.name, x, self.axes.stack_shape(indices.shape, [sizes[it] for it in kept]))

    def lower(self, y: Value, x: Value, indices: Value) -> Iterator[Work]:
        places, rows = yield from self.axes.locate(self.name, x.shape, indices, y.shape, clamps=True)
        yield GatherRows(y, x, places, (rows,), places.size)


@dataclass(frozen=True)
class StablehloScatter(Operator):
    """Updates take effect in their row-major order. Each that falls outside is left out."""

    name = "stablehlo_scatter"
    axes: IndexedWindows
    function: str
    ignores_quant: bool = False  # A model may mix scales, since the reference lets it.

    def configure(self, x: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
        require_choice(self.name, "function", self.function, _FUNCTIONS)
        require_same_dtype(self.name, x, updates)
        if not self.ignores_quant:
            require_same_quant(self.name, x, updates)
        moved = (FLOAT64,) if self.function == "replace" else ()
        require_dtype(self.name, f"for {self.function!r}, the input", x, (*COMPUTABLE, *HALVES, *moved))
        self.axes.check(self.name, x, indices)
        window = [updates.shape[it] if it < len(updates.shape) else 1 for it in self.axes.window_axes]
        if updates.shape != (wanted := self.axes.stack_shape(indices.shape, window)):
            raise ShapeError(f"{self.name}: updates must have shape {wanted}, not {updates.shape}")
        return rearranged(self.name, x, x.shape, same_axes=True)

    def lower(self, y: Value, x: Value, indices: Value, updates: Value) -> Iterator[Work]:
        if y.dtype in HALVES:  # They are rounded once, after the last update.
            wide_y, wide_x, wide_updates = (Value(TensorType(it.shape, FLOAT32)) for it in (y, x, updates))
            yield Map(wide_x, as_type(x, FLOAT32))
            yield Map(wide_updates, as_type(updates, FLOAT32))
            yield from self.lower(wide_y, wide_x, indices, wide_updates)
            yield Map(y, as_type(wide_y, y.dtype))
            return
        yield copy_into(y, View.of(x))
        if updates.size:
            places, rows = yield from self.axes.locate(
                self.name, x.shape, indices, updates.shape, clamps=False
            )
            yield ScatterRows(y, updates, places, rows, y.size // rows, _FUNCTIONS[self.function])
