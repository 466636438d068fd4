"""Tensors that live on a device."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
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
from clbackend.runtime.opencl import host_sharing, interop
from clbackend.runtime.opencl.memory import Block, Place, distance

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


# NumPy's functions behind the binary operators.
_OPERATORS = {
    *(np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.power, np.matmul),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.left_shift, np.right_shift),
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
}
_HOST = 1, 0  # As DLPack numbers devices.


def _array_operators() -> Any:
    """They need this module, and import the compiler."""
    return import_module("clbackend.api.array_operators")


def _operator(name: str) -> Callable[..., Any]:
    return lambda *operands: _array_operators().apply(name, *operands)


def _both_ways(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(name), lambda right, left: _array_operators().apply(name, left, right)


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

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Tensor:
        return cast(Tensor, _array_operators().transposed(self))

    def reshape(self, *shape: Any) -> Tensor:
        """Takes lengths, or one sequence of them. One may be -1."""
        return cast(Tensor, _array_operators().reshape(self, shape[0] if len(shape) == 1 else shape))

    def astype(self, dtype: Any) -> Tensor:
        """Integers wrap, and floats are truncated and saturate."""
        return cast(Tensor, _array_operators().astype(self, dtype))

    def clip(self, min: Any = None, max: Any = None) -> Tensor:
        return cast(Tensor, _array_operators().clip(self, min, max))

    def numpy(self) -> Array:
        """Wait for the call that computes it, and copy the contents to a new array."""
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

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        """Waits as `numpy` does. Where the device has memory of its own, it gives a copy on the host."""
        _check_not_traced()
        engine = engine_of(self._context)
        problem = host_sharing.why_unshareable(engine)
        if problem and copy is False:
            raise BufferError(f"a Tensor cannot be shared without a copy: {problem}")
        if problem or copy or not self._type.size:
            array = self.numpy()
        else:
            settle(self._context, self._checks)
            array = host_sharing.array_over(engine, *self._place, self._type)
        return array.__dlpack__(**{name: it for name, it in options.items() if it is not None})

    def __dlpack_device__(self) -> tuple[int, int]:
        return _HOST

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

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a Tensor without axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Tensor:
        return cast(Tensor, _array_operators().indexed(self, key))

    __eq__ = _operator("equal")
    __ne__ = _operator("not_equal")
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __neg__ = _operator("negative")
    __pos__ = _operator("positive")
    __abs__ = _operator("absolute")
    __invert__ = _operator("invert")
    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("subtract")
    __mul__, __rmul__ = _both_ways("multiply")
    __truediv__, __rtruediv__ = _both_ways("divide")
    __floordiv__, __rfloordiv__ = _both_ways("floor_divide")
    __mod__, __rmod__ = _both_ways("remainder")
    __pow__, __rpow__ = _both_ways("power")
    __matmul__, __rmatmul__ = _both_ways("matmul")
    __and__, __rand__ = _both_ways("bitwise_and")
    __or__, __ror__ = _both_ways("bitwise_or")
    __xor__, __rxor__ = _both_ways("bitwise_xor")
    __lshift__, __rlshift__ = _both_ways("left_shift")
    __rshift__, __rrshift__ = _both_ways("right_shift")

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """`array + x` comes here, and runs on the device. For all else, `array += x` too, NumPy reads us."""
        is_operator = function in _OPERATORS and method == "__call__" and not options
        if is_operator and isinstance(inputs[0], np.ndarray | np.generic):
            return _array_operators().apply(function.__name__, *inputs)
        if any(isinstance(it, Tensor) for it in options.get("out", ())):
            return NotImplemented
        options = {name: _if_tensor_read(it) for name, it in options.items()}
        return getattr(function, method)(*map(_if_tensor_read, inputs), **options)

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


def from_dlpack(array: Any, *, context: Context | None = None, copy: bool | None = None) -> Tensor:
    """A Tensor over the memory of another library's array on the host, or a copy where that cannot be.

    `copy=False` raises BufferError in place of copying, and `copy=True` always copies.
    """
    if isinstance(array, Tensor) and not copy and context in (None, array.context):
        return tensor(array)
    if not hasattr(array, "__dlpack__"):
        raise UnsupportedError(f"from_dlpack: a {type(array).__name__} does not offer DLPack; use clb.tensor")
    try:
        array = np.from_dlpack(array)
    except RuntimeError as error:
        raise UnsupportedError(
            f"from_dlpack: the array must be on the host, in a type of NumPy's: {error}"
        ) from error
    if copy or not array.size or current_trace.get():
        return tensor(array, context=context)
    context, described = resolve(context), type_of(array, None, None)
    if problem := host_sharing.why_unshareable(engine_of(context), array):
        if copy is False:
            raise BufferError(f"from_dlpack: it cannot be shared without a copy: {problem}")
        return tensor(array, context=context)
    return Tensor(context, described, (host_sharing.block_over(engine_of(context), array), 0))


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
    """Wait for the calls that may report, and raise what they did."""
    _read(context, checks, [])


def overlap(a: Tensor, b: Tensor) -> bool:
    if (gap := distance(a._place, b._place)) is None:
        return False
    return max(0, gap) < min(a._type.nbytes, gap + b._type.nbytes)


def _if_tensor_read(given: Any) -> Any:
    return given.numpy() if isinstance(given, Tensor) else given


def _check_not_traced() -> None:
    if current_trace.get():
        raise UnsupportedError(
            "a compiled function cannot read a Tensor, branch on one, or take a length from its contents: "
            "Python runs once, to record the calls, before there are any. Choose with clb.select_v2, "
            "pass options as Python numbers, or read the Tensor outside"
        )


def _read(context: Context, checks: Checks, transfers: list[tuple[Block, int, Array]]) -> None:
    reports = {it: np.empty(it.fault.shape, it.fault.dtype) for it in checks if not it.has_passed}
    engine_of(context).read_results([*transfers, *((it.block, 0, words) for it, words in reports.items())])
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
