"""Sparse constants, which are made dense as they are read.

A file stores a tree with one level for each axis, and one more for each axis that is cut into blocks. A level
lists either all its indices or, like the rows of a CSR matrix, some. The stored elements are the leaves.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from clbackend import limits
from clbackend.errors import ModelError
from clbackend.importers.tflite.schemas import Schema, Table
from clbackend.importers.tflite.source import Source, damaged
from clbackend.ir.values import INT32, INT64, Array, DType, StaticShape, dense_strides

# A small file must not make the host hold huge tensors. This admits weights that are 98% zeros.
_ALLOWANCE_PER_BYTE = 64
_LEAST_ALLOWANCE = 2**26


@dataclass(frozen=True, eq=False)
class Level:
    dense_size: int
    listed: tuple[Array, Array] | None  # Segments and indices, unless the level has all its indices.


@dataclass(frozen=True, eq=False)
class Sparsity:
    order: tuple[int, ...]  # The axis of each level. The blocks' axes are numbered after the tensor's.
    blocked: (
        tuple[int, ...] | None
    )  # The axes that are cut into blocks; None where the file has no such list.
    levels: tuple[Level, ...]


class Densifier:
    def __init__(self, source: Source, schema: Schema) -> None:
        self._source, self._schema = source, schema
        self._allowance = _LEAST_ALLOWANCE + _ALLOWANCE_PER_BYTE * len(source.content)

    def dense(self, owner: str, sparsity: Sparsity, shape: StaticShape, dtype: DType, stored: Array) -> Array:
        """A read-only tensor: the elements in the bytes `stored` where `sparsity` says, else zeros."""
        nbytes = math.prod(shape) * dtype.itemsize
        limits.check_limit(f"{owner}, once dense,", nbytes, "bytes", self._allowance)
        self._allowance -= nbytes
        dense = np.zeros(math.prod(shape), dtype)
        if dense.size:
            positions = self._positions(owner, sparsity, shape)
            if stored.size != (needed := positions.size * dtype.itemsize):
                raise damaged(f"{owner} holds {stored.size} bytes, but its sparse elements take {needed}")
            dense[positions] = stored.view(dtype)
        dense.flags.writeable = False
        return dense.reshape(shape)

    def read(self, owner: str, sparsity: Table | None, shape: StaticShape) -> Sparsity | None:
        if sparsity is None:
            return None
        order, blocked = (self._source.numbers(sparsity, it) for it in ("TraversalOrder", "BlockMap"))
        if len(set(blocked)) != len(blocked) or not all(0 <= axis < len(shape) for axis in blocked):
            raise ModelError(
                f"{owner} is sparse, and its block map must name axes of {list(shape)}, once each"
            )
        count = len(shape) + len(blocked)
        if sorted(order) != list(range(count)) or self._source.length(sparsity, "DimMetadata") != count:
            raise ModelError(
                f"{owner} is sparse, and must order and describe each of its {count} levels once"
            )
        levels = (self._level(owner, it) for it in self._source.tables(sparsity, "DimMetadata"))
        return Sparsity(tuple(order), None if sparsity.BlockMapIsNone() else tuple(blocked), tuple(levels))

    def _level(self, owner: str, level: Table) -> Level:
        if level.Format() == self._schema.binding("DimensionType").DENSE:
            return Level(level.DenseSize(), None)
        segments = self._integers(owner, level.ArraySegmentsType(), level.ArraySegments())
        indices = self._integers(owner, level.ArrayIndicesType(), level.ArrayIndices())
        return Level(level.DenseSize(), (segments, indices))

    def _positions(self, owner: str, sparsity: Sparsity, shape: StaticShape) -> Array:
        """Where each leaf lies in the flat dense tensor."""
        levels = dict(zip(sparsity.order, sparsity.levels, strict=True))
        lengths, strides = list(shape), list(dense_strides(shape))
        for axis in sparsity.blocked or ():
            block = levels[len(lengths)].dense_size
            if block < 1 or shape[axis] % block:
                raise ModelError(
                    f"{owner} has an axis of {shape[axis]}, which blocks of {block} do not divide"
                )
            lengths.append(block)
            strides.append(strides[axis])
            lengths[axis], strides[axis] = shape[axis] // block, strides[axis] * block

        positions: Array = np.zeros(1, INT32)
        for axis, level in levels.items():
            positions = self._children(owner, level, positions, lengths[axis], strides[axis])
        return positions

    def _children(self, owner: str, level: Level, parents: Array, length: int, stride: int) -> Array:
        """The positions of one level's nodes. There are at most `length` for each parent."""
        if level.listed is None:
            if level.dense_size != length:
                raise ModelError(f"{owner} has a dense level of {level.dense_size}, for an axis of {length}")
            return np.ravel(parents[:, None] + np.arange(length, dtype=INT32) * stride)
        segments, indices = (it.astype(INT64) for it in level.listed)
        counts = np.diff(segments)
        is_partition = segments.size == parents.size + 1 and (segments[0], segments[-1]) == (0, indices.size)
        if not is_partition or not _within(counts, length):
            raise ModelError(
                f"{owner} has segments that do not share {indices.size} indices "
                f"among {parents.size} rows of {length}"
            )
        if not _within(indices, length - 1):
            raise ModelError(f"{owner} has a sparse index outside an axis of {length}")
        return np.asarray(np.repeat(parents, counts) + indices * stride, INT32)

    def _integers(self, owner: str, tag: int, union: Table) -> Array:
        kind = self._schema.names("SparseIndexVector").get(tag)
        if not tag or kind is None or union is None:
            raise damaged(f"{owner} has a sparse level without segments or indices")
        table = self._schema.binding(kind)()
        table.Init(union.Bytes, union.Pos)
        return self._source.vector(table, "Values", INT32).astype(INT32)


def _within(numbers: Array, greatest: int) -> bool:
    return bool(((numbers >= 0) & (numbers <= greatest)).all())
