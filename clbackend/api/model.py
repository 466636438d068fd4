"""Whole models on the device."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

from numpy import ndarray

from clbackend.api.context import Context, Opening, engine_of
from clbackend.api.model_inputs import TensorInfo, checked, in_order
from clbackend.api.model_plan import ModelPlan
from clbackend.api.network import Network
from clbackend.api.tensor import Tensor, allocate, current_trace, inherited_checks, settle, start
from clbackend.errors import ModelError, ShapeError
from clbackend.execution.function import Call
from clbackend.execution.held import Held
from clbackend.execution.model import CompiledModel
from clbackend.importers.source import ModelSource, PathOrBytes
from clbackend.ir.outline import TensorOutline
from clbackend.ir.size_programs import picker
from clbackend.ir.sizes import fixed
from clbackend.ir.values import Array, Shape, TensorType
from clbackend.text import printable

if TYPE_CHECKING:
    from clbackend.execution.building import Inspection

NamedTensors = Sequence[tuple[str, int]]  # With the file's index of each.


class Signature:
    """One way into a model, which `Model.signature` gives. It shares the model's state and weights."""

    def __init__(
        self,
        compiled: CompiledModel,
        context: Context,
        index: int,
        inputs: NamedTensors,
        outputs: NamedTensors,
    ) -> None:
        self._compiled, self._context, self._index = compiled, context, index
        self._tensors = compiled.outline.interfaces[index].tensors
        self.inputs, self.outputs = (_describe(self._tensors, side) for side in (inputs, outputs))
        self._namings = [[name for name, _ in inputs]]
        # A signature may list its tensors in another order than its function does.
        function = compiled.outline.functions[index]
        input_indices, output_indices = (tuple(it for _, it in side) for side in (inputs, outputs))
        self._has_rank = [self._tensors[it].has_rank for it in input_indices]
        order = _positions(function.inputs, input_indices)
        self._wanted = [(at, self.inputs[at].dtype, len(self.inputs[at].shape)) for at in order]
        self._in_our_order = picker(_positions(output_indices, function.outputs))

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        """Run on one array for each input, or on one mapping by name, and return a tuple of new arrays.

        If any input is a Tensor, so are the outputs, and the call does not wait for the device.
        """
        given, shapes, has_tensor = self._checked(inputs)
        results: Sequence[Any]
        if trace := current_trace.get():
            results = trace.call_model(self, given)
        elif has_tensor:
            results = self._start(given)
        elif call := self._compiled.whole_call(self._index, shapes, given.__getitem__):
            results = self._compiled.run_whole(call, given)
        else:
            results = self._compiled.run(self._index, given).arrays
        return tuple(self._in_our_order(results))

    def plan(self, *inputs: Any) -> ModelPlan:
        """The kernels, and where each operator runs: for these inputs, or else for the latest."""
        if inputs and not self._whole_call(given := self._checked(inputs)[0]):
            self._compiled.latest.pop(self._index, None)
            self._compiled.compile(self._index, tuple(it.shape for it in given))
        calls = ((call.executable.recipe, call.plan.lengths) for call in latest_calls(self))
        return ModelPlan.of(self._compiled.engine.target, *calls)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a model lives on the device, and cannot be pickled; load it in each process")

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{it.dtype}{list(it.shape)}" for it in side) for side in (self.inputs, self.outputs)
        )
        return f"{type(self).__name__}({inputs} -> {outputs})"

    def _whole_call(self, inputs: Sequence[Array | Tensor], donates: bool = False) -> Call | None:
        return self._compiled.whole_call(
            self._index, tuple([it.shape for it in inputs]), inputs.__getitem__, donates
        )

    def _start(self, inputs: Sequence[Array | Tensor], donated: Collection[int] = ()) -> list[Tensor]:
        """Start an inference, and return its outputs without waiting for them."""
        context, engine = self._context, engine_of(self._context)
        self._compiled.check_open()
        checks = inherited_checks(context, [it for it in inputs if isinstance(it, Tensor)])
        if checks and self._compiled.has_state:  # State must not advance on what a refused call has left.
            settle(context, checks)
        sources = [it._place if isinstance(it, Tensor) else (engine.upload(it), 0) for it in inputs]
        if (call := self._whole_call(inputs, bool(donated))) is None:
            settle(context, checks)
            return self._steer(
                [
                    Held(TensorType(it.shape, it.dtype), place)
                    for it, place in zip(inputs, sources, strict=True)
                ]
            )
        uses = Counter(block for block, _ in sources)
        reused = call.executable.places_to_overwrite(
            call.plan, sources, lambda position: position in donated and uses[sources[position][0]] == 1
        )
        results = [
            Tensor(context, it, reused[at]) if at in reused else allocate(context, it)
            for at, it in enumerate(call.plan.output_types)
        ]
        with self._compiled.turn():
            start(call.executable, call.plan, sources, results, checks, context)
        return results

    def _steer(self, inputs: Sequence[Held]) -> list[Tensor]:
        """Each output is a copy: control flow may hand back an input, a constant or one tensor twice."""
        function, engine = self._compiled.outline.functions[self._index], engine_of(self._context)
        _, tensors = self._compiled.steer(self._index, inputs)
        results = [
            allocate(self._context, replace(self._tensors[it].type, shape=tensors[it].type.shape))
            for it in function.outputs
        ]
        for result, index in zip(results, function.outputs, strict=True):
            engine.copy_as_call(result._place, tensors[index].on_device(engine), result._type.static_nbytes)
        return results

    def _checked(self, inputs: Sequence[Any]) -> tuple[list[Any], tuple[Shape, ...], bool]:
        """The inputs in the function's order, their shapes, and whether one is a Tensor."""
        if len(inputs) == 1 and type(inputs[0]) is not ndarray and isinstance(inputs[0], Mapping):
            inputs = in_order(inputs[0], self._namings)
        if len(inputs) != len(self.inputs):
            raise ShapeError(f"the model takes {len(self.inputs)} inputs, not {len(inputs)}")
        given, shapes, has_tensor = [], [], False
        for at, dtype, rank in self._wanted:
            it = inputs[at]
            if not (type(it) is ndarray and it.dtype == dtype and it.ndim == rank and it.flags.c_contiguous):
                it = checked(it, self.inputs[at], self._context, self._has_rank[at])
                has_tensor |= isinstance(it, Tensor)
            given.append(it)
            shapes.append(it.shape)
        return given, tuple(shapes), has_tensor


