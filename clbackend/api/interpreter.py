"""A replacement for the `Interpreter` of LiteRT and tflite_runtime."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, cast

from clbackend.api.context import Context, resolve
from clbackend.api.interpreter_subgraph import Details, InterpreterError, SubgraphTensors
from clbackend.api.network import Network
from clbackend.errors import ModelError, ShapeError, UnsupportedError
from clbackend.importers.source import ModelSource
from clbackend.ir.values import Array

if TYPE_CHECKING:
    from clbackend.importers.tflite.file import TfliteFile


class OpResolverType(enum.Enum):
    """Accepted for LiteRT's sake. Whichever is chosen, results are those of BUILTIN_REF."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class RefusedModelError(UnsupportedError, RuntimeError, ValueError):
    """LiteRT raises one or the other of these built-in types, depending on what it lacks."""


class Interpreter:
    """Runs a model on an OpenCL device, through LiteRT's protocol. Like LiteRT's, it serves one thread.

    Of the options, only `experimental_preserve_all_tensors` and `context` have an effect.
    No device is opened before `allocate_tensors`, or the call of a signature runner.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Any = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: Any = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        *,
        context: Context | None = None,
    ) -> None:
        # By name, because a script may still take the enumeration from LiteRT.
        if getattr(experimental_op_resolver_type, "name", None) not in OpResolverType.__members__:
            raise ShapeError(f"{experimental_op_resolver_type!r} is not an OpResolverType")
        if num_threads is not None and not (isinstance(num_threads, int) and num_threads >= 1):
            raise ShapeError(f"num_threads must be an integer of at least 1, not {num_threads!r}")
        source = model_path or model_content
        if not source or (model_path and model_content):
            raise ModelError("give either model_path or model_content")
        try:
            if (opened := ModelSource(source, is_parsed=True)).format == "onnx":
                raise ModelError("this is an ONNX model; use clb.load, or clbackend.onnxruntime")
            network = Network(opened)
        except UnsupportedError as error:
            raise RefusedModelError(str(error)) from error
        network.keep()
        if context is not None:
            resolve(context)  # Refuses what is not a Context.
        compiled = cache(
            lambda: network.on(resolve(context), keeps_every_tensor=experimental_preserve_all_tensors)
        )
        file = cast("TfliteFile", network.file)
        self._signatures = file.signatures
        self._subgraphs = [SubgraphTensors(compiled, *it) for it in enumerate(file.subgraphs)]
        self._main = self._subgraphs[0]

    def allocate_tensors(self) -> None:
        """Plan for the current input shapes, and build the kernels, those of every signature too."""
        self._check_no_views()
        self._main.allocate()
        for signature in self._signatures.values():
            self._subgraphs[signature.subgraph].compile()

    def resize_tensor_input(self, input_index: int, tensor_size: Any, strict: bool = False) -> None:
        """With `strict`, only lengths that the shape signature marks -1 may change."""
        self._check_no_views()
        self._main.resize(input_index, tensor_size, strict)

    def invoke(self) -> None:
        self._check_no_views()
        self._main.invoke()

    def reset_all_variables(self) -> None:
        """Reset variable tensors. As in LiteRT, resource variables keep their contents."""
        self._main.reset_variables()

    def get_input_details(self) -> list[Details]:
        return [self._main.details(index) for index in self._main.subgraph.inputs]

    def get_output_details(self) -> list[Details]:
        return [self._main.details(index) for index in self._main.subgraph.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        tensors = self._subgraph(subgraph_index)
        return [tensors.details(index) for index in range(len(tensors.subgraph.tensors))]

    def num_subgraphs(self) -> int:
        return len(self._subgraphs)

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        """Copy `value`, which must have exactly the tensor's type and shape."""
        self._main.set(tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """A copy of the tensor."""
        return (self._subgraph(subgraph_index) if subgraph_index else self._main).get(tensor_index)

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a writable view of the tensor. Keep the function, never the view."""
        return lambda: self._main.view(tensor_index)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            name: {"inputs": sorted(signature.inputs), "outputs": sorted(signature.outputs)}
            for name, signature in self._signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """The key may be left out where the model has just one signature."""
        if signature_key is None and len(self._signatures) == 1:
            (signature_key,) = self._signatures
        return SignatureRunner(self, signature_key)

    # These four are private in LiteRT too, but programs call them.

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return {
            name: {"inputs": dict(sorted(it.inputs.items())), "outputs": dict(sorted(it.outputs.items()))}
            for name, it in self._signatures.items()
        }

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int = 0) -> Details:
        return self._subgraph(int(subgraph_index)).details(int(tensor_index))

    def _get_op_details(self, op_index: int) -> Details:
        return self._main.operator_details(int(op_index))

    def _get_ops_details(self) -> list[Details]:
        return [self._get_op_details(index) for index in range(len(self._main.subgraph.operators))]

    def _subgraph(self, index: int) -> SubgraphTensors:
        if not 0 <= index < len(self._subgraphs):
            raise ShapeError(f"there is no subgraph {index}; the model has {len(self._subgraphs)}")
        return self._subgraphs[index]

    def _check_no_views(self) -> None:
        if self._main.loans:
            raise InterpreterError(
                "a view of the interpreter's data is still held, and would go stale; "
                "keep the function that tensor() returns, not the array"
            )


class InterpreterWithCustomOps(Interpreter):
    """The registerers are not called, so custom operators must be ours or `clb.custom_operator`'s."""

    def __init__(self, custom_op_registerers: Any = None, **options: Any) -> None:
        super().__init__(**options)


class SignatureRunner:
    """Called with an array for each input by name, it resizes as needed, and gives the outputs by name."""

    def __init__(self, interpreter: Interpreter | None = None, signature_key: str | None = None) -> None:
        if interpreter is None:
            raise ModelError("a SignatureRunner needs an Interpreter")
        signatures = interpreter._signatures
        if signature_key is None or signature_key not in signatures:
            raise ModelError(f"the model has no signature {signature_key!r}; it has {list(signatures)}")
        signature = signatures[signature_key]
        self._subgraph_index = signature.subgraph  # Programs pass this to `get_tensor`.
        self._tensors = interpreter._subgraph(signature.subgraph)
        self._inputs, self._outputs = (
            dict(sorted(it.items())) for it in (signature.inputs, signature.outputs)
        )

    def __call__(self, /, **inputs: Array) -> dict[str, Array]:
        if inputs.keys() != self._inputs.keys():
            raise ShapeError(f"the signature's inputs are {list(self._inputs)}, not {list(inputs)}")
        for name, array in inputs.items():
            self._tensors.resize(self._inputs[name], array.shape, strict=False)
        self._tensors.allocate()
        for name, array in inputs.items():
            self._tensors.set(self._inputs[name], array)
        self._tensors.invoke()
        return {name: self._tensors.get(index) for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._tensors.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._tensors.details(index) for name, index in self._outputs.items()}
