"""Running LiteRT, and the rewriting that lets it run what it otherwise cannot."""

from __future__ import annotations

import importlib
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import flatbuffers
import numpy as np

from clbackend.api.interpreter_types import from_protocol, to_protocol
from clbackend.errors import UnsupportedError
from clbackend.importers.model_file import ModelFile
from clbackend.importers.tflite.file import TfliteFile
from clbackend.importers.tflite.schemas import SCHEMAS
from clbackend.importers.tflite.tensor_reader import DTYPES
from clbackend.ir.dtypes import packed
from clbackend.ir.values import INT2, Array, DType
from clbackend.substitution.finder import import_original

_TRANSPOSE_BIAS = "Convolution2DTransposeBias"
_HADAMARD = b"aeq.hadamard_rotation"


def litert(module: str) -> Any:
    try:
        return import_original(f"ai_edge_litert.{module}")
    except ImportError as error:
        raise UnsupportedError(
            "comparing needs LiteRT: run pip install '.[verify]' in a clone of clbackend"
        ) from error


def set_tensor(interpreter: Any, index: int, array: Array) -> None:
    if array.dtype != INT2:
        interpreter.set_tensor(index, to_protocol(array))
    elif not array.ndim:
        raise UnsupportedError("LiteRT has no way to set a scalar of int2")
    elif array.size:  # It sets no int2 tensor, but lends out the packed bytes of one that has axes.
        stored = packed(array)
        interpreter.tensor(index)().reshape(-1).view(np.uint8)[: stored.size] = stored


def get_tensor(interpreter: Any, index: int, dtype: DType | None) -> Array:
    details = interpreter._get_tensor_details(index, subgraph_index=0)
    if 0 in details["shape"]:  # It gives no empty tensor.
        return np.empty(details["shape"], dtype or details["dtype"])
    return from_protocol(interpreter.get_tensor(index), dtype)


def tensor_dtypes(content: bytes) -> list[DType | None]:
    """Of the main graph's tensors. LiteRT's own details do not tell the narrow types from int8."""
    graph = SCHEMAS["tflite"].binding("Model").GetRootAs(content).Subgraphs(0)
    names = SCHEMAS["tflite"].names("TensorType")
    return [DTYPES.get(names.get(graph.Tensors(it).Type(), "")) for it in range(graph.TensorsLength())]


def resolver_for(content: bytes) -> str:
    """The reference's name, unless the model has an operator that only LiteRT's optimized kernels run."""
    model = SCHEMAS["tflite"].binding("Model").GetRootAs(content)
    opcodes = [model.OperatorCodes(it) for it in range(model.OperatorCodesLength())]
    has_rotation = any(it.CustomCode() == _HADAMARD for it in opcodes)
    if has_rotation or any(it and it.DetailsType() for it in _product_quantizations(model, opcodes)):
        return "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    return "BUILTIN_REF"


def _product_quantizations(model: Any, opcodes: Sequence[Any]) -> Iterator[Any]:
    """The quantization table of each FULLY_CONNECTED's weights. Blockwise ones have details."""
    schema = SCHEMAS["tflite"]
    names = [schema.names("BuiltinOperator").get(schema.builtin_code(it)) for it in opcodes]
    for graph in map(model.Subgraphs, range(model.SubgraphsLength())):
        for operator in map(graph.Operators, range(graph.OperatorsLength())):
            is_product = names[operator.OpcodeIndex()] == "FULLY_CONNECTED"
            if is_product and operator.InputsLength() > 1 and operator.Inputs(1) >= 0:
                yield graph.Tensors(operator.Inputs(1)).Quantization()


