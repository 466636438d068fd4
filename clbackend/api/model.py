"""Whole models on the device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from clbackend.api.context import Context, resolve
from clbackend.api.model_inputs import TensorInfo, checked, in_order
from clbackend.api.model_plan import ModelPlan
from clbackend.api.model_runner import Runner
from clbackend.api.tensor import Tensor
from clbackend.errors import ModelError, ShapeError
from clbackend.execution.executable import Executable
from clbackend.importers.tflite.graph_builder import declared_type
from clbackend.importers.tflite.network import Network
from clbackend.importers.tflite.reader import PathOrBytes, read_model
from clbackend.text import printable

NamedTensors = Sequence[tuple[str, int]]  # With the file's index of each.


class Signature:
    """One way into a model, which `Model.signature` gives. It shares the model's state and weights."""

    def __init__(self, runner: Runner, subgraph: int, inputs: NamedTensors, outputs: NamedTensors) -> None:
        network = runner.network
        self._runner, self._subgraph = runner, subgraph
        self.inputs, self.outputs = (describe(network, subgraph, side) for side in (inputs, outputs))
        self._namings = [[name for name, _ in inputs]]
        # A signature may list its tensors in another order than its subgraph does.
        stored, indices = network.file.subgraphs[subgraph], [index for _, index in inputs]
        self._input_order = _positions(stored.inputs, indices)
        self._output_order = _positions([index for _, index in outputs], stored.outputs)
        self._keeps_order = indices == list(stored.inputs) and [it for _, it in outputs] == list(
            stored.outputs
        )

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        """Run on one array for each input, or on one mapping by name, and return a tuple of new arrays.

        If any input is a Tensor, so are the outputs, and the call does not wait for the device.
        """
        if self._keeps_order and len(inputs) == len(self.inputs):
            for it, info in zip(inputs, self.inputs, strict=True):
                is_ready = type(it) is np.ndarray and it.dtype == info.dtype and it.flags.c_contiguous
                if not (is_ready and it.ndim == len(info.shape)):
                    break
            else:
                return tuple(self._runner.run(self._subgraph, inputs)[1])
        given = self._checked(inputs)
        results: Sequence[Any]
        if any(isinstance(it, Tensor) for it in given):
            results = self._runner.enqueue(self._subgraph, given)
        else:
            _, results = self._runner.run(self._subgraph, given)
        return tuple([results[it] for it in self._output_order])

    def plan(self, *inputs: Any) -> ModelPlan:
        """The kernels, and where each operator runs: for these inputs, or else for the latest."""
        if not inputs:
            return ModelPlan.of(executable_of(self).plan)
        given = self._checked(inputs)
        return ModelPlan.of(
            self._runner.plan(self._subgraph, [it.shape for it in given], given).executable.plan
        )

    def __reduce__(self) -> NoReturn:
        raise TypeError("a model lives on the device, and cannot be pickled; load it in each process")

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{it.dtype}{list(it.shape)}" for it in side) for side in (self.inputs, self.outputs)
        )
        return f"{type(self).__name__}({inputs} -> {outputs})"

    def _checked(self, inputs: Sequence[Any]) -> list[Any]:
        """The inputs, in the subgraph's order."""
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            inputs = in_order(inputs[0], self._namings)
        if len(inputs) != len(self.inputs):
            raise ShapeError(f"the model takes {len(self.inputs)} inputs, not {len(inputs)}")
        return [checked(inputs[it], self.inputs[it], self._runner.context) for it in self._input_order]


class Model(Signature):
    """A model on a device, which `clb.load` gives. Calling it runs its main graph. Threads may share it."""

    def __init__(self, runner: Runner) -> None:
        file = runner.network.file
        main = file.subgraphs[0]
        inputs, outputs = (
            [(main.tensors[it].name, it) for it in side] for side in (main.inputs, main.outputs)
        )
        super().__init__(runner, 0, inputs, outputs)
        for signature in file.signatures.values():
            if signature.subgraph == 0:
                names = {index: name for name, index in signature.inputs.items()}
                self._namings.append([names[index] for index in main.inputs])
        if 0 in runner.network.stored:
            runner.latest(0)

    @property
    def context(self) -> Context:
        return self._runner.context

    @property
    def signatures(self) -> tuple[str, ...]:
        return tuple(network_of(self).file.signatures)

    def signature(self, name: str) -> Signature:
        """The entry point that the file exports as `name`. It is called as the model is."""
        if name not in self.signatures:
            names = ", ".join(f"'{printable(it)}'" for it in self.signatures) or "none"
            raise ModelError(f"the model has no signature {name!r}; it has {names}")
        found = network_of(self).file.signatures[name]
        return Signature(self._runner, found.subgraph, [*found.inputs.items()], [*found.outputs.items()])

    def reset(self) -> None:
        """Put all state back to what it was when the model was loaded."""
        self._runner.reset()

    def close(self) -> None:
        """Release the model's device memory. Outputs that it has returned stay valid."""
        self._runner.close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def load(path_or_bytes: PathOrBytes, *, context: Context | None = None, precision: str = "fp32") -> Model:
    """Read a .tflite or .circle model, and build its kernels.

    `precision="fp16"` allows float16 arithmetic in float models, on devices that have it.
    """
    network = Network(read_model(path_or_bytes))  # First, so that refusing a file needs no device.
    return Model(Runner(network, resolve(context), precision))


def network_of(model: Signature) -> Network:
    return model._runner.network


def executable_of(model: Signature) -> Executable:
    """That of the latest call; before any, that for the shapes which the file stores."""
    return model._runner.latest(model._subgraph).executable


def describe(network: Network, subgraph: int, named: NamedTensors) -> tuple[TensorInfo, ...]:
    """Shapes are inferred where the stored input shapes allow, and are otherwise the file's."""
    tensors, built = network.file.subgraphs[subgraph].tensors, network.stored.get(subgraph)
    types = [
        built.values[it].type if built else declared_type(tensors[it], tensors[it].shape) for _, it in named
    ]
    return tuple(
        TensorInfo(name, it.shape, it.dtype, it.quant) for (name, _), it in zip(named, types, strict=True)
    )


def _positions(wanted: Sequence[int], among: Sequence[int]) -> list[int]:
    if tuple(wanted) == tuple(among):  # A repeated output keeps an array of its own.
        return list(range(len(wanted)))
    position_of = {index: position for position, index in enumerate(among)}
    return [position_of[index] for index in wanted]
