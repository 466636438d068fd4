"""EMBEDDING_LOOKUP_SPARSE."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.errors import ShapeError
from clbackend.ir.sizes import Length
from clbackend.ir.values import FLOAT32, INT32, Shape, TensorType, Value
from clbackend.kernels.copy import View, fill
from clbackend.kernels.elementwise import Map
from clbackend.kernels.indexed import GatherRows
from clbackend.kernels.ordered.scatter import ScatterRows
from clbackend.kernels.work import Work
from clbackend.ops.elementwise.functions import combined
from clbackend.ops.elementwise.rounded import quotient, square_root
from clbackend.ops.helpers.checks import require_choice, require_dtype, require_rank
from clbackend.ops.helpers.moving import copy_into, require_lengths
from clbackend.ops.helpers.scattering import Placement
from clbackend.ops.movement.gather import index_fault
from clbackend.ops.operator import Operator

COMBINERS = ("sum", "mean", "sqrtn")


@dataclass(frozen=True)
class EmbeddingLookupSparse(Operator):
    """`ids` and `weights` are entries of a sparse tensor of `dense_shape`, whose last axis is combined."""

    name = "embedding_lookup_sparse"
    free_options = ("dense_shape",)
    dense_shape: Shape
    combiner: str = "sum"

    def configure(
        self, ids: TensorType, indices: TensorType, weights: TensorType, table: TensorType
    ) -> TensorType:
        require_choice(self.name, "combiner", self.combiner, COMBINERS)
        for role, tensor in (("ids", ids), ("indices", indices)):
            require_dtype(self.name, role, tensor, (INT32,))
        for role, tensor in (("weights", weights), ("the table", table)):
            require_dtype(self.name, role, tensor, (FLOAT32,))
        require_rank(self.name, "ids", ids, 1)
        require_lengths(self.name, "dense_shape", self.dense_shape[:-1])
        if not self.dense_shape or len(table.shape) < 2:
            raise ShapeError(
                f"{self.name}: dense_shape {self.dense_shape} needs an axis, and the table {table.shape} two"
            )
        wanted = (ids.size, len(self.dense_shape))
        if (indices.shape, weights.shape) != (wanted, ids.shape):
            raise ShapeError(
                f"{self.name}: indices and weights must have shapes {wanted} and {ids.shape}, "
                f"not {indices.shape} and {weights.shape}"
            )
        return TensorType((*self.dense_shape[:-1], *table.shape[1:]), FLOAT32)

    def lower(self, y: Value, ids: Value, indices: Value, weights: Value, table: Value) -> Iterator[Work]:
        entries, depth = ids.size, len(self.dense_shape) - 1
        if not entries:
            yield fill(View.of(y), 0)
            return
        leading = Value(TensorType((entries, depth), INT32))
        yield copy_into(leading, View.of(indices).slice(1, 0, depth))
        places = yield from Placement(self.name, leading, entries, y.shape, depth).locate()
        rows, width = math.prod(y.shape[:depth]), math.prod(y.shape[depth:])
        found, weighted, factors = _floats(entries, width), _floats(entries, width), _floats(entries, 1)
        fault = index_fault(self.name, "the rows of a table of shape {bounds}", table.shape)
        yield GatherRows(found, table, ids, table.shape[:1], entries, fault=fault)
        yield copy_into(factors, View.of(weights))
        yield Map(weighted, combined("multiply", found, factors))
        sums = y if self.combiner == "sum" else Value(y.type)
        yield fill(View.of(sums), 0)
        yield ScatterRows(sums, weighted, places, rows, width, "sum")
        if sums is y:
            return
        terms = factors if self.combiner == "mean" else _floats(entries, 1)
        if terms is not factors:
            yield Map(terms, combined("multiply", factors, factors))
        # A row without entries is divided by 1.
        totals, zeros = _floats(*y.shape[:depth], *[1] * len(table.shape[1:])), _floats(entries)
        yield fill(View.of(totals), 1)
        yield fill(View.of(zeros), 0)
        yield ScatterRows(totals, zeros, places, rows, 1, "replace")
        yield ScatterRows(totals, terms, places, rows, 1, "sum")
        yield Map(y, quotient(sums, totals if terms is factors else square_root(totals)))


def _floats(*shape: Length) -> Value:
    return Value(TensorType(shape, FLOAT32))
