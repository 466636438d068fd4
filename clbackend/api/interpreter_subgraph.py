"""The host's side of one subgraph in an `Interpreter`: its tensors by index, with LiteRT's rules for them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from clbackend.api.interpreter_types import accepted, from_protocol, protocol_dtype, to_protocol
from clbackend.api.translation import Translation
from clbackend.errors import Error, ShapeError
from clbackend.execution.function import Call
from clbackend.execution.model import CompiledModel
from clbackend.execution.plan import Plan
from clbackend.finalizers import WeakKeys, WeakSet
from clbackend.ir.dtypes import is_narrow
from clbackend.ir.state import Variable
from clbackend.ir.values import Array, Shape, StaticShape, Value
from clbackend.text import printable
from clbackend.threads import cached_property

if TYPE_CHECKING:
    from clbackend.importers.tflite.file import TfliteSubgraph, TfliteTensor
    from clbackend.importers.tflite.sparsity import Sparsity

Details = dict[str, Any]


class InterpreterError(Error, RuntimeError):
    """What LiteRT reports as a RuntimeError."""


as_runtime_error = Translation({Error: InterpreterError})


class _Loan:
    """The base of a view of one of our arrays. It lives for as long as the view, or any slice of it."""

    def __init__(self, array: Array) -> None:
        self._array, self.__array_interface__ = array, array.__array_interface__


class SubgraphTensors:
    def __init__(self, on_device: Callable[[], CompiledModel], index: int, subgraph: TfliteSubgraph) -> None:
        self._on_device, self._index, self.subgraph = on_device, index, subgraph
        self.loans: WeakSet[_Loan] = WeakSet()
        self._input_shapes = {it: subgraph.tensors[it].shape for it in subgraph.inputs}
        self._arrays: dict[int, Array] = {}  # As the protocol spells them.
        self._has_narrow_tensors = any(
            it.dtype is not None and is_narrow(it.dtype) for it in self.subgraph.tensors
        )
        self._prepared: Call | None = None  # It serves every `invoke` until the next resize.
        self._calls: Sequence[Call] = ()
        self._values: WeakKeys[Plan, Mapping[int, Value]] = WeakKeys()
        self._is_allocated = False

    @cached_property
    def _compiled(self) -> CompiledModel:
        """The first use opens the device, which a process that is forked later cannot use."""
        return self._on_device()

    def details(self, index: int) -> Details:
        tensor, shape = self._tensor(index), self.shape(index)
        scales, zero_points, axis = tensor.stored_quantization
        zero_points = zero_points if scales.size else zero_points[:0]
        is_per_tensor = scales.size == zero_points.size == 1
        block_size = 0
        if tensor.quant and tensor.quant.block_size:
            scales, block_size = tensor.quant.scale.ravel(), tensor.quant.block_size
        return {
            "name": tensor.name,
            "index": index,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(
                tensor.shape_signature if -1 in tensor.shape_signature else shape, np.int32
            ),
            "dtype": _scalar_type(tensor),
            "quantization": (scales.item(), zero_points.item()) if is_per_tensor else (0.0, 0),
            "quantization_parameters": {
                "scales": scales.copy(),
                "zero_points": zero_points.astype(np.int32),
                "quantized_dimension": axis if scales.size else 0,
                "block_size": block_size,
            },
            "sparsity_parameters": _sparsity_details(tensor.sparsity) if tensor.sparsity else {},
        }

    def operator_details(self, index: int) -> Details:
        if not 0 <= index < len(self.subgraph.operators):
            raise ShapeError(f"there is no operator {index}; the model has {len(self.subgraph.operators)}")
        node = self.subgraph.operators[index]
        return {
            "index": index,
            "op_name": node.name,
            "inputs": np.array([-1 if it is None else it for it in node.inputs], np.int32),
            "outputs": np.array(node.outputs, np.int32),
            "operand_types": [_scalar_type(self._tensor(it)) for it in node.inputs if it is not None],
            "result_types": [_scalar_type(self._tensor(it)) for it in node.outputs],
        }

    def resize(self, index: int, lengths: Any, strict: bool) -> None:
        given = np.array(lengths, np.int32)
        if given.ndim != 1:
            raise ShapeError(f"a shape must be a sequence of lengths, not {lengths!r}")
        shape: StaticShape = tuple(given.tolist())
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
        if shape != self.shape(index):
            self._input_shapes[index], self._is_allocated = shape, False
            self._arrays.pop(index, None)

    def compile(self) -> None:
        """Build the kernels for the current input shapes, if the model can take them."""
        compiled = self._compiled  # A device that fails to open raises its own error.
        with as_runtime_error:
            compiled.compile(self._index, tuple(self._input_shapes.values()))

    def allocate(self) -> None:
        if self._is_allocated:
            return
        self.compile()
        # Where shapes follow from the contents of inputs, planning has to wait for `invoke`.
        with as_runtime_error:
            call = self._compiled.prepare(self._index, list(self._input_shapes.values()))
        self._prepared, self._calls = call, () if call is None else (call,)
        for index in (*self.subgraph.inputs, *self.subgraph.outputs):
            tensor, held = self._tensor(index), self._arrays.get(index)
            is_constant = tensor.contents is not None and index not in self.subgraph.inputs
            if not is_constant and (held is None or held.shape != self.shape(index)):
                self._arrays[index] = to_protocol(np.zeros(self.shape(index), tensor.dtype))
        self._is_allocated = True
        self.reset_variables()

    def invoke(self) -> None:
        if not self._is_allocated:
            raise InterpreterError("the model is not ready: call allocate_tensors() first")
        inputs = [*map(self._arrays.__getitem__, self.subgraph.inputs)]
        if self._has_narrow_tensors:
            dtypes = (self.subgraph.tensors[it].dtype for it in self.subgraph.inputs)
            inputs = list(map(from_protocol, inputs, dtypes))
        try:
            if call := self._prepared:
                results, indices = self._compiled.run_whole(call, inputs), call.output_indices
            else:
                results, indices, self._calls = self._compiled.run(self._index, inputs)
        except Error:
            with as_runtime_error:  # Entered only now, since a small model would notice the cost.
                raise
        if self._has_narrow_tensors:
            results = [to_protocol(it) for it in results]
        for position, index in enumerate(indices):
            self._arrays[index] = results[position]

    def reset_variables(self) -> None:
        if not self._is_allocated:
            return  # Allocating resets them.
        variables = self._compiled.outline.variables
        self._compiled.reset_states(key for key in variables if key[0] == self._index)

    def get(self, index: int) -> Array:
        return self._arrays[index].copy() if index in self._arrays else np.array(self.contents(index))

    def view(self, index: int) -> Array:
        contents = self.contents(index)
        loan = _Loan(contents)
        self.loans.add(loan)
        return np.asarray(loan).view(contents.dtype)  # The array interface has no name for bfloat16.

    def set(self, index: int, value: Any) -> None:
        held, array = None if self._has_narrow_tensors else self._arrays.get(index), np.asarray(value)
        if held is not None and held.dtype is array.dtype and held.shape == array.shape:
            held[...] = array
            return
        tensor = self._tensor(index)
        owner = f"cannot set tensor {index} ({printable(tensor.name)})"
        if tensor.dtype is None or (given := accepted(owner, array, tensor.dtype)) is None:
            raise ShapeError(f"{owner}: it is {tensor.type_name.lower()}, and the value is {array.dtype}")
        if given.shape != self.shape(index):
            raise ShapeError(f"{owner}: its shape is {list(self.shape(index))}, not {list(given.shape)}")
        if index in self._arrays:
            self._arrays[index][...] = given
        elif not self._is_allocated:
            raise ShapeError(f"{owner}: call allocate_tensors() first")
        elif tensor.is_variable:
            self._compiled.write_state(self._state(index), from_protocol(given, tensor.dtype))
        elif tensor.contents is not None:
            raise ShapeError(f"{owner}: it is a constant, and is built into the kernels' weights")

    def contents(self, index: int) -> Array:
        tensor = self._tensor(index)
        if index in self._arrays:
            return self._arrays[index]
        if (data := tensor.data) is not None:
            return _read_only(data)
        if not self._is_allocated:
            raise ShapeError(f"tensor {index} has no contents: call allocate_tensors() first")
        if tensor.is_variable:
            return _read_only(self._compiled.read_state(self._state(index)))
        value = next((it[index] for it in map(self._values_of, self._calls) if index in it), None)
        if value is None or not value.is_constant:
            raise ShapeError(
                f"tensor {index} has no contents: inner tensors are kept only after invoke(), "
                "and with experimental_preserve_all_tensors=True"
            )
        return _read_only(value.data)

    def shape(self, index: int) -> Shape:
        if index in self._input_shapes:
            return self._input_shapes[index]
        for call in self._calls:
            if index in call.output_indices:
                return call.plan.output_types[call.output_indices.index(index)].shape
        if self.subgraph.tensors[index].contents is None:
            for values in map(self._values_of, self._calls):
                if index in values:
                    return values[index].shape
        return self._arrays[index].shape if index in self._arrays else self.subgraph.tensors[index].shape

    def _values_of(self, call: Call) -> Mapping[int, Value]:
        """The inner tensors, which few programs ask about."""
        if call.plan not in self._values:
            self._values[call.plan] = self._compiled.graph_of(call).values
        return self._values[call.plan]

    def _state(self, index: int) -> Variable:
        state = self._compiled.outline.variables.get((self._index, index))
        if state is None:
            raise ShapeError(f"tensor {index} has no contents: no operator uses this variable")
        return state

    def _tensor(self, index: int) -> TfliteTensor:
        if not 0 <= operator.index(index) < len(self.subgraph.tensors):
            raise ShapeError(f"there is no tensor {index}; the model has {len(self.subgraph.tensors)}")
        return self.subgraph.tensors[index]


def _scalar_type(tensor: TfliteTensor) -> type:
    return np.object_ if tensor.dtype is None else protocol_dtype(tensor.dtype).type


def _sparsity_details(sparsity: Sparsity) -> Details:
    levels = [
        {"format": 0, "dense_size": it.dense_size}
        if it.listed is None
        else {"format": 1, "array_segments": it.listed[0].copy(), "array_indices": it.listed[1].copy()}
        for it in sparsity.levels
    ]
    blocks = {} if sparsity.blocked is None else {"block_map": np.array(sparsity.blocked, np.int32)}
    return {"traversal_order": np.array(sparsity.order, np.int32), **blocks, "dim_metadata": levels}


def _read_only(contents: Array) -> Array:
    """For what is not ours to change: a write through a view would not reach the device."""
    view = to_protocol(contents).view()
    view.flags.writeable = False
    return view
