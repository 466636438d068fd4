"""Plain data as bytes and back: JSON, followed by the contents of its arrays.

Reading calls no function that the bytes name. It can name only records and functions that are marked here.
"""

from __future__ import annotations

import json
import operator
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import partial
from importlib import import_module
from types import MethodType
from typing import Any, TypeVar

import numpy as np

Marked = TypeVar("Marked")

_LENGTH_BYTES = _ALIGNMENT = 8
_by_name: dict[str, Any] = {}
_names: dict[Any, str] = {}


class NotStorableError(TypeError):
    """Data holds a closure, a free size, or something else that is not marked."""


def storable(marked: Marked) -> Marked:
    """Marks a dataclass or named tuple, whose methods are then storable too; or a function of plain data."""
    named: Any = marked
    _mark(f"{named.__module__}:{named.__qualname__}", marked)
    return marked


def _mark(name: str, marked: object) -> None:
    _by_name[name], _names[marked] = marked, name


for _function in (
    *(abs, bool, float, int, max, min, np.arange, np.full, np.int64),
    *(operator.add, operator.getitem, operator.mul, operator.rshift, operator.truediv),
):
    _mark(f":{_function.__name__}", _function)


def encode(data: object) -> bytes:
    contents = bytearray()
    text = json.dumps(_spelt(data, contents), separators=(",", ":")).encode()
    text += b" " * (-len(text) % _ALIGNMENT)
    return len(text).to_bytes(_LENGTH_BYTES, "little") + text + contents


def decode(encoded: bytes) -> Any:
    """Its arrays are read-only views of `encoded`."""
    end = _LENGTH_BYTES + int.from_bytes(encoded[:_LENGTH_BYTES], "little")

    def array(dtype: np.dtype[Any], shape: list[int], start: int, count: int) -> np.ndarray[Any, Any]:
        return np.frombuffer(encoded, dtype, count, end + start).reshape(shape)

    def revived(tagged: dict[str, list[Any]]) -> object:
        ((tag, parts),) = tagged.items()
        return array(*parts) if tag == "array" else _REVIVERS[tag](parts)

    return json.loads(encoded[_LENGTH_BYTES:end], object_hook=revived)


def _spelt(data: Any, contents: bytearray) -> object:
    """In JSON's types. Any other is an object with one key, its tag."""
    if data is None or type(data) in (bool, int, float, str):
        return data
    if type(data) is np.ndarray:
        contents += bytes(-len(contents) % _ALIGNMENT)
        start = len(contents)
        contents += data.tobytes()
        return {"array": [_spelt(data.dtype, contents), list(data.shape), start, data.size]}
    tag, parts = _taken_apart(data)
    listed = [_spelt(part, contents) for part in parts]
    return {tag: listed} if tag else listed


def _taken_apart(data: Any) -> tuple[str, Any]:
    kind = type(data)
    if kind in _CONTAINERS:
        return _CONTAINERS[kind], map(list, data.items()) if kind is dict else data
    if isinstance(data, np.generic):
        return "scalar", [np.asarray(data)]
    if kind in _names:
        values = [getattr(data, it.name) for it in fields(data)] if is_dataclass(data) else data
        return "record", [_names[kind], *values]
    if kind is bytes:
        return "bytes", [data.hex()]
    if isinstance(data, np.dtype) and not data.hasobject:
        return "dtype", [data.name]
    if kind is partial:
        return "partial", [data.func, data.args, data.keywords]
    if kind is MethodType and type(data.__self__) in _names:
        return "method", [data.__self__, data.__name__]
    if callable(data) and data in _names:
        return "function", [_names[data]]
    raise NotStorableError(f"{kind.__name__} {data!r:.200} is not plain data")


def _marked(name: str) -> Any:
    module = name.partition(":")[0]
    if name not in _by_name and module.startswith("clbackend.") and "__" not in module:
        import_module(module)
    return _by_name[name]


def _record(name: str, *values: object) -> object:
    kind = _marked(name)
    if issubclass(kind, tuple):
        return tuple.__new__(kind, values)
    record = object.__new__(kind)
    vars(record).update(zip((it.name for it in fields(kind)), values, strict=True))
    return record


def _method(record: object, name: str) -> object:
    if type(record) not in _names or name.startswith("__"):
        raise KeyError(name)
    return MethodType(getattr(type(record), name), record)


_CONTAINERS: dict[type, str] = {list: "", tuple: "tuple", dict: "dict", frozenset: "set"}
_REVIVERS: dict[str, Callable[[list[Any]], object]] = {
    "tuple": tuple,
    "dict": dict,
    "set": frozenset,
    "record": lambda parts: _record(*parts),
    "bytes": lambda parts: bytes.fromhex(parts[0]),
    "dtype": lambda parts: np.dtype(parts[0]),
    "scalar": lambda parts: parts[0][()],
    "partial": lambda parts: partial(parts[0], *parts[1], **parts[2]),
    "method": lambda parts: _method(*parts),
    "function": lambda parts: _marked(parts[0]),
}
