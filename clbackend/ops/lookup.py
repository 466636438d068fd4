"""EMBEDDING_LOOKUP and HASHTABLE_LOOKUP."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.errors import QuantizationError, ShapeError
from clbackend.families.elementwise import Map
from clbackend.families.indexed import GatherRows
from clbackend.kernels.expression import step
from clbackend.kernels.steps import Work, launch
from clbackend.ops.checks import require_dtype, require_rank, require_symmetric
from clbackend.ops.gather import index_fault
from clbackend.ops.moving import rearranged
from clbackend.ops.operator import Operator
from clbackend.quant import scales_of
from clbackend.values import FLOAT32, INT8, INT32, UINT8, TensorType, Value


def _require_int32_vector(owner: str, role: str, tensor: TensorType) -> None:
    require_dtype(owner, role, tensor, (INT32,))
    require_rank(owner, role, tensor, 1)


@dataclass(frozen=True)
class EmbeddingLookup(Operator):
    name = "embedding_lookup"
    dequantize: bool = False  # The hybrid form: 8-bit rows come out as float32.

    def configure(self, ids: TensorType, table: TensorType) -> TensorType:
        _require_int32_vector(self.name, "ids", ids)
        if len(table.shape) < 2:
            raise ShapeError(f"{self.name}: the table must have rank 2 or more, not shape {table.shape}")
        shape = (ids.size, *table.shape[1:])
        if not self.dequantize:
            return rearranged(self.name, table, shape)
        require_dtype(self.name, "a table to dequantize", table, (INT8, UINT8))
        if table.quant is None or table.quant.axis not in (None, 0):
            raise QuantizationError(f"{self.name}: the table needs one scale, or one for each row")
        require_symmetric(self.name, "the table", table.quant)
        return TensorType(shape, FLOAT32)

    def lower(self, y: Value, ids: Value, table: Value) -> Iterator[Work]:
        # Old hybrid models declare their signed weights as uint8, so both types are read as int8.
        rows = Value(TensorType(y.shape, INT8)) if self.dequantize else y
        fault = index_fault(self.name, f"a table of {table.shape[0]} rows")
        yield GatherRows(rows, table, ids, table.shape[:1], ids.size, fault=fault)
        if self.dequantize:
            assert table.quant is not None
            scales = Value.constant(scales_of(table.quant).astype(FLOAT32))
            if table.quant.axis is not None:
                all_scales, scales = (
                    scales,
                    Value(TensorType((ids.size,) + (1,) * (len(y.shape) - 1), FLOAT32)),
                )
                yield GatherRows(scales, all_scales, ids, table.shape[:1], ids.size)
            yield Map(
                y, step("basic.multiply", FLOAT32, step("basic.convert", FLOAT32, rows, to="float"), scales)
            )


@dataclass(frozen=True)
class HashtableLookup(Operator):
    """The row of each key that is found among the sorted `keys`, else zeros; and which were found."""

    name = "hashtable_lookup"

    def configure(self, wanted: TensorType, keys: TensorType, table: TensorType) -> tuple[TensorType, ...]:
        _require_int32_vector(self.name, "the look-ups", wanted)
        _require_int32_vector(self.name, "the keys", keys)
        if table.shape[:1] != keys.shape:
            raise ShapeError(f"{self.name}: {keys.size} keys need as many rows of values, not {table.shape}")
        return rearranged(self.name, table, (wanted.size, *table.shape[1:])), TensorType(wanted.shape, UINT8)

    def lower(self, outputs: tuple[Value, Value], wanted: Value, keys: Value, table: Value) -> Iterator[Work]:
        (y, hits), positions = outputs, Value(TensorType(wanted.shape, INT32))
        yield launch(
            "indexed/search",
            wanted.size,
            reads={"wanted": wanted, "keys": keys},
            writes={"positions": positions, "hits": hits},
            scalars={"count": keys.size},
        )
        yield GatherRows(y, table, positions, keys.shape, wanted.size)
