"""LiteRT in a process of its own, since some models and inputs make it abort or crash."""

from __future__ import annotations

import struct
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress

from clbackend.child import Child, ChildDiedError, ChildError
from clbackend.errors import UnsupportedError
from clbackend.importers.tflite.schemas import SCHEMAS
from clbackend.ir.values import Array
from clbackend.verification.reference import Session, litert

_OPERATORS_FIELD = 10  # Its place in the vtable of the schema's SubGraph.


class OracleDiedError(UnsupportedError):
    """The message says how: "crashed: Aborted"."""


class Oracle:
    """A `Session` in a child process, which the first run opens."""

    def __init__(self, content: bytes, *, xnnpack: bool = False) -> None:
        litert("interpreter")  # If it is missing, say so before any kernel is built.
        self._unopened: tuple[bytes, bool] | None = content, xnnpack
        self._child = Child()

    def run(self, inputs: Sequence[Array], wanted: Iterable[int]) -> dict[int, Array]:
        try:
            if self._unopened:
                self._child.keep(Session, *self._unopened)
                self._unopened = None
            return dict(self._child.call(Session.run, inputs, list(wanted)))
        except ChildDiedError as error:
            raise OracleDiedError(str(error)) from error
        except ChildError as error:
            raise UnsupportedError(str(error)) from error

    def close(self) -> None:
        self._child.close()


def fatal_operator(content: bytes, count: int, inputs: Sequence[Array]) -> int | None:
    """Which of the main graph's `count` operators ends the reference, if one does so in a first call."""

    def dies_within(operators: int) -> bool:
        with closing(Oracle(_shortened(content, operators))) as oracle, suppress(UnsupportedError):
            try:
                oracle.run(inputs, ())
            except OracleDiedError:
                return True
        return False

    fewest = bisect_left(range(count + 1), True, key=dies_within)
    return fewest - 1 if 0 < fewest <= count else None


def _shortened(content: bytes, operators: int) -> bytes:
    """The model with only the first operators of its main graph. A vector's length precedes it."""
    table = SCHEMAS["tflite"].binding("Model").GetRootAs(content).Subgraphs(0)._tab
    shortened = bytearray(content)
    if field := table.Offset(_OPERATORS_FIELD):
        struct.pack_into("<I", shortened, table.Vector(field) - 4, operators)
    return bytes(shortened)
