"""A replacement for LiteRT's `CompiledModel`, on our `Interpreter`."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from clbackend.api.compiled_model_options import Environment, HardwareAccelerator, Options
from clbackend.api.context import Context
from clbackend.api.interpreter import Interpreter
from clbackend.api.interpreter_subgraph import Details, InterpreterError, SubgraphTensors, as_runtime_error
from clbackend.errors import ShapeError
from clbackend.ir.values import Array, DType, Shape
from clbackend.text import printable

Item = TypeVar("Item")

_PLACEHOLDER = "<placeholder signature>"  # LiteRT's key for the main graph of a file that has no signature.
_HOST_MEMORY = 1  # Its number for that kind of buffer.


class TensorBuffer:
    """Memory on the host. As in LiteRT, it is read and written as bytes, from its start."""

    def __init__(self, array: Array) -> None:
        self._held: Array | None = array

    @classmethod
    def create_from_host_memory(cls, data_array: Array) -> TensorBuffer:
        """Shares the array's memory."""
        if not isinstance(data_array, np.ndarray) or not data_array.flags.c_contiguous:
            raise ShapeError("a TensorBuffer shares the memory of a C-contiguous array")
        return cls(data_array.reshape(-1))

    def write(self, data_array: Array) -> None:
        if not isinstance(data_array, np.ndarray):
            raise ShapeError(f"a TensorBuffer takes an array, not {type(data_array).__name__}")
        self._view(data_array.shape, _checked(data_array.dtype))[...] = data_array

    def read(self, num_elements: int, output_dtype: Any) -> Array:
        return self._view((int(num_elements),), _checked(np.dtype(output_dtype))).copy()

    def get_tensor_details(self) -> Details:
        return {"dtype": self._array.dtype.name, "shape": list(self._array.shape)}

    def destroy(self) -> None:
        self._held = None

    @property
    def _array(self) -> Array:
        if self._held is None:
            raise ShapeError("the TensorBuffer has been destroyed")
        return self._held

    def _view(self, shape: Shape, dtype: DType) -> Array:
        if (nbytes := math.prod(shape) * dtype.itemsize) > self._array.nbytes:
            raise InterpreterError(
                f"{dtype}{list(shape)} takes {nbytes} bytes, but the TensorBuffer has {self._array.nbytes}"
            )
        return np.ndarray(shape, dtype, self._array.reshape(-1).view(np.uint8))


class _Signature(NamedTuple):
    """Its inputs and outputs are tensors' indices by name, in the subgraph's order."""

    key: str
    tensors: SubgraphTensors
    inputs: dict[str, int]
    outputs: dict[str, int]


