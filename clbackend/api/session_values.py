"""ONNX Runtime's `OrtValue`: a tensor that stays on the device between runs."""

from __future__ import annotations

import ctypes
import math
import operator
import weakref
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from clbackend.api.context import Context
from clbackend.api.session_errors import BadCallError, RefusedError, as_onnx_runtimes
from clbackend.api.tensor import Tensor, tensor
from clbackend.finalizers import WeakKeys
from clbackend.ir.values import Array, DType, StaticShape

# By ONNX's number for each: its name there, and NumPy's type.
_TYPES: dict[int, tuple[str, type[np.generic]]] = {
    1: ("float", np.float32),
    2: ("uint8", np.uint8),
    3: ("int8", np.int8),
    4: ("uint16", np.uint16),
    5: ("int16", np.int16),
    6: ("int32", np.int32),
    7: ("int64", np.int64),
    9: ("bool", np.bool_),
    10: ("float16", np.float16),
    11: ("double", np.float64),
    12: ("uint32", np.uint32),
    13: ("uint64", np.uint64),
    16: ("bfloat16", ml_dtypes.bfloat16),
    17: ("float8e4m3fn", ml_dtypes.float8_e4m3fn),
    19: ("float8e5m2", ml_dtypes.float8_e5m2),
}
_CODES = {np.dtype(dtype): code for code, (_, dtype) in _TYPES.items()}

_addresses: WeakKeys[OrtValue, int] = WeakKeys()  # Those that `data_ptr` has given out.


class OrtValue:
    """Holds an array or a `clb.Tensor`.

    As in ONNX Runtime, a value on "cpu" shares its memory with the array that it was made from, and with what
    `numpy` gives. So it stays on the host for as long as the program holds one of those, and no longer.
    """

    def __init__(self, contents: Array | Tensor, device_type: str = "cpu") -> None:
        if not isinstance(contents, np.ndarray | Tensor):
            raise BadCallError(f"an OrtValue holds an array or a Tensor, not {type(contents).__name__}")
        self._contents, self._device = contents, device_type
        self._is_pinned = False  # To the host, since the program has its address.

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        """Every `device_type` means the session's device. Any but "cpu" takes a copy."""
        value = cls(numpy_obj, device_type.lower())
        _dtype_of(numpy_obj.dtype)
        if value._device != "cpu" or not numpy_obj.flags.c_contiguous:
            value._contents = numpy_obj.copy()
        return value

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> OrtValue:
        return cls.ortvalue_from_numpy(data.view(_dtype_of(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: Any = None,
    ) -> OrtValue:
        """Filled with zeros."""
        return cls(np.zeros(_shape_of(shape), _dtype_of(element_type)), device_type.lower())

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Array:
        return self._on_host() if self._device == "cpu" else self._copied()

    def data_ptr(self) -> int:
        """An address in the host's memory, where the value stays from now on."""
        self._is_pinned = True
        _addresses[self] = address = self._on_host().ctypes.data
        return address

    def update_inplace(self, data: Array | OrtValue) -> None:
        array = np.asarray(data)
        if array.dtype != self._contents.dtype or array.size != math.prod(self._contents.shape):
            raise BadCallError(f"a value of {described(self._contents)} cannot take {described(array)}")
        array = array.reshape(self._contents.shape)
        if isinstance(self._contents, Tensor):
            self._contents = array.copy()
        else:
            self._contents[...] = array

    def shape(self) -> list[int]:
        return list(self._contents.shape)

    def element_type(self) -> int:
        return _CODES[_dtype_of(self._contents.dtype)]

    def data_type(self) -> str:
        return f"tensor({_TYPES[self.element_type()][0]})"

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self._contents.shape) * self._contents.dtype.itemsize

    def device_name(self) -> str:
        return self._device

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def _copied(self) -> Array:
        with as_onnx_runtimes:
            return contents.numpy() if isinstance(contents := self._contents, Tensor) else contents.copy()

    def _on_host(self) -> Array:
        if isinstance(contents := self._contents, Tensor):
            self._contents = contents = self._copied()
        return contents

    def _for_run(self, context: Context) -> Array | Tensor:
        """The contents, which move to the device if the program cannot tell."""
        contents = self._contents
        if isinstance(contents, Tensor):
            if contents.context is not context:
                self._contents = contents = tensor(contents, context=context)
        elif not self._is_pinned and contents.flags.owndata:
            contents = tensor(contents, context=context)
            self._move_to(contents)
        return contents

    def _receive(self, result: Tensor) -> None:
        if (array := self._move_to(result)) is not None:
            array[...] = result.numpy()

    def _move_to(self, moved: Tensor) -> Array | None:
        """Hold `moved` instead, unless the program can see our array, which is then returned."""
        contents = self._contents
        if isinstance(contents, Tensor):
            self._contents = moved
            return None
        if self._is_pinned or not contents.flags.owndata:
            return contents
        seen = weakref.ref(contents)
        del contents
        self._contents = moved
        if (array := seen()) is not None:  # It has outlived our reference.
            self._contents = array
        return array


def borrowed(array: Array) -> OrtValue:
    """A value that stays in `array`."""
    value = OrtValue(array)
    value._is_pinned = True
    return value


def at_address(device_type: str, address: int, element_type: Any, shape: Sequence[int]) -> OrtValue:
    """A value in memory that the program owns."""
    lengths, dtype = _shape_of(shape), _dtype_of(element_type)
    if not (nbytes := math.prod(lengths) * dtype.itemsize):
        return OrtValue(np.empty(lengths, dtype))
    if address <= 0:
        raise BadCallError(f"{address} is not the address of a buffer")
    if device_type != "cpu" and all(_addresses[it] != address for it in _addresses):
        raise RefusedError(f"memory on '{device_type}' cannot be bound by its address; bind an OrtValue")
    memory = memoryview((ctypes.c_byte * nbytes).from_address(address))
    return borrowed(np.frombuffer(memory, dtype).reshape(lengths))


def described(contents: Array | Tensor) -> str:
    return f"{contents.dtype}{list(contents.shape)}"


def _dtype_of(element_type: Any) -> DType:
    """From ONNX's number, or from whatever NumPy takes for a type."""
    if not isinstance(element_type, int):
        element_type = _CODES.get(np.dtype(element_type), np.dtype(element_type))
    if not isinstance(element_type, int) or element_type not in _TYPES:
        raise RefusedError(f"an OrtValue cannot hold elements of type {element_type}")
    return np.dtype(_TYPES[element_type][1])


def _shape_of(lengths: Sequence[int]) -> StaticShape:
    shape = tuple(map(operator.index, lengths))
    if min(shape, default=0) < 0:
        raise BadCallError(f"a shape has no negative length, but {list(shape)} has")
    return shape
