"""ONNX Runtime's rules for the names, types and shapes that a session is called with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from clbackend.api.model import Model
from clbackend.api.session_errors import BadCallError
from clbackend.api.session_values import OrtValue
from clbackend.ir.values import DType, Shape
from clbackend.text import printable

if TYPE_CHECKING:
    from clbackend.importers.onnx.interface import DeclaredValue


class _Input(NamedTuple):
    """`clb.load` lets any length change, but ONNX Runtime only a symbolic one."""

    name: str
    dtype: DType
    declared: tuple[int | str | None, ...]
    pick_fixed: Callable[[Sequence[Any]], Any]
    fixed: Any


class Ports:
    """A decoder has some sixty inputs at every token, so all that can be is worked out once."""

    def __init__(
        self, inputs: Sequence[DeclaredValue], outputs: Sequence[DeclaredValue], model: Model
    ) -> None:
        self._context = model.context
        self._inputs = {
            port.name: _input(port, info.dtype) for port, info in zip(inputs, model.inputs, strict=True)
        }
        self._input_positions = {name: position for position, name in enumerate(self._inputs)}
        self._outputs = {port.name: position for position, port in enumerate(outputs)}
        self._all_positions = range(len(outputs))

    def check_input(self, name: str) -> None:
        if name not in self._inputs:
            raise BadCallError(f"the inputs are {_listed(self._inputs)}, not {_listed([name])}")

    def check_feed(self, feed: Mapping[str, Any]) -> None:
        if feed.keys() != self._inputs.keys():
            raise BadCallError(f"the inputs are {_listed(self._inputs)}, not {_listed(feed)}")

    def arguments(self, feed: Mapping[str, Any]) -> list[Any]:
        """What to call the model with. It checks their types and ranks."""
        self.check_feed(feed)
        arguments = []
        for name, dtype, declared, pick_fixed, fixed in self._inputs.values():
            given = feed[name]
            if type(given) is np.ndarray:
                shape: Shape = given.shape
            else:
                given = self._converted(name, given, dtype)
                shape = getattr(given, "shape", ())
            if len(shape) == len(declared) and pick_fixed(shape) != fixed:
                raise BadCallError(
                    f"input '{printable(name)}' must have shape {list(declared)}, not {list(shape)}"
                )
            arguments.append(given)
        return arguments

    def input_positions(self, names: Iterable[str]) -> set[int]:
        return {self._input_positions[name] for name in names}

    def positions(self, output_names: Sequence[str] | None) -> Sequence[int]:
        if not output_names:
            return self._all_positions
        try:
            return [self._outputs[name] for name in output_names]
        except KeyError:
            unknown = [name for name in output_names if name not in self._outputs]
            raise BadCallError(f"the outputs are {_listed(self._outputs)}, not {_listed(unknown)}") from None

    def _converted(self, name: str, given: Any, dtype: DType) -> Any:
        if isinstance(given, OrtValue):
            return given._for_run(self._context)
        if not isinstance(given, list | tuple):
            return given
        try:
            return np.array(given, dtype)
        except (OverflowError, TypeError, ValueError) as error:
            raise BadCallError(f"input '{printable(name)}' is no list of {dtype}: {error}") from None


def _input(port: DeclaredValue, dtype: DType) -> _Input:
    axes = [axis for axis, length in enumerate(port.shape) if isinstance(length, int)]
    pick_fixed = itemgetter(*axes) if axes else len
    return _Input(port.name, dtype, port.shape, pick_fixed, pick_fixed(port.shape))


def _listed(names: Iterable[object]) -> str:
    return ", ".join(f"'{printable(str(it))}'" for it in names) or "none"
