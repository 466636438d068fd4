"""What a traced function may have read beside its tensors. Once any of that changes, its trace is stale."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import partial
from itertools import starmap
from operator import is_
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from clbackend.ir.values import Array

_Look = Callable[[], Iterable[object]]  # Gives what some variables, attributes or items are now.
_LONGEST_SEQUENCE = 1024


class Surroundings:
    """The `arrays`, and whatever can be reached from `roots` by the names in the functions among those.

    It follows no function of an installed library, unless a root is from there.
    """

    def __init__(self, roots: Iterable[object], arrays: Iterable[Array]) -> None:
        roots = list(roots)
        self._packages = {_package_of(_function_in(it)) for it in roots}
        self._names: set[str] = set()
        name_count = -1
        while name_count < len(self._names):  # A method's names matter to objects that were met before it.
            name_count, self._arrays = len(self._names), {id(it): it for it in arrays}
            self._looks: dict[Hashable, tuple[_Look, list[object]]] = {}
            self._walk(roots)
        self._contents = [(it, it.shape, it.tobytes()) for it in self._arrays.values() if _may_change(it)]
        self.nbytes = sum(len(contents) for _, _, contents in self._contents)

    def have_changed(self) -> bool:
        return any(starmap(_has_changed, self._looks.values())) or any(
            it.shape != shape or it.tobytes() != contents for it, shape, contents in self._contents
        )

    def drop_changed_since(self, before: Surroundings) -> list[object]:
        """What a function changes itself, such as a log, makes no trace stale. Gives what is there now."""
        changed = [key for key, looked in before._looks.items() if _has_changed(*looked)]
        return [it for key in changed if key in self._looks for it in self._looks.pop(key)[1]]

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
        if isinstance(item, property):
            return [item.fget]
        if isinstance(item, staticmethod | classmethod):
            return [item.__func__]
        if isinstance(item, partial):
            return [item.func, item.args, item.keywords]
        if isinstance(item, FunctionType):
            return self._in_function(item) if self._is_own(_package_of(item)) else []
        if isinstance(item, tuple | list | dict):
            if len(item) > _LONGEST_SEQUENCE:
                return []
            if isinstance(item, tuple):
                return list(item)
            return self._watched(id(item), item.values if isinstance(item, dict) else item.__iter__)
        if _package_of(type(item)) == "clbackend":
            return [getattr(item, "__wrapped__", None)]
        classes = item.__bases__ if isinstance(item, type) else [type(item)]
        own = [it for it in classes if self._is_own(_package_of(it))]
        namespace = getattr(item, "__dict__", {})
        names = [name for name in self._names if name in namespace]
        if isinstance(item, ModuleType) and not self._is_own(item.__name__.partition(".")[0]):
            names = [name for name in names if not callable(namespace[name])]
        found = [*own, *self._variables(item, namespace, names)]
        for name in self._names if own and hasattr(item, "__slots__") else ():
            if isinstance(getattr(type(item), name, None), MemberDescriptorType):
                found += self._watched((id(item), name), partial(map, getattr, [item], [name], [None]))
        return found

    def _is_own(self, package: str) -> bool:
        file = getattr(sys.modules.get(package), "__file__", None)
        is_library = not file or "-packages" in file or package in sys.stdlib_module_names
        return package != "clbackend" and (package in self._packages or not is_library)

    def _in_function(self, function: FunctionType) -> list[object]:
        names = set(_names_in(function.__code__))
        self._names |= names | {"__call__"}
        used = [name for name in names if name in function.__globals__]
        found = [function.__defaults__, *self._variables(function.__globals__, function.__globals__, used)]
        for cell in function.__closure__ or ():
            found += self._watched(id(cell), partial(map, _contents_of, [cell]))
        return found

    def _variables(
        self, owner: object, namespace: Mapping[str, object], names: Iterable[str]
    ) -> list[object]:
        return [
            it
            for name in names
            for it in self._watched((id(owner), name), partial(map, namespace.get, [name]))
        ]

    def _watched(self, key: Hashable, look: _Look) -> list[object]:
        self._looks[key] = look, (seen := list(look()))
        return seen


def _has_changed(look: _Look, seen: list[object]) -> bool:
    return len(now := list(look())) != len(seen) or not all(map(is_, now, seen))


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
    return wrapper


def _package_of(defined: object) -> str:
    return str(getattr(defined, "__module__", "")).partition(".")[0]


def _may_change(array: Array) -> bool:
    return array.flags.writeable or (isinstance(array.base, np.ndarray) and _may_change(array.base))
