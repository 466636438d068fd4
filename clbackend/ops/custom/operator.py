"""An operator that a user has defined by a rule and a template."""

from __future__ import annotations

import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

import numpy as np

from clbackend import arguments
from clbackend.errors import QuantizationError, ShapeError, UnsupportedError
from clbackend.ir.definitions import Definition
from clbackend.ir.dtypes import ctype
from clbackend.ir.quant import Quant, fitted
from clbackend.ir.sizes import Length, is_free, larger, volume
from clbackend.ir.values import FLOAT16, FLOAT32, DType, Shape, TensorType, Value
from clbackend.kernels.gpu.watchdog import STEPS_PER_ACCESS
from clbackend.kernels.looping import Looping
from clbackend.kernels.work import Work, as_scalar, dtype_of
from clbackend.limits import check_indexable
from clbackend.ops.custom.template import rendered
from clbackend.ops.operator import Operator
from clbackend.storable import NotStorableError, decode, encode


class Described(NamedTuple):
    """A tensor as a rule sees it. It is also how a rule describes an output."""

    shape: Shape
    dtype: DType
    quant: Quant | None

    @property
    def size(self) -> Length:
        return volume(self.shape)


class _Ruling(NamedTuple):
    outputs: dict[str, TensorType]
    numbers: dict[str, Any]


