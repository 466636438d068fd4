"""What the operators that send rows to indexed places have in common."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from clbackend.ir.sizes import Length, volume
from clbackend.ir.values import INT32, INT64, Array, Shape, TensorType, Value, dense_strides
from clbackend.kernels.ordered.scatter import ScatterRows
from clbackend.kernels.work import Fault, Work, launch

_UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "product": np.multiply, "max": np.fmax, "min": np.fmin}


@dataclass(frozen=True)
class Placement:
    """`indices` has `entries` entries, with an index for each of the first `depth` axes of `shape`."""

    owner: str
    indices: Value
    entries: Length
    shape: Shape
    depth: int
    skips_negatives: bool = False
    ascends: bool = False  # Whether the indices must.

    def locate(self) -> Generator[Work, None, Value]:
        """Gives the row of each entry."""
        places = Value(TensorType((self.entries,), INT32))
        yield launch(
            "ordered/locate",
            self.entries,
            reads={"indices": self.indices},
            writes={"places": places, "fault": self._stray}
            | ({"disorder": self._disorder} if self.ascends else {}),
            scalars={f"length{axis}": length for axis, length in enumerate(self.shape[: self.depth])},
            depth=self.depth,
            skips_negatives=self.skips_negatives,
        )
        return places

    def scatter(self, y: Value, x: Value, operation: str) -> Generator[Work, None, None]:
        """Combine the rows of `x` with what `y` holds."""
        if self.entries:
            places = yield from self.locate()
            yield ScatterRows(y, x, places, *self.rows_and_width, operation)

    def on_host(self, background: Array, x: Array, operation: str) -> Array:
        """`scatter` for constants, into a tensor full of `background`."""
        indices: Array = self.indices.data.reshape(self.entries, self.depth).astype(INT64)
        if self.ascends and (falls := np.flatnonzero(np.diff(indices.ravel()) < 0)).size:
            raise self._disorder.error(falls[0] + 1)
        kept = (indices >= 0).all(1) | (not self.skips_negatives)
        indices, lengths = indices[kept], self.shape[: self.depth]
        if (outside := indices[(indices < 0) | (indices >= np.array(lengths, INT64))]).size:
            raise self._stray.error(outside[0])
        places = indices @ np.array(dense_strides(lengths), INT64)
        result = np.full(self.rows_and_width, background)
        rows = x.reshape(self.entries, result.shape[1])[kept]
        if operation == "replace":
            result[places] = rows
        else:
            _UFUNCS[operation].at(result, places, rows)
        return result.reshape(self.shape)

    @property
    def rows_and_width(self) -> tuple[Length, Length]:
        return volume(self.shape[: self.depth]), volume(self.shape[self.depth :])

    @property
    def _stray(self) -> Fault:
        message = f"{self.owner}: index {{}} is out of range for its axis of shape {{bounds}}"
        return Fault(message=message, bounds=self.shape)

    @property
    def _disorder(self) -> Fault:
        return Fault(message=f"{self.owner}: ids must ascend, but the one at position {{}} falls")