class Model(Signature):
    """A model on a device, which `clb.load` gives. Calling it runs its main graph. Threads may share it."""

    def __init__(self, network: Network, context: Context, precision: str = "fp32") -> None:
        self._network, compiled = network, network.on(context, precision)
        outline = compiled.outline
        main, tensors = outline.functions[0], outline.interfaces[0].tensors
        inputs, outputs = ([(tensors[it].name, it) for it in side] for side in (main.inputs, main.outputs))
        super().__init__(compiled, context, 0, inputs, outputs)
        self._signatures = {
            name: Signature(self._compiled, context, it.function, [*it.inputs.items()], [*it.outputs.items()])
            for name, it in outline.entries.items()
        }
        for index in outline.callable_functions:
            interface = outline.interfaces[index]
            compiled.compile(index, interface.stored_shapes)
            if interface.is_inferred:
                compiled.prepare(index, interface.stored_shapes)
        network.keep()
        for entry in outline.entries.values():
            if entry.function == 0:
                names = {index: name for name, index in entry.inputs.items()}
                self._namings.append([names[index] for index in main.inputs])

    @property
    def context(self) -> Context:
        return self._context

    @property
    def signatures(self) -> tuple[str, ...]:
        return tuple(self._signatures)

    def signature(self, name: str) -> Signature:
        """The entry point that the file exports as `name`. It is called as the model is."""
        if name not in self.signatures:
            names = ", ".join(f"'{printable(it)}'" for it in self.signatures) or "none"
            raise ModelError(f"the model has no signature {name!r}; it has {names}")
        return self._signatures[name]

    def reset(self) -> None:
        """Put all state back to what it was when the model was loaded."""
        self._compiled.reset()

    def close(self) -> None:
        """Release the model's device memory. Outputs that it has returned stay valid."""
        self._compiled.close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def load(path_or_bytes: PathOrBytes, *, context: Context | None = None, precision: str = "fp32") -> Model:
    """Read a .tflite, .circle or .onnx model, and build its kernels.

    `precision="fp16"` or `"bf16"` allows 16-bit arithmetic in float models, on devices that have it.
    """
    source, opening = ModelSource(path_or_bytes), Opening(context)
    network = Network(source)  # A file is refused for its own reasons, even where no device works.
    return opening.make(lambda opened: Model(network, opened, precision))


def let_scalars_have_any_shape(model: Model) -> None:
    """ONNX Runtime does not tell an input without axes from one whose rank is open."""
    model._has_rank = [has and bool(it.shape) for has, it in zip(model._has_rank, model.inputs, strict=True)]


def start_donating(model: Model, inputs: Sequence[Any], donated: Collection[int]) -> list[Tensor]:
    """A call that gives Tensors, and may overwrite the input Tensors at the positions `donated`.

    So a cache is updated in place: its result has the donated memory. This takes a compilation of its own.
    """
    return model._start(model._checked(inputs)[0], donated)


def network_of(model: Model) -> Network:
    return model._network


def latest_calls(model: Signature) -> Sequence[Call]:
    """One, or one for each segment. Before any call, those for the shapes which the file stores."""
    model._compiled.check_open()
    if (calls := model._compiled.latest.get(model._index)) is None:
        raise ShapeError("the model's shapes follow from its inputs, so it has no plan until it gets some")
    return calls


def inspected_calls(model: Signature) -> list[Inspection]:
    """`latest_calls`, with their tasks. It compiles them again."""
    return [model._compiled.inspected(call) for call in latest_calls(model)]


def _describe(tensors: Mapping[int, TensorOutline], named: NamedTensors) -> tuple[TensorInfo, ...]:
    types = ((name, tensors[tensor].type) for name, tensor in named)
    return tuple(TensorInfo(name, fixed(it.shape), it.dtype, it.quant) for name, it in types)


def _positions(wanted: Sequence[int], among: Sequence[int]) -> list[int]:
    if tuple(wanted) == tuple(among):  # A repeated output keeps an array of its own.
        return list(range(len(wanted)))
    position_of = {index: position for position, index in enumerate(among)}
    return [position_of[index] for index in wanted]
