"""A compiled function's arguments and results: tensors among other values, in tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clbackend.api.tensor import Tensor, tensor
from clbackend.errors import UnsupportedError
from clbackend.ir.values import Array
from clbackend.runtime.opencl import interop


def is_tensor_like(given: object) -> bool:
    """Python's own numbers and lists are not, since they may be options."""
    if isinstance(given, Tensor | np.ndarray):
        return True
    if isinstance(given, type | str):
        return False
    return interop.is_pyopencl_array(given) or (hasattr(given, "dtype") and hasattr(given, "__array__"))


def mapped(change: Callable[[Any], Any], nested: Any) -> Any:
    """The same containers, with each item changed."""
    if type(nested) is dict:
        return {key: mapped(change, item) for key, item in nested.items()}
    if not _is_sequence(nested):
        return change(nested)
    items = [mapped(change, item) for item in nested]
    return type(nested)._make(items) if hasattr(nested, "_make") else type(nested)(items)


@dataclass(frozen=True)
class _Identity:
    number: int
    kept: object = field(compare=False)  # So that no other object gets the number.


class Arguments:
    """Of one call. Calls with equal keys differ only in the contents of their `tensors`."""

    def __init__(self, positional: tuple[Any, ...], named: dict[str, Any]) -> None:
        self.nested = positional, named
        self.tensors: list[Tensor | Array] = []
        self.positions: list[int] = []  # Among those, of each one given. A Tensor given twice is one.
        self.key = self._key_of(self.nested)

    def _key_of(self, given: Any) -> Any:
        if type(given) is dict:
            return dict, *given, *map(self._key_of, given.values())
        if _is_sequence(given):
            return type(given), *map(self._key_of, given)
        if is_tensor_like(given):
            return self._add(given)
        try:
            hash(given)
        except TypeError:
            if hasattr(given, "__dict__") or hasattr(given, "__slots__"):  # Its attributes are watched.
                return _Identity(id(given), given)
            raise UnsupportedError(
                f"compile: a {type(given).__name__} cannot be an argument, since it is not hashable"
            ) from None
        return type(given), repr(given) if isinstance(given, float) else given  # As 0.0 == -0.0.

    def _add(self, given: Any) -> Hashable:
        if isinstance(given, Tensor):
            for position, earlier in enumerate(self.tensors):
                if earlier is given:
                    self.positions.append(position)
                    return position
        self.positions.append(len(self.tensors))
        if interop.is_pyopencl_array(given):
            given = tensor(given)
        if isinstance(given, Tensor):
            self.tensors.append(given)
            return given._type, given.context
        self.tensors.append(array := np.asarray(given))
        return array.shape, array.dtype


def _is_sequence(given: object) -> bool:
    return type(given) in (tuple, list) or (isinstance(given, tuple) and hasattr(given, "_make"))
