"""ONNX Runtime's `IOBinding`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from clbackend.api.session_errors import BadCallError, as_onnx_runtimes
from clbackend.api.session_values import OrtValue, at_address, borrowed, described
from clbackend.api.tensor import Tensor
from clbackend.ir.values import Array
from clbackend.text import printable

if TYPE_CHECKING:
    from clbackend.api.session import InferenceSession


class IOBinding:
    """The values that `run_with_iobinding` reads and writes. It serves one thread."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue | None] = {}
        self._devices: dict[str, str] = {}  # Of the outputs whose values a run makes.

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self.bind_ortvalue_input(name, borrowed(arr_on_cpu))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self.bind_ortvalue_input(name, at_address(device_type, buffer_ptr, element_type, shape))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._session._ports.check_input(name)
        self._inputs[name] = _checked(name, ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, a run makes the value, and later runs reuse it while its shape fits."""
        if buffer_ptr is None:
            self._outputs[name], self._devices[name] = None, device_type
        elif element_type is None or shape is None:
            raise BadCallError("an output that is bound to an address needs `element_type` and `shape`")
        else:
            self.bind_ortvalue_output(name, at_address(device_type, buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """The value may be bound to an input too, as a cache's is, and is then updated in place."""
        self._outputs[name] = _checked(name, ortvalue)
        self._devices.pop(name, None)

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        values = [it for it in self._outputs.values() if it is not None]
        if len(values) < len(self._outputs):
            raise BadCallError("the outputs have no values yet: call run_with_iobinding first")
        return values

    def get_outputs_as_ortvaluevector(self) -> list[OrtValue]:
        return self.get_outputs()

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [it._copied() for it in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._devices.clear()

    def synchronize_inputs(self) -> None:
        """Nothing to do: the device's queue keeps the order."""

    def synchronize_outputs(self) -> None:
        with as_onnx_runtimes:
            self._session._model.context.finish()

    def _run(self) -> None:
        if not self._outputs:
            raise BadCallError("no output is bound")
        written = {value for name, value in self._outputs.items() if name not in self._devices}
        updated = [name for name, value in self._inputs.items() if value in written]
        results = self._session._start(list(self._outputs), self._inputs, updated)
        receivers = [self._receiver(*it) for it in zip(self._outputs, results, strict=True)]
        for name, value, result in zip(list(self._outputs), receivers, results, strict=True):
            if value is None:
                self._outputs[name] = OrtValue(result, self._devices[name])
            else:
                value._receive(result)

    def _receiver(self, name: str, result: Tensor) -> OrtValue | None:
        """None where a new value is to be made."""
        if (value := self._outputs[name]) is None:
            return None
        held = value._contents
        if held.shape == result.shape and held.dtype == result.dtype:
            return value
        if name in self._devices:
            return None
        raise BadCallError(
            f"output '{printable(name)}' is {described(result)}, but is bound to a value of {described(held)}"
        )


def _checked(name: str, value: OrtValue) -> OrtValue:
    if not isinstance(value, OrtValue):
        raise BadCallError(f"'{printable(name)}' must be bound to an OrtValue, not {type(value).__name__}")
    return value
