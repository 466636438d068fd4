"""EMBEDDING_LOOKUP and HASHTABLE_LOOKUP."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.errors import QuantizationError, ShapeError
from clbackend.ir.quant import scales_of
from clbackend.ir.values import (
    FLOAT16,
    FLOAT32,
    INT2,
    INT4,
    INT8,
    INT32,
    UINT8,
    DType,
    Shape,
    TensorType,
    Value,
)
from clbackend.kernels.copy import View
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import primitive
from clbackend.kernels.indexed import GatherRows
from clbackend.kernels.work import Work, launch
from clbackend.ops.elementwise.conversion import as_type
from clbackend.ops.helpers.checks import require_block_scales, require_dtype, require_rank, require_symmetric
from clbackend.ops.helpers.moving import copy_into, rearranged
from clbackend.ops.movement.gather import index_fault
from clbackend.ops.operator import Operator


def _require_int32_vector(owner: str, role: str, tensor: TensorType) -> None:
    require_dtype(owner, role, tensor, (INT32,))
    require_rank(owner, role, tensor, 1)


class EmbeddingLookup(Operator):
    name = "embedding_lookup"

    def configure(self, ids: TensorType, table: TensorType) -> TensorType:
        return rearranged(self.name, table, self._shape(ids, table))

    def lower(self, y: Value, ids: Value, table: Value) -> Iterator[Work]:
        fault = index_fault(self.name, "a table of {bounds[0]} rows", table.shape)
        yield GatherRows(y, table, ids, table.shape[:1], ids.size, fault=fault)

    def _shape(self, ids: TensorType, table: TensorType) -> Shape:
        _require_int32_vector(self.name, "ids", ids)
        if len(table.shape) < 2:
            raise ShapeError(f"{self.name}: the table must have rank 2 or more, not shape {table.shape}")
        return ids.size, *table.shape[1:]


@dataclass(frozen=True)
class HybridEmbeddingLookup(EmbeddingLookup):
    """Rows of integers come out as floats, by the table's own scales or else by `block_scales`."""

    takes_blocks = True

    dtype: DType = FLOAT32

    def configure(
        self, ids: TensorType, table: TensorType, block_scales: TensorType | None = None
    ) -> TensorType:
        y = TensorType(self._shape(ids, table), self.dtype)
        require_dtype(self.name, "a table to dequantize", table, (INT8, UINT8, INT4, INT2))
        require_dtype(self.name, "the result", y, (FLOAT32, FLOAT16))
        if block_scales is not None or (table.quant and table.quant.block_size):
            require_dtype(self.name, "a table with block scales", table, (INT8, INT4, INT2))
            if block_scales is not None:
                require_block_scales(self.name, "the table", table, block_scales)
        elif table.quant is None or table.quant.axis not in (None, 0):
            raise QuantizationError(f"{self.name}: the table needs one scale, or one for each row")
        else:
            require_symmetric(self.name, "the table", table.quant)
        return y

    def lower(self, y: Value, ids: Value, table: Value, block_scales: Value | None = None) -> Iterator[Work]:
        if table.quant and table.quant.block_size:
            block_scales = Value.constant(table.quant.scale)
        # Old hybrid models declare their signed weights as uint8.
        rows = Value(TensorType(y.shape, INT8 if table.dtype == UINT8 else table.dtype))
        yield from super().lower(rows, ids, table)
        if block_scales is None:
            assert table.quant is not None
            scales, blocks = Value.constant(scales_of(table.quant).astype(FLOAT32)), y
        else:
            length = table.shape[-1] // block_scales.shape[-1]
            scales, blocks = block_scales, Value(TensorType((y.size // length, length), y.dtype))
        if table.quant is None or table.quant.axis is not None:
            column = blocks.shape[:1] + (1,) * (len(blocks.shape) - 1)
            every_scale, scales = scales, Value(TensorType(column, scales.dtype))
            yield GatherRows(scales, every_scale, ids, table.shape[:1], ids.size)
        product = primitive("basic.multiply", FLOAT32, as_type(rows, FLOAT32), as_type(scales, FLOAT32))
        yield Map(blocks, as_type(product, y.dtype))
        if blocks is not y:
            yield copy_into(y, View.of(blocks))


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
