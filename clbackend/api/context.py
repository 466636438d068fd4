"""The Context: one device, its queue, and what has been built for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from clbackend import idle_notice
from clbackend.errors import DeviceError
from clbackend.finalizers import WeakSet
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector
from clbackend.runtime.opencl.devices import Device
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.selection import begin_opening, open_engine
from clbackend.runtime.process import check_process
from clbackend.threads import cached_property, new_reentrant_lock
from clbackend.tuning.files import load_choices

if TYPE_CHECKING:
    from clbackend.execution.operators import CompiledOperators

Made = TypeVar("Made")


class Context:
    """Owns an OpenCL context and in-order queue, with their buffers and programs. Threads may share it.

    `device` is "gpu", "cpu", "platform:device" indices, part of a platform's or device's name, one of
    `devices()`, a `pyopencl.Device`, or your own in-order `pyopencl.CommandQueue`. None takes
    CLBACKEND_DEVICE, else the best GPU that works, else the CPU. `target` (or CLBACKEND_TARGET) overrides the
    kernel choices made for the device: "cpu", "mali", "gpu" or "generic".
    """

    def __init__(self, device: Any = None, target: str | None = None) -> None:
        check_process()
        self._engine = open_engine(device, target)
        self._engine.shares_queue = device is self._engine.queue
        self._tuned = load_choices(self._engine.device, self._engine.target)
        _open_contexts.add(self)
        idle_notice.cancel()

    @property
    def device(self) -> Device:
        return self._engine.device

    @property
    def target(self) -> str:
        return self._engine.target.name

    @property
    def queue(self) -> Any:
        """The `pyopencl.CommandQueue`, for ordering your own kernels with ours."""
        self._engine.shares_queue = True
        return self._engine.queue

    def finish(self) -> None:
        """Wait until all work given to the device is done."""
        self._engine.finish()

    def close(self) -> None:
        """Finish, and release pooled memory and programs. Tensors and models here can no longer be used."""
        vars(self).pop("_operators", None)
        self._engine.close()

    @cached_property
    def _operators(self) -> CompiledOperators:
        """Only eager calls need the compiler, which takes a while to import."""
        from clbackend.execution.operators import CompiledOperators

        return CompiledOperators(self._engine, selector_of(self))

    def __enter__(self) -> Context:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Context(device={self.device.name!r}, target={self.target!r})"


_open_contexts: WeakSet[Context] = WeakSet()
_default: Context | None = None
_default_lock = new_reentrant_lock()  # For signal handlers.


def default_context() -> Context:
    """What `context=None` means. It is made at first use, and again after it has been closed."""
    global _default
    check_process()
    with _default_lock:
        if not _has_default():
            _default = Context()
        return cast(Context, _default)


def resolve(context: Context | None) -> Context:
    if context is None:
        return default_context()
    if not isinstance(context, Context):
        raise DeviceError(f"context must be a clb.Context, not {context!r}")
    return context


class Opening:
    """`resolve(context)` in two steps, so that a device's first self-test is built beside other work."""

    def __init__(self, context: Context | None) -> None:
        self._context = context
        self._likely = begin_opening() if context is None and not _has_default() else None

    def make(self, maker: Callable[[Context], Made]) -> Made:
        """What `maker` gives for the context. It must launch no kernel, and may be called a second time."""
        if self._likely:
            with _default_lock:
                if not _has_default() and (made := _made_before_the_test(maker, *self._likely)):
                    return made
        return maker(resolve(self._context))


def _made_before_the_test(maker: Callable[[Context], Made], device: Device, target: Target) -> Made | None:
    """Its context becomes the default one, unless the test then decides for another device or target."""
    global _default
    untested = Context(device, cast(Any, target))
    try:
        made = maker(untested)
    except DeviceError:  # Perhaps for the very fault that the test finds.
        return None
    tested = open_engine()
    if (tested.device, tested.target) != (device, target) or _has_default():
        return None
    _default = untested
    return made


def _has_default() -> bool:
    return _default is not None and not _default._engine.is_closed


def context_on(queue: Any) -> Context:
    """The context that uses a pyopencl queue; a new one if none does."""
    with _default_lock:
        using = (it for it in list(_open_contexts) if it._engine.queue == queue and not it._engine.is_closed)
        return next(using, None) or Context(queue)


def engine_of(context: Context) -> Engine:
    return context._engine


def selector_of(context: Context, precision: str = "fp32") -> Selector:
    return Selector(context._engine.target.with_precision(precision, context.device.name), context._tuned)