class CompiledModel:
    """Runs a model on an OpenCL device, whatever accelerator is asked for. It serves one thread."""

    def __init__(self, interpreter: Interpreter, environment: Environment | None) -> None:
        self._environment = environment or Environment.create()
        self._signatures = _signatures_of(interpreter)
        interpreter.allocate_tensors()

    @classmethod
    def from_file(
        cls,
        model_path: str | os.PathLike[str],
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
        *,
        context: Context | None = None,
    ) -> CompiledModel:
        with as_runtime_error:
            return cls(Interpreter(model_path, context=context), environment)

    @classmethod
    def from_buffer(
        cls,
        model_data: bytes,
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
        *,
        context: Context | None = None,
    ) -> CompiledModel:
        with as_runtime_error:
            return cls(Interpreter(model_content=model_data, context=context), environment)

    @property
    def environment(self) -> Environment:
        return self._environment

    def is_fully_accelerated(self) -> bool:
        return True

    def get_num_signatures(self) -> int:
        return len(self._signatures)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {it.key: {"inputs": list(it.inputs), "outputs": list(it.outputs)} for it in self._signatures}

    def get_signature_by_index(self, index: int) -> Details:
        key = self._at(index).key
        return {"key": key, **self.get_signature_list()[key]}

    def get_signature_index(self, key: str) -> int:
        """-1 if there is none of that name."""
        return next((index for index, it in enumerate(self._signatures) if it.key == key), -1)

    def get_input_tensor_details(self, signature_key: str) -> dict[str, Details]:
        _, tensors, inputs, _ = self._named(signature_key)
        return {name: _details(tensors, index) for name, index in inputs.items()}

    def get_output_tensor_details(self, signature_key: str) -> dict[str, Details]:
        _, tensors, _, outputs = self._named(signature_key)
        tensors.allocate()
        return {name: _details(tensors, index) for name, index in outputs.items()}

    def get_input_buffer_requirements(self, input_index: int, signature_index: int = 0) -> Details:
        return _requirements(_item("input", self.create_input_buffers(signature_index), input_index))

    def get_output_buffer_requirements(self, output_index: int, signature_index: int = 0) -> Details:
        return _requirements(_item("output", self.create_output_buffers(signature_index), output_index))

    def create_input_buffers(self, signature_index: int) -> list[TensorBuffer]:
        return [_buffer(it) for it in self.get_input_tensor_details(self._at(signature_index).key).values()]

    def create_output_buffers(self, signature_index: int) -> list[TensorBuffer]:
        return [_buffer(it) for it in self.get_output_tensor_details(self._at(signature_index).key).values()]

    def create_input_buffer_by_name(self, signature_key: str, input_name: str) -> TensorBuffer:
        return _buffer(_item("input", self.get_input_tensor_details(signature_key), input_name))

    def create_output_buffer_by_name(self, signature_key: str, output_name: str) -> TensorBuffer:
        return _buffer(_item("output", self.get_output_tensor_details(signature_key), output_name))

    def resize_input_tensor(
        self, input_index: int, dims: Sequence[int], signature_index: int = 0, strict: bool = True
    ) -> None:
        key, _, inputs, _ = self._at(signature_index)
        self.resize_input_tensor_by_name(key, _item("input", list(inputs), input_index), dims, strict)

    def resize_input_tensor_by_name(
        self, signature_key: str, input_name: str, dims: Sequence[int], strict: bool = True
    ) -> None:
        _, tensors, inputs, _ = self._named(signature_key)
        with as_runtime_error:
            tensors.resize(_item("input", inputs, input_name), list(dims), strict)

    def run_by_index(
        self,
        signature_index: int,
        input_buffers: Sequence[TensorBuffer],
        output_buffers: Sequence[TensorBuffer],
    ) -> None:
        key, _, inputs, outputs = self._at(signature_index)
        if (len(input_buffers), len(output_buffers)) != (len(inputs), len(outputs)):
            raise InterpreterError(
                f"the signature has {len(inputs)} inputs and {len(outputs)} outputs, "
                f"not {len(input_buffers)} and {len(output_buffers)}"
            )
        self.run_by_name(
            key,
            dict(zip(inputs, input_buffers, strict=True)),
            dict(zip(outputs, output_buffers, strict=True)),
        )

    def run_by_name(
        self,
        signature_key: str,
        input_map: Mapping[str, TensorBuffer],
        output_map: Mapping[str, TensorBuffer],
    ) -> None:
        """Inputs take their buffers' shapes, where the file allows. One that is left out stays as it is."""
        _, tensors, inputs, outputs = self._named(signature_key)
        if output_map.keys() != outputs.keys():
            raise InterpreterError(f"the signature's outputs are {list(outputs)}, not {list(output_map)}")
        given = {_item("input", inputs, name): buffer for name, buffer in input_map.items()}
        with as_runtime_error:
            for index, buffer in given.items():
                shape, current = buffer._array.shape, tensors.shape(index)
                if shape != current and len(shape) == len(current):
                    tensors.resize(index, shape, strict=True)
            tensors.allocate()
            for index, buffer in given.items():
                held = tensors.contents(index)
                tensors.set(index, buffer._view(held.shape, held.dtype))
            tensors.invoke()
        for name, index in outputs.items():
            result = tensors.contents(index)
            output_map[name]._view(result.shape, result.dtype)[...] = result

    def close(self) -> None:
        self._signatures = []

    def __enter__(self) -> CompiledModel:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _at(self, index: int) -> _Signature:
        return _item("signature", self._open_signatures(), index)

    def _named(self, key: str) -> _Signature:
        return _item("signature", {it.key: it for it in self._open_signatures()}, key)

    def _open_signatures(self) -> list[_Signature]:
        if not self._signatures:
            raise InterpreterError("the CompiledModel has been closed")
        return self._signatures


class _NoSuchItem(InterpreterError, ValueError):
    """LiteRT raises one or the other of these built-in types."""


def _signatures_of(interpreter: Interpreter) -> list[_Signature]:
    signatures = []
    for key, exported in interpreter._signatures.items():
        tensors = interpreter._subgraph(exported.subgraph)
        inputs = _in_order(exported.inputs, tensors.subgraph.inputs)
        signatures.append(
            _Signature(key, tensors, inputs, _in_order(exported.outputs, tensors.subgraph.outputs))
        )
    if signatures:
        return signatures
    main = interpreter._main.subgraph
    inputs, outputs = (_by_name(interpreter._main, side) for side in (main.inputs, main.outputs))
    return [_Signature(_PLACEHOLDER, interpreter._main, inputs, outputs)]


def _in_order(named: Mapping[str, int], indices: Sequence[int]) -> dict[str, int]:
    return {name: index for index in indices for name, found in named.items() if found == index}


def _by_name(tensors: SubgraphTensors, indices: Sequence[int]) -> dict[str, int]:
    """Tensors may share a name, or have none, and must still have a buffer each."""
    named: dict[str, int] = {}
    for position, index in enumerate(indices):
        name = tensors.subgraph.tensors[index].name
        named[f"{name}:{position}" if name in named else name] = index
    return named


def _item(kind: str, among: Sequence[Item] | Mapping[Any, Item], key: Any) -> Item:
    keys = list(among) if isinstance(among, Mapping) else list(range(len(among)))
    if key not in keys:
        raise _NoSuchItem(printable(f"there is no {kind} {key!r}; the model has {keys}", limit=400))
    return among[key]


def _details(tensors: SubgraphTensors, index: int) -> Details:
    details = tensors.details(index)
    dtype, shape = np.dtype(details["dtype"]).name, details["shape"].tolist()
    return {"name": details["name"], "index": index, "dtype": dtype, "shape": shape}


def _buffer(details: Details) -> TensorBuffer:
    return TensorBuffer(np.zeros(details["shape"], details["dtype"]))


def _requirements(buffer: TensorBuffer) -> Details:
    return {"buffer_size": buffer._array.nbytes, "supported_types": [_HOST_MEMORY]}


def _checked(dtype: DType) -> DType:
    """NumPy's default type is refused, as in LiteRT: its bytes would be taken for float32's."""
    if dtype == np.float64 or dtype.hasobject:
        raise ShapeError(f"a TensorBuffer holds no {dtype}")
    return dtype
