"""What STABLEHLO_GATHER and STABLEHLO_SCATTER share: windows of an operand, whose corners indices give."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass

from clbackend.errors import ShapeError
from clbackend.ir.sizes import Length, known_equal, volume
from clbackend.ir.values import INT32, INT64, Shape, TensorType, Value, dense_strides
from clbackend.kernels.work import Work, launch
from clbackend.limits import check_indexable
from clbackend.ops.helpers.checks import require_dtype


@dataclass(frozen=True)
class IndexedWindows:
    """The axes of a stack of windows, which is a gather's result or a scatter's updates.

    Those of the stack that do not run along a window are the indices' axes, but for `vector_axis`.
    """

    window_axes: Shape  # Of the stack. They stand for the operand's axes that are not collapsed, in order.
    collapsed_axes: Shape  # Of the operand. A window has one element along each.
    indexed_axes: Shape  # Of the operand, one for each number of an index vector.
    vector_axis: int  # Of the indices. If it is their rank, each index is a vector of one.

    def check(self, owner: str, x: TensorType, indices: TensorType) -> None:
        require_dtype(owner, "indices", indices, (INT32, INT64))
        if not 0 <= self.vector_axis <= len(indices.shape):
            raise ShapeError(
                f"{owner}: index_vector_dim {self.vector_axis} does not fit indices {indices.shape}"
            )
        _require_axes(owner, "indexed", self.indexed_axes, len(x.shape))
        _require_axes(owner, "collapsed", self.collapsed_axes, len(x.shape))
        _require_axes(
            owner, "window", self.window_axes, len(self._entries(indices.shape)) + len(self.window_axes)
        )
        if len(self.window_axes) + len(self.collapsed_axes) != len(x.shape):
            raise ShapeError(
                f"{owner}: window axes {self.window_axes} and collapsed axes {self.collapsed_axes} "
                f"must be as many as the axes of shape {x.shape}"
            )
        if list(self.window_axes) != sorted(self.window_axes):
            raise ShapeError(f"{owner}: window axes {self.window_axes} must ascend")
        if (length := (*indices.shape, 1)[self.vector_axis]) != len(self.indexed_axes):
            raise ShapeError(
                f"{owner}: index vectors of {length} do not fit indexed axes {self.indexed_axes}"
            )

    def stack_shape(self, indices: Shape, window: Sequence[Length]) -> Shape:
        """`window` has a length for each window axis."""
        shape = list(self._entries(indices))
        for axis, length in zip(self.window_axes, window, strict=True):
            shape.insert(axis, length)
        return tuple(shape)

    def kept_axes(self, rank: int) -> list[int]:
        """The operand's axis for each window axis."""
        return [it for it in range(rank) if it not in self.collapsed_axes]

    def locate(
        self, owner: str, operand: Shape, indices: Value, stack: Shape, clamps: bool
    ) -> Generator[Work, None, tuple[Value, Length]]:
        """Gives the operand's row for each row of the stack, and how many rows the operand has.

        Rows are as long as windows allow. With `clamps` a window is moved until it fits; without, the rows
        that it has outside are -1.
        """
        along = dict(zip(self.window_axes, self.kept_axes(len(operand)), strict=True))
        while (
            along.get(len(stack) - 1) == (last := len(operand) - 1)
            and last not in self.indexed_axes
            and known_equal(stack[-1], operand[-1])
        ):
            stack, operand = stack[:-1], operand[:-1]
        places = Value(TensorType((volume(stack),), INT32))
        check_indexable(owner, places.type)
        pitches = dense_strides(indices.shape)
        entry_axes = (axis for axis in range(len(stack)) if axis not in along)
        entry_pitches = zip(entry_axes, self._entries(pitches), strict=True)
        yield launch(
            "indexed/windows",
            places.size,
            reads={"indices": indices},
            writes={"places": places},
            scalars={
                **{f"count{axis}": count for axis, count in enumerate(stack)},
                **{f"length{axis}": length for axis, length in enumerate(operand)},
                **{f"pitch{axis}": pitch for axis, pitch in entry_pitches},
                "vector_pitch": (*pitches, 1)[self.vector_axis],
            },
            along=tuple(along.get(axis) for axis in range(len(stack))),
            rank=len(operand),
            indexed=self.indexed_axes,
            clamps=clamps,
        )
        return places, volume(operand)

    def _entries(self, per_axis: Shape) -> Shape:
        return per_axis[: self.vector_axis] + per_axis[self.vector_axis + 1 :]


def _require_axes(owner: str, role: str, axes: Shape, rank: int) -> None:
    if len(set(axes)) != len(axes) or not all(0 <= it < rank for it in axes):
        raise ShapeError(f"{owner}: {role} axes {axes} must be distinct axes of a tensor of rank {rank}")
