"""Doing again what a function did when it was traced, on other tensors."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from clbackend.api.context import engine_of
from clbackend.api.tensor import Tensor, overlap
from clbackend.api.traced.nesting import mapped
from clbackend.api.traced.surroundings import Surroundings
from clbackend.errors import ShapeError
from clbackend.ir.values import Array, TensorType

if TYPE_CHECKING:
    from clbackend.api.model import Signature


@dataclass(frozen=True)
class Result:
    """Stands for one of the recording's outputs, or for an input that is handed back."""

    position: int
    is_input: bool = False


class Outcome(NamedTuple):
    """What a trace has found, beside its recording."""

    returned: Any  # With a `Result` for each tensor.
    output_types: Sequence[TensorType]  # With their layouts.
    captured: Sequence[Tensor | Callable[[], Array]]  # The inputs after the arguments, or what makes them.
    written: Sequence[tuple[int, int]]  # Each input that `out=` has changed, and the output that it gets.
    surroundings: Surroundings


class Replay:
    """`varying` are the model's last inputs: the numbers in which this trace differs from others."""

    def __init__(self, outcome: Outcome, model: Signature, varying: Sequence[Tensor | Array]) -> None:
        self._outcome, self._varying = outcome, varying
        self._model = weakref.ref(model)  # A later trace may replace it with one that serves both.
        self._captured_types = [(it, it._type) for it in outcome.captured if isinstance(it, Tensor)]
        self.nbytes = outcome.surroundings.nbytes + sum(
            it._type.static_nbytes for it in varying if isinstance(it, Tensor)
        )

    def model_if_current(self) -> Signature | None:
        """None if the function must be traced again."""
        model, outcome = self._model(), self._outcome
        if model is None or engine_of(model._context).is_closed or outcome.surroundings.have_changed():
            return None
        return model if all(it._type == before for it, before in self._captured_types) else None

    def inputs(self, arguments: Sequence[Tensor | Array]) -> list[Tensor | Array]:
        captured = (it if isinstance(it, Tensor) else it() for it in self._outcome.captured)
        return [*arguments, *captured, *self._varying]

    def run(self, model: Signature, arguments: Sequence[Tensor | Array]) -> Any:
        outcome, inputs = self._outcome, self.inputs(arguments)
        targets = [(it, at) for position, at in outcome.written if isinstance(it := inputs[position], Tensor)]
        for target, _ in targets:
            if sum(isinstance(it, Tensor) and overlap(target, it) for it in inputs) > 1:
                raise ShapeError("compile: a Tensor that out= changes shares memory with another one")
        outputs = model._start(inputs) if outcome.output_types else []
        for output, described in zip(outputs, outcome.output_types, strict=True):
            output._type = described
        for target, at in targets:
            output = outputs[at]
            engine_of(target.context).copy_as_call(target._place, output._place, output._type.static_nbytes)
            target._type, target._checks = output._type, output._checks

        def filled(item: object) -> object:
            return (inputs if item.is_input else outputs)[item.position] if isinstance(item, Result) else item

        return mapped(filled, outcome.returned)
