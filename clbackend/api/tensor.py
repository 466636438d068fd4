"""Tensors that live on a device."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np

from clbackend import shapes
from clbackend.api.context import Context, context_on, engine_of, resolve
from clbackend.errors import QuantizationError, ShapeError, UnsupportedError
from clbackend.execution.executable import Executable
from clbackend.execution.plan import Plan
from clbackend.ir.dtypes import kind_of, widened
from clbackend.ir.quant import Quant, fitted
from clbackend.ir.values import Array, DType, StaticShape, TensorType
from clbackend.kernels.work import Fault
from clbackend.limits import check_indexable
from clbackend.runtime.opencl import interop
from clbackend.runtime.opencl.memory import Block, Place

if TYPE_CHECKING:
    from clbackend.api.traced.trace import Trace

_CHECKS_DEFERRED = 64

# Set while `clb.compile` traces a function. Calls are then recorded, and not run.
current_trace: ContextVar[Trace | None] = ContextVar("current_trace", default=None)


@dataclass(eq=False)
class Check:
    """What a kernel upstream of a tensor may have reported, and the block that it reports into."""

    fault: Fault
    block: Block
    has_passed: bool = False  # For every tensor that shares it, such as the caches beside a step's logits.


Checks = tuple[Check, ...]


class Tensor:
    """A dense array in device memory, with its quantization and layout. Make one with `clb.tensor`."""

    __slots__ = ("__weakref__", "_checks", "_context", "_place", "_type")

    def __init__(self, context: Context, tensor_type: TensorType, place: Place, checks: Checks = ()) -> None:
        self._context, self._type, self._place, self._checks = context, tensor_type, place, checks

    @property
    def shape(self) -> tuple[int, ...]:
        return cast(StaticShape, self._type.shape)

    @property
    def dtype(self) -> DType:
        return self._type.dtype

    @property
    def quant(self) -> Quant | None:
        return self._type.quant

    @property
    def layout(self) -> str | None:
        return self._type.layout

    @property
    def context(self) -> Context:
        return self._context

    def numpy(self) -> Array:
        """Wait for the device, and copy the contents to a new array."""
        _check_not_traced()
        array = np.empty(self.shape, self.dtype)
        _read(self._context, self._checks, [(*self._place, array)])
        self._checks = ()
        return array

    def to_pyopencl(self) -> Any:
        """A `pyopencl.array.Array` on the context's queue that shares this tensor's memory."""
        _check_not_traced()
        if self._checks:
            settle(self._context, self._checks)
        return interop.export(engine_of(self._context), *self._place, self._type)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a clb.Tensor lives on the device, so it cannot be viewed without a copy")
        return np.asarray(self.numpy(), dtype)

    def __bool__(self) -> bool:
        if self._type.size != 1:
            raise ShapeError(
                f"the truth value of a Tensor of {self._type.size} elements is ambiguous; "
                "use clb.reduce_any or clb.reduce_all"
            )
        return bool(widened(self.numpy()))

    def __int__(self) -> int:
        return int(widened(self.numpy()))

    def __index__(self) -> int:
        if self.shape or kind_of(self.dtype) not in "iu":  # NumPy asks this of any index, so read nothing.
            raise TypeError(f"only an integer Tensor without axes can be an index, not {self!r}")
        return int(self)

    def __float__(self) -> float:
        return float(self._unquantized())

    def __complex__(self) -> complex:
        return complex(self._unquantized())

    def __eq__(self, other: object) -> Any:
        return self._compare("equal", other)

    def __ne__(self, other: object) -> Any:
        return self._compare("not_equal", other)

    def __lt__(self, other: object) -> Any:
        return self._compare("less", other)

    def __le__(self, other: object) -> Any:
        return self._compare("less_equal", other)

    def __gt__(self, other: object) -> Any:
        return self._compare("greater", other)

    def __ge__(self, other: object) -> Any:
        return self._compare("greater_equal", other)

    # Two live objects never share this hash, so a set or a dict never asks `==` of two Tensors.
    __hash__ = object.__hash__

    def __reduce__(self) -> NoReturn:
        raise TypeError("a clb.Tensor lives on the device, and cannot be pickled; use its numpy()")

    def __repr__(self) -> str:
        details = {"shape": self.shape, "dtype": self.dtype, "quant": self.quant, "layout": self.layout}
        return f"Tensor({', '.join(f'{name}={it}' for name, it in details.items() if it is not None)})"

    def _unquantized(self) -> Array:
        if self.quant:
            raise QuantizationError(
                "a quantized Tensor stores integers; use int(x) for that, or float(clb.dequantize(x))"
            )
        return widened(self.numpy())

    def _compare(self, kind: str, other: object) -> Any:
        from clbackend.api.comparisons import compare  # It needs this module.

        return compare(kind, self, other)


def tensor(
    array: Any, quant: Quant | None = None, layout: str | None = None, context: Context | None = None
) -> Tensor:
    """Copy an array to the device, or share the memory of a `pyopencl.array.Array` or another Tensor.

    `layout` is "NHWC" or "NCHW"; None acts as NHWC.
    """
    if trace := current_trace.get():
        return trace.retagged(array, quant, layout, context)
    if isinstance(array, Tensor):
        if context in (None, array.context):
            described = type_of(array, quant or array.quant, layout or array.layout)
            return Tensor(array.context, described, array._place, array._checks)
        array, quant, layout = array.numpy(), quant or array.quant, layout or array.layout
    if interop.is_pyopencl_array(array):
        context = context_on(array.queue) if context is None and array.queue is not None else resolve(context)
        return Tensor(context, type_of(array, quant, layout), interop.adopt(engine_of(context), array))
    array = host_array("tensor", array)
    described, context = type_of(array, quant, layout), resolve(context)
    return Tensor(context, described, (engine_of(context).upload(array), 0))


def host_array(owner: str, given: Any) -> Array:
    try:
        return np.asarray(given)
    except ValueError as error:
        raise ShapeError(f"{owner}: the input is not a rectangular array: {error}") from None


def element_like(owner: str, given: Any, peer: Any) -> Any:
    """A Python number as an element of `peer`'s type. Anything else is returned as it is."""
    if not isinstance(given, int | float) or not hasattr(peer, "dtype"):
        return given
    with suppress(OverflowError, TypeError, ValueError):
        element = np.array(given, peer.dtype)
        if kind_of(element.dtype) == "f" or widened(element) == given:
            return element
    raise ShapeError(f"{owner}: the value {given} does not fit {peer.dtype}")