class Session:
    """One LiteRT interpreter, whose state carries over between runs.

    It runs the reference kernels and keeps every tensor, or with `xnnpack` takes LiteRT's default path.
    """

    def __init__(self, content: bytes, xnnpack: bool) -> None:
        module = litert("interpreter")
        self._dtypes = tensor_dtypes(content)
        with _as_unsupported():
            self._interpreter = module.Interpreter(
                model_content=content,
                experimental_op_resolver_type=module.OpResolverType[
                    "AUTO" if xnnpack else resolver_for(content)
                ],
                experimental_preserve_all_tensors=not xnnpack,
            )

    def run(self, inputs: Sequence[Array], wanted: Iterable[int]) -> dict[int, Array]:
        interpreter = self._interpreter
        given = list(zip(interpreter.get_input_details(), inputs, strict=True))
        with _as_unsupported():
            for details, array in given:
                if tuple(details["shape"]) != array.shape:
                    interpreter.resize_tensor_input(details["index"], array.shape)
            interpreter.allocate_tensors()
            for details, array in given:
                set_tensor(interpreter, details["index"], array)
            interpreter.invoke()
            return {index: get_tensor(interpreter, index, self._dtypes[index]) for index in wanted}


@contextmanager
def _as_unsupported() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        raise UnsupportedError(f"LiteRT cannot run this model: {error}") from error


def for_litert(file: ModelFile) -> bytes:
    """The model as LiteRT's reference takes it. Every tensor keeps its index."""
    assert isinstance(file, TfliteFile)
    content = bytes(file.content)
    if file.format == "circle":
        tables = importlib.import_module(f"{SCHEMAS['circle'].package}.Model")
        model = tables.ModelT.InitFromObj(tables.Model.GetRootAs(content))
        _renumber_tensors(model, file)
        content = _packed(model, content)
    if any(it.name == _TRANSPOSE_BIAS for subgraph in file.subgraphs for it in subgraph.operators):
        schema = litert("schema_py_generated")
        model = schema.ModelT.InitFromPackedBuf(content)
        for stored, subgraph in zip(file.subgraphs, model.subgraphs, strict=True):
            for known, operator in zip(stored.operators, subgraph.operators or (), strict=True):
                if known.name == _TRANSPOSE_BIAS:
                    _make_transpose_conv(schema, model, subgraph, operator, known.custom_options)
        content = _packed(model, content)
    return content


def _renumber_tensors(model: Any, file: ModelFile) -> None:
    """circle has numbers of its own for uint4 and for blockwise quantization."""
    schema = litert("schema_py_generated")
    for stored, subgraph in zip(file.subgraphs, model.subgraphs, strict=True):
        for known, tensor in zip(stored.tensors, subgraph.tensors or (), strict=True):
            tensor.type = getattr(schema.TensorType, known.type_name, tensor.type)
            if known.quant and known.quant.block_size:
                tensor.quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization


def _make_transpose_conv(
    schema: Any, model: Any, subgraph: Any, operator: Any, custom_options: bytes
) -> None:
    """The reference resolver lacks MediaPipe's operator, which is TRANSPOSE_CONV in another order."""
    opcode, buffer, shape = schema.OperatorCodeT(), schema.BufferT(), schema.TensorT()
    opcode.builtinCode = opcode.deprecatedBuiltinCode = schema.BuiltinOperator.TRANSPOSE_CONV
    buffer.data = np.array(subgraph.tensors[operator.outputs[0]].shape, np.int32).view(np.uint8)
    shape.shape, shape.type, shape.buffer = [4], schema.TensorType.INT32, len(model.buffers)

    options = schema.TransposeConvOptionsT()
    padding, options.strideW, options.strideH = struct.unpack_from("<3i", custom_options)
    options.padding = schema.Padding.SAME if padding == 1 else schema.Padding.VALID
    x, weights, *bias = operator.inputs
    operator.inputs = [len(subgraph.tensors), weights, x, *bias]
    operator.opcodeIndex, operator.customOptions = len(model.operatorCodes), None
    operator.builtinOptionsType, operator.builtinOptions = schema.BuiltinOptions.TransposeConvOptions, options

    model.operatorCodes.append(opcode)
    model.buffers.append(buffer)
    subgraph.tensors.append(shape)


def _packed(model: Any, original: bytes) -> bytes:
    model.version = 3
    for buffer in model.buffers or ():
        if buffer.offset > 1:  # Outside the flatbuffer, where repacking would lose it.
            buffer.data = np.frombuffer(original, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    builder = flatbuffers.Builder(len(original))
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
