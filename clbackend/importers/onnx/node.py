"""One ONNX node, as the functions in `operators/` see it."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clbackend.arguments import axis_index
from clbackend.errors import Error, ModelError, ShapeError, UnsupportedError
from clbackend.importers.onnx.file import OnnxOperator
from clbackend.ir.module import Expansion
from clbackend.ir.values import DType, Value
from clbackend.ops.builder import Builder

log = logging.getLogger("clbackend")


class OnnxNode(Builder):
    """Halves are computed as float32, and may come as that already: see `halves.py`."""

    def __init__(self, operator: OnnxOperator, builder: Builder, dtypes: Sequence[Any]) -> None:
        super().__init__(builder.graph, builder.label, builder.inputs)
        self.operator, self.opset = operator, operator.opset
        self.out_dtypes: Sequence[DType] = dtypes
        self.out_dtype = self.out_dtypes[0]

    def widened(self, position: int) -> Value:
        return self.computable(self.input(position))

    def widened_optional(self, position: int) -> Value | None:
        return self.optional(position) and self.widened(position)

    def option(self, name: str, default: Any = None) -> Any:
        return self.operator.options.get(name, default)

    def required_option(self, name: str) -> Any:
        """For an operator that has no schema to check it."""
        if (value := self.option(name)) is None:
            raise ModelError(f"its attribute {name!r} is missing")
        return value

    def choice(self, name: str, choices: Iterable[Any], default: Any = None) -> Any:
        if (chosen := self.option(name, default)) not in (choices := list(choices)):
            raise UnsupportedError(f"{name} {chosen!r:.60} is not one of {', '.join(map(repr, choices))}")
        return chosen

    def axis(self, x: Value, default: int = 0) -> int:
        return axis_index(self.operator.name, self.option("axis", default), len(x.shape))

    def axes(self, given: Iterable[int], rank: int) -> list[int]:
        return [axis_index(self.operator.name, int(it), rank) for it in given]

    def wants(self, position: int) -> bool:
        """Whether the file names that output."""
        return position in self.operator.positions

    def numbers(self, position: int, attribute: str = "") -> list[Any] | None:
        """An input that decides options, flattened; or the attribute that it was in earlier opsets."""
        if (value := self.optional(position)) is not None:
            return list(self.elements(value)) if value.size else []
        return None if self.option(attribute) is None else np.ravel(self.option(attribute)).tolist()

    def required(self, position: int, attribute: str = "") -> list[Any]:
        if (numbers := self.numbers(position, attribute)) is None:
            raise ModelError(f"input {position} is missing")
        return numbers

    def number(self, position: int, attribute: str = "") -> Any:
        if len(numbers := self.required(position, attribute)) != 1:
            raise ShapeError(f"input {position} must be one number, not {len(numbers)}")
        return numbers[0]


Reader = Callable[[OnnxNode], Value | Sequence[Value | None]]


@dataclass(frozen=True)
class Counted:
    """Its result is as long as its data says. `fill` gets what `count` gives, and then the inputs."""

    count: Reader
    handed_over: tuple[DType, ...]
    fill: Reader


def expansion(
    read: Reader, operator: OnnxOperator, dtypes: Sequence[Any], is_final: bool = True
) -> Expansion:
    """Unless `is_final`, every result of `read` is an output."""

    def build(builder: Builder) -> list[Value]:
        node = OnnxNode(operator, builder, dtypes)
        try:
            given = read(node)
        except Error:
            raise
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:  # No schema checks values.
            if isinstance(error, TypeError):  # One does check types, so this is our own mistake.
                log.info("the reader of %s failed", operator.name, exc_info=True)
            shapes = ", ".join(str(it.type) for it in node.inputs if it)
            raise ShapeError(f"its attributes and its inputs, {shapes}, do not fit each other") from error
        results = [given] if isinstance(given, Value) else given
        wanted = (
            [results[it] if it < len(results) else None for it in operator.positions] if is_final else results
        )
        if None in wanted:
            raise UnsupportedError(f"its output {operator.positions[wanted.index(None)]} is not supported")
        return [node.cast(it, dtype) for it, dtype in zip(filter(None, wanted), dtypes, strict=True)]

    return build