@dataclass(frozen=True)
class Custom(Operator):
    definition: Definition
    options: bytes  # Encoded, so that they can key a cache, in which 1, 1.0 and True differ.

    @staticmethod
    def of(definition: Definition, options: Mapping[str, Any]) -> Custom:
        if taken := [name for name in definition.inputs if name in options]:
            raise UnsupportedError(
                f"{definition.name}: {taken[0]!r} is an input; a rule takes its options after a *"
            )
        plain = {name: np.dtype(it) if _is_numpy_type(it) else it for name, it in options.items()}
        try:
            return Custom(definition, encode(plain))
        except NotStorableError as error:
            raise UnsupportedError(f"{definition.name}: among its options, {error}") from None

    @property
    def name(self) -> str:
        return self.definition.name

    def configure(self, *inputs: TensorType | None) -> tuple[TensorType, ...]:
        return tuple(self._ruling(inputs).outputs.values())

    def fold(self, *_: Any) -> None:
        """Only the device can compute it."""

    def lower(self, results: tuple[Value, ...], *inputs: Value | None) -> Iterator[Work]:
        outputs, numbers = self._ruling([it.type if it else None for it in inputs])
        reads = {name: it for name, it in zip(self.definition.inputs, inputs, strict=False) if it}
        writes = dict(zip(outputs, results, strict=True))
        variables = {**dict.fromkeys(self.definition.inputs), **reads, **writes, **numbers}
        code = rendered(self.definition, variables, _in_template)
        # So every name in the C is the user's own, even if the rule passes on those of a model's options.
        words = code.words
        if unwritten := [name for name in writes if name not in words]:
            raise UnsupportedError(f"{self.name}: its template never writes the output {unwritten[0]!r:.60}")
        scalars = {name: _as_argument(it) for name, it in numbers.items() if name in words}
        parameters = (
            *(f"__global const {ctype(it.dtype)} *{name}" for name, it in reads.items()),
            *(f"__global {ctype(it.dtype)} *{name}" for name, it in writes.items()),
            *(f"const {ctype(dtype_of(it))} {name}" for name, it in scalars.items()),
        )
        elements = sum(it.size for it in (*reads.values(), *results))
        steps = numbers.get("work_per_item", STEPS_PER_ACCESS * elements // larger(numbers["items"], 1))
        yield Looping(
            "lib/custom",
            numbers["items"],
            steps,
            _numbered("x", reads),
            _numbered("y", writes),
            _numbered("n", scalars),
            {"code": code, "parameters": parameters},
        )

    def _ruling(self, inputs: Sequence[TensorType | None]) -> _Ruling:
        outputs, numbers = {}, {}
        for name, entry in self._answer(inputs).items():
            if name in (*self.definition.inputs, "item"):
                raise UnsupportedError(
                    f"{self.name}: its rule gives {name!r}, which names an input or the work-item"
                )
            if isinstance(entry, tuple):
                outputs[name] = self._output(name, entry)
            elif is_free(entry) or isinstance(entry, int | float | np.bool_ | np.integer | np.floating):
                numbers[name] = entry.item() if isinstance(entry, np.generic) else entry
            else:
                raise UnsupportedError(
                    f"{self.name}: its rule gives a {type(entry).__name__} for {name!r:.60}, "
                    "and must give a number, or (shape, dtype) for an output"
                )
        if not outputs:
            raise UnsupportedError(f"{self.name}: its rule gives no output")
        numbers.setdefault("items", next(iter(outputs.values())).size)
        for name in {"items", "work_per_item"}.intersection(numbers):
            if not 0 <= arguments.integer(self.name, name, cast(Length, numbers[name])) < 2**31:
                raise ShapeError(f"{self.name}: {name} is {numbers[name]}, and must be from 0 to 2^31 - 1")
        return _Ruling(outputs, numbers)

    def _answer(self, inputs: Sequence[TensorType | None]) -> Mapping[str, Any]:
        described = [it and Described(it.shape, self._plain(it.dtype), it.quant) for it in inputs]
        try:
            answer = self.definition.rule(*described, **decode(self.options))
        except Exception as error:
            if not (inner := traceback.extract_tb(error.__traceback__)[1:]):
                raise UnsupportedError(f"{self.name}: its rule cannot be called: {error}") from None
            # After a ShapeError, a file's placeholders give way to other lengths.
            kind = UnsupportedError if isinstance(error, UnsupportedError) else ShapeError
            place = f"{inner[0].filename}:{inner[0].lineno}"
            raise kind(f"{self.name}: {place}: {type(error).__name__}: {error}") from error
        if not isinstance(answer, Mapping):
            raise UnsupportedError(f"{self.name}: its rule must return a dict, not {type(answer).__name__}")
        return answer

    def _output(self, name: str, entry: tuple[Any, ...]) -> TensorType:
        if len(entry) not in (2, 3) or not isinstance(entry[0], tuple | list):
            raise UnsupportedError(
                f"{self.name}: an output is (shape, dtype), but {name!r:.60} is {entry!r:.200}"
            )
        shape: Shape = arguments.integers(self.name, "a shape", cast(Shape, entry[0]))
        dtype = self._plain(arguments.dtype(self.name, entry[1]))
        quant = entry[2] if len(entry) == 3 else None
        if not isinstance(quant, Quant | None):
            raise QuantizationError(f"{self.name}: {quant!r:.200} is not a clb.Quant")
        check_indexable(self.name, TensorType(shape, dtype))
        return TensorType(shape, dtype, quant and fitted(quant, shape, dtype, self.name))

    def _plain(self, dtype: DType) -> DType:
        """A kernel would see the bits of any other as integers."""
        if not dtype.isnative or not (dtype.kind in "biu" or dtype in (FLOAT16, FLOAT32)):
            raise UnsupportedError(
                f"{self.name}: a template takes bool, integers, float16 and float32, not {dtype}"
            )
        return dtype


def _is_numpy_type(option: object) -> bool:
    return isinstance(option, type) and issubclass(option, np.generic)


def _in_template(variable: Any) -> Any:
    """A free length is fixed here, since it becomes part of the code."""
    if isinstance(variable, Value):
        return SimpleNamespace(dtype=variable.dtype, ctype=ctype(variable.dtype))
    return int(variable) if is_free(variable) else variable


def _as_argument(number: Any) -> Any:
    """An integer beyond an int is a long, which wraps as in C."""
    if isinstance(number, float) or -(2**31) <= number < 2**31:
        with np.errstate(over="ignore"):
            return as_scalar(number)
    return np.uint64(int(number) % 2**64).astype(np.int64)


def _numbered(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    """The user's names might clash with those of the code around a kernel."""
    return {f"{prefix}{position}": it for position, it in enumerate(named.values())}
