"""The reader's table: from an operator's name in the schema to the function that reads it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module

from clbackend.importers.tflite.node import Reader

# Each has a table of its own, and is imported only if those before it lack a name. So the usual come first.
_MODULES = (
    "convolution",
    "movement",
    "windows",
    "layout",
    "arithmetic",
    "reductions",
    "activations",
    "indexed",
    "recurrent",
    "numeric",
    "placing",
    "signal",
    "stablehlo",
    "volumes",
    "sequences",
    "random",
)


@cache
def _table(module: str) -> Mapping[str, Reader]:
    return dict(import_module(f"{__name__}.{module}").READERS)


class _Readers(Mapping[str, Reader]):
    def __getitem__(self, name: str) -> Reader:
        for table in map(_table, _MODULES):
            if name in table:
                return table[name]
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (name for module in _MODULES for name in _table(module))

    def __len__(self) -> int:
        return sum(len(_table(module)) for module in _MODULES)


READERS = _Readers()
