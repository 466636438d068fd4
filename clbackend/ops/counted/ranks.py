"""WHERE and UNIQUE. Both choose some elements, and give each its *rank*: how many chosen ones precede it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.ir.sizes import Length, larger
from clbackend.ir.values import (
    BOOL,
    FLOAT32,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    UINT32,
    DType,
    TensorType,
    Value,
    ceil_div,
)
from clbackend.kernels.copy import View, fill
from clbackend.kernels.elementwise import Map
from clbackend.kernels.indexed import GatherRows
from clbackend.kernels.work import Work, launch
from clbackend.limits import check_indexable
from clbackend.ops.elementwise.conversion import as_type
from clbackend.ops.helpers.checks import require_dtype, require_rank
from clbackend.ops.operator import Operator

_LEAST_SPAN, _MOST_SPANS = 64, 4096


def _rank(ranks: Value, count: Value, x: Value, chosen: str) -> Iterator[Work]:
    """Each span of `x` counts its chosen elements, the counts are added up, and each span numbers its own."""
    if not x.size:
        yield fill(View.of(count), 0)
        return
    span = larger(ceil_div(x.size, _MOST_SPANS), _LEAST_SPAN)
    spans = ceil_div(x.size, span)
    counts, starts = (Value(TensorType((spans,), INT32)) for _ in range(2))
    sizes = {"size": x.size, "span": span}
    yield launch(
        "counted/rank", spans, reads={"x": x}, writes={"counts": counts}, scalars=sizes, chosen=chosen
    )
    yield launch(
        "counted/add_up",
        1,
        reads={"counts": counts},
        writes={"starts": starts, "total": count},
        scalars={"spans": spans},
    )
    yield launch(
        "counted/rank",
        spans,
        reads={"x": x, "starts": starts},
        writes={"ranks": ranks},
        scalars=sizes,
        chosen=chosen,
    )


class RankNonzero(Operator):
    """Gives the ranks, which are -1 for zeros, and the count."""

    name = "where"

    def configure(self, x: TensorType) -> tuple[TensorType, ...]:
        require_dtype(self.name, "the condition", x, (BOOL, FLOAT32, INT8, UINT8, INT32, UINT32, INT64))
        return TensorType((x.size,), INT32), TensorType((), INT32)

    def lower(self, outputs: tuple[Value, Value], x: Value) -> Iterator[Work]:
        return _rank(*outputs, x, "nonzero")


@dataclass(frozen=True)
class Coordinates(Operator):
    """Those of each ranked element."""

    name = "where"
    free_options = ("count",)

    count: Length

    def configure(self, x: TensorType, ranks: TensorType) -> TensorType:
        return TensorType((self.count, len(x.shape)), INT64)

    def lower(self, y: Value, x: Value, ranks: Value) -> Iterator[Work]:
        lengths = {f"length{axis}": it for axis, it in enumerate(x.shape)}
        yield launch(
            "counted/coordinates",
            x.size,
            reads={"ranks": ranks},
            writes={"y": y},
            scalars=lengths,
            axes=len(lengths),
        )


@dataclass(frozen=True)
class RankDistinct(Operator):
    """Ranks the first of equal elements. Gives the rank of each element's first, the ranks and the count."""

    name = "unique"

    index_type: DType = INT32

    def configure(self, x: TensorType) -> tuple[TensorType, ...]:
        require_dtype(self.name, "the input", x, (FLOAT32, INT8, UINT8, INT16, INT32, INT64))
        require_rank(self.name, "the input", x, 1)
        require_dtype(self.name, "the indices' type", TensorType((), self.index_type), (INT32, INT64))
        check_indexable(self.name, TensorType((2 * x.size,), INT32))
        return TensorType(x.shape, self.index_type), TensorType(x.shape, INT32), TensorType((), INT32)

    def lower(self, outputs: tuple[Value, ...], x: Value) -> Iterator[Work]:
        indices, ranks, count = outputs
        table, firsts = Value(TensorType((2 * x.size,), INT32)), Value(TensorType(x.shape, INT32))
        yield fill(View.of(table), -1)
        sizes = {"slots": table.size}
        yield launch("counted/find_first", x.size, reads={"x": x}, writes={"table": table}, scalars=sizes)
        yield launch(
            "counted/find_first",
            x.size,
            reads={"x": x, "table": table},
            writes={"firsts": firsts},
            scalars=sizes,
        )
        yield from _rank(ranks, count, firsts, "own index")
        if x.size:
            narrow = Value(ranks.type)
            yield GatherRows(narrow, ranks, firsts, x.shape, x.size)
            yield Map(indices, as_type(narrow, indices.dtype))


@dataclass(frozen=True)
class Ranked(Operator):
    """The ranked elements of a vector."""

    name = "unique"
    free_options = ("count",)

    count: Length

    def configure(self, x: TensorType, ranks: TensorType) -> TensorType:
        return TensorType((self.count,), x.dtype, x.quant)

    def lower(self, y: Value, x: Value, ranks: Value) -> Iterator[Work]:
        yield launch("counted/compact", x.size, reads={"x": x, "ranks": ranks}, writes={"y": y})
