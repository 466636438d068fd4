"""The host's side of one subgraph in an `Interpreter`: its tensors by index, with LiteRT's rules for them."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from clbackend.api.interpreter_types import accepted, from_protocol, protocol_dtype, to_protocol
from clbackend.api.model_runner import Planned, Runner
from clbackend.errors import Error, ShapeError
from clbackend.importers.tflite.graph_builder import InputsNeeded
from clbackend.importers.tflite.model_file import FileTensor
from clbackend.ir.dtypes import is_narrow
from clbackend.ir.values import Array, Shape
from clbackend.kernels.work import State
from clbackend.text import printable

Details = dict[str, Any]


class InterpreterError(Error, RuntimeError):
    """What LiteRT reports as a RuntimeError."""


class _Loan:
    """The base of a view of one of our arrays. It lives for as long as the view, or any slice of it."""

    def __init__(self, array: Array) -> None:
        self._array, self.__array_interface__ = array, array.__array_interface__


class SubgraphTensors:
    def __init__(self, runner: Runner, index: int) -> None:
        self._runner, self._index = runner, index
        self.subgraph = runner.network.file.subgraphs[index]
        self.loans: weakref.WeakSet[_Loan] = weakref.WeakSet()
        self._shapes = [tensor.shape for tensor in self.subgraph.tensors]
        self._arrays: dict[int, Array] = {}  # As the protocol spells them.
        self._has_narrow_tensors = any(
            it.dtype is not None and is_narrow(it.dtype) for it in self.subgraph.tensors
        )
        self._planned: Planned | None = None
        self._is_allocated = False

    def details(self, index: int) -> Details:
        tensor, shape = self._tensor(index), self._shapes[index]
        scales, zero_points, axis = tensor.stored_quantization
        zero_points = zero_points if scales.size else zero_points[:0]
        is_per_tensor = scales.size == zero_points.size == 1
        block_size = 0
        if tensor.block_scales is not None:
            scales = tensor.block_scales.ravel()
            block_size = tensor.shape[-1] // max(tensor.block_scales.shape[-1], 1)
        return {
            "name": tensor.name,
            "index": index,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(
                tensor.shape_signature if -1 in tensor.shape_signature else shape, np.int32
            ),
            "dtype": np.object_ if tensor.dtype is None else protocol_dtype(tensor.dtype).type,
            "quantization": (scales.item(), zero_points.item()) if is_per_tensor else (0.0, 0),
            "quantization_parameters": {
                "scales": scales.copy(),
                "zero_points": zero_points.astype(np.int32),
                "quantized_dimension": axis if scales.size else 0,
                "block_size": block_size,
            },
            "sparsity_parameters": {},
        }

    def resize(self, index: int, lengths: Any, strict: bool) -> None:
        given = np.array(lengths, np.int32)
        if given.ndim != 1:
            raise ShapeError(f"a shape must be a sequence of lengths, not {lengths!r}")
        shape: Shape = tuple(given.tolist())
        if index not in self.subgraph.inputs:
            raise InterpreterError(f"tensor {index} is not an input, so it cannot be resized")
        if min(shape, default=0) < 0:
            raise InterpreterError(f"tensor {index} cannot have a negative length, as in {list(shape)}")
        signature = self._tensor(index).shape_signature
        fits = len(signature) == len(shape) and all(
            a in (-1, b) for a, b in zip(signature, shape, strict=True)
        )
        if strict and not fits:
            raise InterpreterError(
                f"a strict resize changes only lengths of -1, so {list(signature)} cannot be {list(shape)}"
            )
        if shape != self._shapes[index]:
            self._shapes[index], self._is_allocated = shape, False
            self._arrays.pop(index, None)

    def allocate(self) -> None:
        if self._is_allocated:
            return
        # Where shapes follow from the contents of inputs, planning has to wait for `invoke`.
        with _as_runtime_error(), suppress(InputsNeeded):
            self._adopt(self._runner.plan(self._index, [self._shapes[it] for it in self.subgraph.inputs]))
        for index in (*self.subgraph.inputs, *self.subgraph.outputs):
            tensor, held = self._tensor(index), self._arrays.get(index)
            is_constant = tensor.data is not None and index not in self.subgraph.inputs
            if not is_constant and (held is None or held.shape != self._shapes[index]):
                self._arrays[index] = to_protocol(np.zeros(self._shapes[index], tensor.dtype))
        self._is_allocated = True
        self.reset_variables()

    def invoke(self) -> None:
        if not self._is_allocated:
            raise InterpreterError("the model is not ready: call allocate_tensors() first")
        inputs = [self._arrays[it] for it in self.subgraph.inputs]
        if self._has_narrow_tensors:
            dtypes = (self.subgraph.tensors[it].dtype for it in self.subgraph.inputs)
            inputs = list(map(from_protocol, inputs, dtypes))
        try:  # Not `_as_runtime_error`: its generator is slow with the cold caches of this path.
            planned, results = self._runner.run(self._index, inputs)
        except Error as error:
            raise InterpreterError(str(error)) from error
        if planned is not self._planned:
            self._adopt(planned)
        if self._has_narrow_tensors:
            results = [to_protocol(it) for it in results]
        self._arrays.update(zip(planned.built.output_indices, results, strict=True))

    def reset_variables(self) -> None:
        states = self._runner.network.variables.tensors
        self._runner.reset_states(state for (owner, _), state in states.items() if owner == self._index)

    def get(self, index: int) -> Array:
        return np.array(self._contents(index))

    def view(self, index: int) -> Array:
        contents = self._contents(index)
        loan = _Loan(contents)
        self.loans.add(loan)
        return np.asarray(loan).view(contents.dtype)  # The array interface has no name for bfloat16.

    def set(self, index: int, value: Any) -> None:
        tensor, array = self._tensor(index), np.asarray(value)
        owner = f"cannot set tensor {index} ({printable(tensor.name)})"
        if tensor.dtype is None or (given := accepted(owner, array, tensor.dtype)) is None:
            raise ShapeError(f"{owner}: it is {tensor.type_name.lower()}, and the value is {array.dtype}")
        if given.shape != self._shapes[index]:
            raise ShapeError(f"{owner}: its shape is {list(self._shapes[index])}, not {list(given.shape)}")
        if index in self._arrays:
            self._arrays[index][...] = given
        elif not self._is_allocated:
            raise ShapeError(f"{owner}: call allocate_tensors() first")
        elif tensor.is_variable:
            self._runner.write_state(self._state(index), from_protocol(given, tensor.dtype))
        elif tensor.data is not None:
            raise ShapeError(f"{owner}: it is a constant, and is built into the kernels' weights")

    def _contents(self, index: int) -> Array:
        tensor = self._tensor(index)
        if index in self._arrays:
            return self._arrays[index]
        if tensor.data is not None:
            return _read_only(tensor.data)
        if not self._is_allocated:
            raise ShapeError(f"tensor {index} has no contents: call allocate_tensors() first")
        if tensor.is_variable:
            return _read_only(self._runner.read_state(self._state(index)))
        value = self._planned.built.values.get(index) if self._planned else None
        if value is None or value.data is None:
            raise ShapeError(
                f"tensor {index} has no contents: inner tensors are kept only after invoke(), "
                "and with experimental_preserve_all_tensors=True"
            )
        return _read_only(value.data)

    def _adopt(self, planned: Planned) -> None:
        self._planned = planned
        for index, value in planned.built.values.items():
            self._shapes[index] = value.shape

    def _state(self, index: int) -> State:
        state = self._runner.network.variables.tensors.get((self._index, index))
        if state is None:
            raise ShapeError(f"tensor {index} has no contents: no operator uses this variable")
        return state

    def _tensor(self, index: int) -> FileTensor:
        if not 0 <= operator.index(index) < len(self.subgraph.tensors):
            raise ShapeError(f"there is no tensor {index}; the model has {len(self.subgraph.tensors)}")
        return self.subgraph.tensors[index]


def _read_only(contents: Array) -> Array:
    """For what is not ours to change: a write through a view would not reach the device."""
    view = to_protocol(contents).view()
    view.flags.writeable = False
    return view


@contextmanager
def _as_runtime_error() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise InterpreterError(str(error)) from error
