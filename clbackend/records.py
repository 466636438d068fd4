"""Dataclasses that are quick to define and to make. Public types use the standard library's own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from typing_extensions import dataclass_transform

_Class = TypeVar("_Class", bound=type)


@dataclass_transform(frozen_default=True)
def record(*, eq: bool = True, kw_only: bool = False) -> Callable[[_Class], _Class]:
    """A hashable dataclass that only the type checker keeps frozen.

    `dataclass` compiles each method that it adds. Those for `frozen` and `repr` were 6% of a warm start.
    """

    def define(cls: Any) -> Any:
        cls.__doc__ = cls.__doc__ or cls.__name__  # Or else it inspects the signature to write one.
        if "__repr__" not in vars(cls):
            cls.__repr__ = _describe
        return dataclass(
            cls, repr=False, eq=eq, unsafe_hash=eq and not vars(cls).get("__hash__"), kw_only=kw_only
        )

    return define


def _describe(self: Any) -> str:
    shown = (f"{it.name}={getattr(self, it.name)!r}" for it in fields(self) if it.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