def allocate(context: Context, tensor_type: TensorType, checks: Checks = ()) -> Tensor:
    return Tensor(
        context, tensor_type, (engine_of(context).pool.allocate(tensor_type.static_nbytes), 0), checks
    )


def start(
    executable: Executable,
    plan: Plan,
    sources: Sequence[Place],
    results: Sequence[Tensor],
    checks: Checks,
    context: Context,
) -> None:
    """Enqueue a call. Its results inherit `checks`, and gain one for each of its own faults."""
    places = [it._place for it in results]
    for fault in plan.faults:
        places.append((context._engine.pool.allocate(fault.type.static_nbytes), 0))
        checks += (Check(fault, places[-1][0]),)
    executable.start(plan, sources, places)
    for it in results:
        it._checks = checks


def inherited_checks(context: Context, inputs: Sequence[Tensor]) -> Checks:
    shared = dict.fromkeys([it._checks for it in inputs if it._checks])
    if not shared:
        return ()
    checks = tuple(dict.fromkeys(it for group in shared for it in group if not it.has_passed))
    if len(checks) > _CHECKS_DEFERRED:  # A long chain that is never read must not hold on to them all.
        settle(context, checks)
        return ()
    return checks


def settle(context: Context, checks: Checks) -> None:
    """Wait for the device, and raise what was reported."""
    _read(context, checks, [])


def overlap(a: Tensor, b: Tensor) -> bool:
    (a_block, a_start), (b_block, b_start) = a._place, b._place
    if a_block is not b_block and not (a_block.is_shared and a_block.buffer == b_block.buffer):
        return False
    return max(a_start, b_start) < min(a_start + a._type.nbytes, b_start + b._type.nbytes)


def _check_not_traced() -> None:
    if current_trace.get():
        raise UnsupportedError(
            "a compiled function cannot read a Tensor, branch on one, or take a length from its contents: "
            "Python runs once, to record the calls, before there are any. Choose with clb.select_v2, "
            "pass options as Python numbers, or read the Tensor outside"
        )


def _read(context: Context, checks: Checks, transfers: list[tuple[Block, int, Array]]) -> None:
    reports = {it: np.empty(it.fault.shape, it.fault.dtype) for it in checks if not it.has_passed}
    engine_of(context).read([*transfers, *((it.block, 0, words) for it, words in reports.items())])
    for check, words in reports.items():
        check.fault.raise_if_reported(words)
        check.has_passed = True


def type_of(array: Any, quant: Quant | None, layout: str | None) -> TensorType:
    shape, dtype = tuple(array.shape), array.dtype.newbyteorder("=")
    if dtype.hasobject or not dtype.itemsize:
        raise UnsupportedError(f"tensor: elements of type {dtype} cannot be copied to a device")
    shapes.check_layout("tensor", layout)
    if layout is not None and len(shape) < 3:
        raise ShapeError(f"tensor: layout {layout} needs batch, channel and spatial axes, not shape {shape}")
    described = TensorType(
        shape, dtype, None if quant is None else fitted(quant, shape, dtype, "tensor"), layout
    )
    check_indexable("tensor", described)
    return described
