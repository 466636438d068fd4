"""Read and check the tensors of a model file."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from clbackend import limits
from clbackend.errors import ModelError, QuantizationError, UnsupportedError
from clbackend.importers.tflite.blockwise import Blocks
from clbackend.importers.tflite.file import TfliteTensor
from clbackend.importers.tflite.schemas import Schema, Table
from clbackend.importers.tflite.source import Source, checked_index, damaged
from clbackend.importers.tflite.sparsity import Densifier
from clbackend.ir import values
from clbackend.ir.constants import Constant
from clbackend.ir.dtypes import bits_of, kind_of, packed_size, unpacked
from clbackend.ir.quant import Quant, fitted
from clbackend.ir.values import Array, DType, StaticShape
from clbackend.text import printable

StoredQuantization = tuple[Array, Array, int]

DTYPES: dict[str, DType] = {
    "BFLOAT16": values.BFLOAT16,
    "BOOL": values.BOOL,
    "COMPLEX64": values.COMPLEX64,
    "COMPLEX128": values.COMPLEX128,
    "FLOAT8_E4M3FN": values.FLOAT8_E4M3FN,
    "FLOAT8_E5M2": values.FLOAT8_E5M2,
    "FLOAT16": values.FLOAT16,
    "FLOAT32": values.FLOAT32,
    "FLOAT64": values.FLOAT64,
    "INT2": values.INT2,
    "INT4": values.INT4,
    "INT8": values.INT8,
    "INT16": values.INT16,
    "INT32": values.INT32,
    "INT64": values.INT64,
    "UINT4": values.UINT4,
    "UINT8": values.UINT8,
    "UINT16": values.UINT16,
    "UINT32": values.UINT32,
    "UINT64": values.UINT64,
}
_NO_BYTES = np.frombuffer(b"", np.uint8)
_NO_QUANTIZATION: StoredQuantization = (np.frombuffer(b"", np.float32), np.frombuffer(b"", np.int64), 0)


class TensorReader:
    def __init__(self, source: Source, schema: Schema, model: Table) -> None:
        self._source, self._schema, self._model = source, schema, model
        self._buffer_count = source.length(model, "Buffers")
        self._constants: dict[tuple[int, DType, int], Constant] = {}  # Tensors may share a buffer.
        self._densifier = Densifier(source, schema)

    def read(self, tables: Iterable[Table], written: Container[int]) -> tuple[TfliteTensor, ...]:
        """A subgraph's tensors. `written` has the indices of its inputs and of its operators' outputs."""
        tensors, blockwise = [], {}
        for index, table in enumerate(tables):
            quantization = table.Quantization()
            tensors.append(self._tensor(table, quantization, index, index in written))
            if quantization and quantization.DetailsType():
                blockwise[index] = self._blocks(_owner(index, tensors[index].name), quantization)
        for index, blocks in blockwise.items():
            quant = blocks.quant_for(_owner(index, tensors[index].name), tensors[index], tensors)
            self._source.charge(quant.scale.nbytes)
            tensors[index] = replace(tensors[index], quant=quant)
        return tuple(tensors)

    def _tensor(self, tensor: Table, quantization: Table, index: int, is_written: bool) -> TfliteTensor:
        name = self._source.text(tensor.Name())
        owner = _owner(index, name)
        if storage := self._schema.unsupported_storage(tensor):
            raise UnsupportedError(f"{owner} is {storage}, which is not supported")
        type_number, is_variable = tensor.Type(), tensor.IsVariable()
        type_name = self._schema.names("TensorType").get(type_number, f"TYPE_{type_number}")
        dtype = DTYPES.get(type_name)
        shape, shape_signature = self._shapes(owner, tensor, dtype, is_written and not is_variable)
        stored = self._stored_quantization(quantization)
        sparsity = self._densifier.read(owner, tensor.Sparsity(), shape)
        if sparsity is None:
            contents = self._contents(owner, tensor.Buffer(), shape, dtype)
        elif is_written or is_variable or dtype is None or bits_of(dtype) < 8:
            raise UnsupportedError(f"{owner} is sparse, so it must be a constant of 8 bits or more")
        else:
            stored_bytes = self._bytes(owner, tensor.Buffer())
            contents = Constant.of(
                self._densifier.dense(owner, sparsity, shape, dtype, stored_bytes), object()
            )
        if dtype is not None and 0 in shape and not (is_written or is_variable):
            contents = Constant.of(
                np.frombuffer(b"", dtype)
            )  # An empty constant has no bytes to be known by.
        quant = _usable_quant(owner, stored, shape, dtype)
        return TfliteTensor(
            name,
            shape,
            shape_signature,
            type_name,
            dtype,
            quant,
            contents,
            stored_quantization=stored,
            is_variable=is_variable,
            sparsity=sparsity,
        )

    def _shapes(
        self, owner: str, tensor: Table, dtype: DType | None, is_written: bool
    ) -> tuple[StaticShape, StaticShape]:
        vectors = [self._source.view(tensor, field, np.int32) for field in ("Shape", "ShapeSignature")]
        limits.check_limit(owner, max(map(len, vectors)), "axes", limits.MAX_RANK)
        shape, signature = (tuple(vector.tolist()) for vector in vectors)
        if min(shape, default=0) < 0:
            raise damaged(f"{owner} has a negative length in its shape {list(shape)}")
        if signature and (len(signature) != len(shape) or min(signature) < -1):
            raise damaged(f"{owner} has shape {list(shape)}, but shape signature {list(signature)}")
        # An empty axis must not excuse the others, whose strides are computed all the same.
        extent = math.prod(length or 1 for length in shape) * (1 if dtype is None else dtype.itemsize)
        may_be_scores = is_written and dtype is not None and dtype.kind in "fb" and 0 not in shape
        limits.check_limit(
            owner, extent, "bytes", limits.MAX_UNSTORED_BYTES if may_be_scores else limits.MAX_TENSOR_BYTES
        )
        return shape, signature or shape

    def _blocks(self, owner: str, quantization: Table) -> Blocks:
        tag = quantization.DetailsType()
        kind = self._schema.quantization_details().get(tag, f"an unknown kind ({tag}) of")
        if kind != "blockwise":
            raise UnsupportedError(f"{owner} has {kind} quantization, which is not supported")
        return Blocks.read(quantization.Details())

    def _stored_quantization(self, table: Table) -> StoredQuantization:
        if table is None or table.DetailsType():
            return _NO_QUANTIZATION
        scales = self._source.vector(table, "Scale", np.float32)
        return scales, self._source.vector(table, "ZeroPoint", np.int64), table.QuantizedDimension()

    def _bytes(self, owner: str, buffer_index: int) -> Array:
        if buffer_index == 0:  # Empty by convention, and some files leave it out.
            return _NO_BYTES
        buffer = self._model.Buffers(checked_index(owner, "buffer", buffer_index, self._buffer_count))
        stored = self._source.outside(owner, buffer.Offset(), buffer.Size())
        return self._source.view(buffer, "Data", np.uint8) if stored is None else stored

    def _contents(
        self, owner: str, buffer_index: int, shape: StaticShape, dtype: DType | None
    ) -> Constant | None:
        stored = self._bytes(owner, buffer_index)
        if dtype is None or not stored.size:
            return None
        count = math.prod(shape)
        needed = packed_size(count, dtype)
        if stored.size != needed:
            raise damaged(f"{owner} holds {stored.size} bytes, but {dtype}{list(shape)} takes {needed}")
        key = buffer_index, dtype, count
        if key not in self._constants:
            if bits_of(dtype) < 8 or not stored.view(dtype).flags.aligned:
                # Unpacking at most quadruples this. Charging that would refuse a file of 2-bit weights.
                self._source.charge(stored.nbytes)
            self._constants[key] = Constant(partial(_elements, stored, dtype, count), key)
        return self._constants[key]


def _elements(stored: Array, dtype: DType, count: int) -> tuple[Array]:
    """In place, unless they are packed or misaligned."""
    elements = np.require(unpacked(stored, dtype)[:count], None, "A")
    elements.flags.writeable = False
    return (elements,)


def _owner(index: int, name: str) -> str:
    return f"tensor {index} ({printable(name)})" if name else f"tensor {index}"


def _usable_quant(
    owner: str, stored: StoredQuantization, shape: StaticShape, dtype: DType | None
) -> Quant | None:
    scales, zero_points, axis = stored
    # Converters leave parameters on float tensors, and write scale 0 for "not quantized".
    if dtype is None or kind_of(dtype) not in "iu" or scales.tolist() in ([], [0]):
        return None
    if len(shape) == 1:
        axis = 0  # A depthwise convolution's bias often carries the axis of its weights.
    try:
        quant = Quant(scales, zero_points if zero_points.size else 0, axis if scales.size > 1 else None)
        return fitted(quant, shape, dtype, "Quant")
    except QuantizationError as error:
        raise ModelError(f"{owner} has invalid quantization: {str(error).removeprefix('Quant: ')}") from None
