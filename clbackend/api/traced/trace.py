"""Running a function on stand-ins for its tensors, so that its eager calls and models are only recorded."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextvars import Context as Variables
from contextvars import copy_context
from dataclasses import dataclass
from numbers import Number
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from clbackend import shapes
from clbackend.api.context import Context, resolve
from clbackend.api.eager import check_out, out_type, with_width
from clbackend.api.tensor import Tensor, current_trace, host_array, tensor, type_of
from clbackend.api.traced.nesting import Arguments, is_tensor_like, mapped
from clbackend.api.traced.recording import Callee, Recording
from clbackend.api.traced.replay import Outcome, Result
from clbackend.api.traced.surroundings import Surroundings
from clbackend.errors import DeviceError, UnsupportedError
from clbackend.execution.operators import check_present
from clbackend.ir.quant import Quant
from clbackend.ir.values import Array, TensorType, Value
from clbackend.ops.elementwise.base import Elementwise
from clbackend.ops.helpers.images import ImageOperator
from clbackend.ops.movement.reshape import Identity, Retag
from clbackend.ops.movement.transpose import ToLayout, Transpose
from clbackend.ops.nn.convolution import Conv2D, DepthwiseConv2D
from clbackend.ops.operator import Node, Operator
from clbackend.runtime.opencl import interop

if TYPE_CHECKING:
    from clbackend.api.model import Signature

_TO_NHWC, _TO_NCHW = Transpose((0, 2, 3, 1)), Transpose((0, 3, 1, 2))


@dataclass(eq=False)
class _Memory:
    """Traced tensors share one where Tensors would share their bytes. `out=` changes its `number`."""

    number: int  # In the recording.


class Traced(Tensor):
    """Has a type, and no contents."""

    __slots__ = ("_memory", "_trace")

    def __init__(self, trace: Trace, tensor_type: TensorType, memory: _Memory) -> None:
        self._trace, self._type, self._memory, self._checks = trace, tensor_type, memory, ()

    @property
    def _context(self) -> Context:  # type: ignore[override]
        return self._trace.context

    @property
    def _place(self) -> NoReturn:  # type: ignore[override]
        raise _escaped()


class Trace:
    """Its recording knows of no layouts, which would keep transposes from cancelling."""

    def __init__(self, context: Context | None) -> None:
        self.recording = Recording()
        self._context = context
        self._inputs: list[tuple[Any, Traced]] = []  # The arguments, and then what is captured.
        self._functions: list[object] = []  # With their arguments.
        self._arrays: list[Callable[[], Array | None]] = []

    @property
    def context(self) -> Context:
        self._context = resolve(self._context)
        return self._context

    def run(self, function: Callable[..., Any], arguments: Arguments) -> Outcome:
        given, positions = [self._add_input(it) for it in arguments.tensors], iter(arguments.positions)
        stand_ins = mapped(lambda it: given[next(positions)] if is_tensor_like(it) else it, arguments.nested)
        variables, before = copy_context(), Surroundings(_roots(function, stand_ins), ())
        variables.run(current_trace.set, self)
        returned = mapped(self._returned, variables.run(self.call_function, function, stand_ins))
        outputs: list[Traced] = []

        def output(traced: Traced) -> int:
            if not any(it is traced for it in outputs):
                outputs.append(traced)
            return next(at for at, it in enumerate(outputs) if it is traced)

        def result(item: object) -> object:
            for position, (source, traced) in enumerate(self._inputs):
                if item is traced and isinstance(source, Tensor):
                    return Result(position, is_input=True)
            return Result(output(item)) if isinstance(item, Traced) else item

        returned = mapped(result, returned)
        written = [
            (position, output(traced))
            for position, (source, traced) in enumerate(self._inputs)
            if isinstance(source, Tensor) and traced._memory.number != self.recording.inputs[position]
        ]
        for traced in outputs:
            self._add_output(traced._memory.number)
        captured = [source for source, _ in self._inputs[len(given) :]]
        arrays = [array for reference in self._arrays if (array := reference()) is not None]
        surroundings = Surroundings(self._functions, arrays)
        mapped(_check_not_kept, surroundings.drop_changed_since(before))
        return Outcome(returned, [it._type for it in outputs], captured, written, surroundings)

    def call_function(self, function: Callable[..., Any], arguments: tuple[Any, Any]) -> Any:
        positional, named = mapped(lambda it: self.tensor(it) if is_tensor_like(it) else it, arguments)
        self._functions += _roots(function, arguments)
        return function(*positional, **named)

    def call_operator(
        self, operator: Operator, inputs: Sequence[Any], out: Sequence[Tensor] | None
    ) -> tuple[Tensor, ...]:
        given = [None if it is None else self.tensor(with_width(it, inputs)) for it in inputs]
        check_present(operator, tuple(None if it is None else it._type for it in given))
        node = Node.apply(operator, [None if it is None else Value(it._type) for it in given], may_fuse=True)
        types = [it.type for it in node.outputs]
        numbers = self._record(operator, given, types)
        if out is None:
            return tuple(Traced(self, it, _Memory(number)) for it, number in zip(types, numbers, strict=True))
        targets = tuple(map(self.tensor, out))
        check_out(operator, targets, types)
        for target, described, number in zip(targets, types, numbers, strict=True):
            target._type, target._memory.number = out_type(target, described), number
        return targets

    def call_model(self, model: Signature, inputs: Sequence[Any]) -> list[Tensor]:
        """The inputs and the outputs are in the order of the model's function."""
        compiled, given = model._compiled, [self.tensor(it) for it in inputs]
        self._use(model._context)
        if compiled.has_state:
            raise _refusal("keeps state between calls")

        def contents_of(position: int) -> Array:
            if (contents := self.recording.constants.get(given[position]._memory.number)) is None:
                raise _refusal(f"has shapes that follow from the contents of its input {position}")
            return contents

        call = compiled.whole_call(model._index, tuple(it.shape for it in given), contents_of)
        if call is None:
            raise _refusal("has loops, branches or shapes that depend on its data")
        declared = [model._tensors[it].type for it in compiled.outline.functions[model._index].inputs]
        numbers = [self._number(it, wanted.quant) for it, wanted in zip(given, declared, strict=True)]
        types = call.plan.output_types
        results = self.recording.add_step(Callee(compiled, model._index), numbers, types)
        return [Traced(self, it, _Memory(number)) for it, number in zip(types, results, strict=True)]

    def tensor(self, given: Any) -> Traced:
        """A Tensor from outside becomes an input, and an array a constant."""
        if isinstance(given, Traced):
            if given._trace is not self:
                raise _escaped()
            return given
        if interop.is_pyopencl_array(given):
            given = Variables().run(tensor, given, context=self._context)
        if isinstance(given, Tensor):
            known = [traced for source, traced in self._inputs if source is given]
            return known[0] if known else self._add_input(given)
        array = host_array("tensor", given)
        # One that owns its memory and does not outlive the trace can never change.
        self._arrays.append(weakref.ref(array) if array.base is None else lambda: array)
        described = type_of(array, None, None)
        return Traced(self, described, _Memory(self.recording.add_constant(np.array(array, described.dtype))))

    def retagged(
        self, given: Any, quant: Quant | None, layout: str | None, context: Context | None
    ) -> Traced:
        """What `clb.tensor` gives."""
        if context is not None:
            self._use(resolve(context))
        traced = self.tensor(given)
        return Traced(self, type_of(traced, quant or traced.quant, layout or traced.layout), traced._memory)

    def made_in_each_call(self, make: Callable[[], Array]) -> Traced:
        traced = self._add_input(make())
        self._inputs[-1] = make, traced
        return traced

    def _add_input(self, given: Tensor | Array) -> Traced:
        if isinstance(given, Traced):
            raise _escaped()
        if isinstance(given, Tensor):
            self._use(given.context)
        described = given._type if isinstance(given, Tensor) else type_of(given, None, None)
        self._inputs.append((given, Traced(self, described, _Memory(self.recording.add_input(described)))))
        return self._inputs[-1][1]

    def _add_output(self, number: int) -> None:
        """Each has memory of its own."""
        recording = self.recording
        if number in recording.constants or number in recording.inputs or number in recording.outputs:
            (number,) = recording.add_step(Identity(), [number], [recording.types[number]])
        recording.outputs.append(number)

    def _returned(self, item: object) -> object:
        if is_tensor_like(item):
            return self.tensor(item)
        if item is None or isinstance(item, Number | str | np.dtype | Quant):
            return item
        raise UnsupportedError(
            "compile: the function must return tensors, numbers or strings, perhaps in tuples, lists or "
            f"dicts, and not a {type(item).__name__}"
        )

    def _use(self, context: Context) -> None:
        if self._context not in (None, context):
            raise DeviceError("compile: the function's tensors and models belong to different contexts")
        self._context = context

    def _record(
        self, operator: Operator, inputs: Sequence[Traced | None], types: Sequence[TensorType]
    ) -> Sequence[int]:
        """An operator that follows the layout gets explicit transposes, or else the tag that it goes by."""
        add_step = self.recording.add_step
        numbers = [None if it is None else self._number(it, it.quant) for it in inputs]
        layouts = [None if it is None else it.layout for it in inputs]
        if isinstance(operator, ToLayout):
            order = shapes.layout_permutation(operator.name, layouts[0], operator.layout)
            return add_step(Transpose(order), numbers, types)
        if "NCHW" not in layouts or isinstance(operator, Elementwise):
            return add_step(operator, numbers, types)
        if isinstance(operator, ImageOperator | Conv2D | DepthwiseConv2D) and layouts[0] == "NCHW":
            numbers[0] = self._moved(_TO_NHWC, numbers[0])
            return add_step(_TO_NCHW, add_step(operator, numbers, [_TO_NHWC.configure(types[0])]), types)
        for position, given in enumerate(inputs):
            if given is not None and given.layout:
                numbers[position] = self._moved(Retag(given.quant, given.layout), numbers[position])
        results = zip(types, add_step(operator, numbers, types), strict=True)
        return [self._moved(Retag(described.quant), number) for described, number in results]

    def _moved(self, operator: Transpose | Retag, number: int | None) -> int:
        assert number is not None
        described = operator.configure(self.recording.types[number])
        return self.recording.add_step(operator, [number], [described])[0]

    def _number(self, traced: Traced, quant: Quant | None) -> int:
        number = traced._memory.number
        return number if self.recording.types[number].quant == quant else self._moved(Retag(quant), number)


def _roots(function: Callable[..., Any], arguments: object) -> list[object]:
    roots: list[object] = [function]
    mapped(roots.append, arguments)
    return roots


def _check_not_kept(item: object) -> None:
    if isinstance(item, Traced):
        raise UnsupportedError(
            "compile: the function keeps a Tensor in a variable outside, which later calls would not do; "
            "return it, or write it with out= to a Tensor that exists"
        )


def _refusal(cause: str) -> UnsupportedError:
    return UnsupportedError(f"compile: the model {cause}, so it must be called outside the compiled function")


def _escaped() -> UnsupportedError:
    return UnsupportedError(
        "this Tensor only stood in for others while clb.compile traced a function, and has no contents; "
        "return it from that function, and use it on no other thread there"
    )
