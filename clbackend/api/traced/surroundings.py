"""What a traced function may have read beside its tensors. Once any of that changes, its trace is stale."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from operator import is_
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from clbackend.ir.values import Array

_Look = Callable[[], Iterable[object]]  # Gives what some variables, attributes or items are now.
_LONGEST_SEQUENCE = 1024


class Surroundings:
    """The `arrays`, and whatever can be reached from `roots` by the names in the functions among those.

    It follows only the functions of the roots' own packages, since libraries have no settings of the user's.
    """

    def __init__(self, roots: Iterable[object], arrays: Iterable[Array]) -> None:
        roots = list(roots)
        self._packages = {_package_of(_function_in(it)) for it in roots} - {"clbackend"}
        self._names: set[str] = set()
        name_count = -1
        while name_count < len(self._names):  # A method's names matter to objects that were met before it.
            name_count, self._arrays = len(self._names), {id(it): it for it in arrays}
            self._looks: list[tuple[_Look, list[object]]] = []
            self._walk(roots)
        self._contents = [(it, it.shape, it.tobytes()) for it in self._arrays.values() if _may_change(it)]
        self.nbytes = sum(len(contents) for _, _, contents in self._contents)

    def have_changed(self) -> bool:
        for look, seen in self._looks:
            if len(now := list(look())) != len(seen) or not all(map(is_, now, seen)):
                return True
        return any(it.shape != shape or it.tobytes() != contents for it, shape, contents in self._contents)

    def _walk(self, roots: list[object]) -> None:
        pending, met = list(roots), dict[int, object]()
        while pending:
            if id(item := pending.pop()) not in met:
                met[id(item)] = item
                pending += self._neighbours(item)

    def _neighbours(self, item: Any) -> list[object]:
        if isinstance(item, np.ndarray):
            self._arrays[id(item)] = item
            return []
        if isinstance(item, MethodType):
            return [item.__func__, item.__self__]
        if isinstance(item, partial):
            return [item.func, item.args, item.keywords]
        if isinstance(item, FunctionType):
            return self._in_function(item) if _package_of(item) in self._packages else []
        if isinstance(item, tuple | list | dict):
            if len(item) > _LONGEST_SEQUENCE:
                return self._named_in(item) if isinstance(item, dict) else []
            if isinstance(item, tuple):
                return list(item)
            return self._watched(item.values if isinstance(item, dict) else item.__iter__)
        if _package_of(type(item)) == "clbackend":
            return []
        classes = item.__bases__ if isinstance(item, type) else [type(item)]
        own = [it for it in classes if _package_of(it) in self._packages]
        return [*own, *self._named_in(getattr(item, "__dict__", {}))]

    def _in_function(self, function: FunctionType) -> list[object]:
        names = set(_names_in(function.__code__))
        self._names |= names | {"__call__"}
        used = [name for name in names if name in function.__globals__]
        return [
            function.__defaults__,
            *self._watched(partial(map, _contents_of, function.__closure__ or ())),
            *self._watched(partial(map, function.__globals__.get, used)),
        ]

    def _named_in(self, namespace: Mapping[str, object]) -> list[object]:
        return self._watched(partial(map, namespace.get, [it for it in self._names if it in namespace]))

    def _watched(self, look: _Look) -> list[object]:
        if seen := list(look()):
            self._looks.append((look, seen))
        return seen


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _contents_of(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # Its variable has not been set yet.
        return None


def _function_in(wrapper: Any) -> object:
    while isinstance(wrapper, partial):
        wrapper = wrapper.func
    return inspect.unwrap(wrapper) if isinstance(wrapper, FunctionType) else wrapper


def _package_of(defined: object) -> str:
    return str(getattr(defined, "__module__", "")).partition(".")[0]


def _may_change(array: Array) -> bool:
    return array.flags.writeable or (isinstance(array.base, np.ndarray) and _may_change(array.base))
