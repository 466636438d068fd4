"""A function that runs as one compilation. Python runs it again only to see what a new kind of call does."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial, update_wrapper
from types import MethodType
from typing import TYPE_CHECKING, Any

from clbackend.api.context import Context, resolve
from clbackend.api.model_plan import ModelPlan
from clbackend.api.tensor import current_trace
from clbackend.api.traced.nesting import Arguments
from clbackend.api.traced.replay import Replay
from clbackend.bounded_cache import BoundedCache
from clbackend.errors import UnsupportedError
from clbackend.threads import new_reentrant_lock

if TYPE_CHECKING:
    from clbackend.api.model import Signature
    from clbackend.api.traced.recorded_model import RecordedModels

_REPLAYS_KEPT, _REPLAY_BYTES_KEPT = 256, 64 * 2**20


class TracedFunction:
    """What `clb.compile` gives. Threads may share it."""

    def __init__(self, function: Callable[..., Any], context: Context | None, precision: str) -> None:
        if not callable(function):
            raise UnsupportedError(f"compile: takes a function, not {type(function).__name__}")
        update_wrapper(self, function, updated=())
        self._function, self._context, self._precision = function, context and resolve(context), precision
        self._replays = BoundedCache[Hashable, Replay](_REPLAYS_KEPT, _REPLAY_BYTES_KEPT)
        self._models: RecordedModels | None = None
        self._lock = new_reentrant_lock()

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        if trace := current_trace.get():
            return trace.call_function(self._function, (positional, named))
        arguments = Arguments(positional, named)
        replay, model = self._prepared(arguments)
        return replay.run(model, arguments.tensors)

    def plan(self, /, *positional: Any, **named: Any) -> ModelPlan:
        """The kernels of such a call, and the operators that each serves. It runs none."""
        arguments = Arguments(positional, named)
        replay, model = self._prepared(arguments)
        return model.plan(*replay.inputs(arguments.tensors))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"clb.compile({self._function!r})"

    def _prepared(self, arguments: Arguments) -> tuple[Replay, Signature]:
        if (replay := self._replays.get(arguments.key)) and (model := replay.model_if_current()):
            return replay, model
        # These import the compiler, which takes a while.
        from clbackend.api.traced.recorded_model import RecordedModels
        from clbackend.api.traced.trace import Trace

        trace = Trace(self._context)
        traced = trace.run(self._function, arguments)
        with self._lock:
            self._models = self._models or RecordedModels(self._precision)
            model, varying = self._models.model_for(trace.recording, trace.context)
            replay = Replay(traced, model, varying)
            self._replays.keep(arguments.key, replay, replay.nbytes)
        return replay, model


def compile(
    function: Callable[..., Any] | None = None, *, context: Context | None = None, precision: str = "fp32"
) -> Any:
    """Make one compilation of a function's eager calls and models. It also serves as a decorator.

    `context` and `precision` mean what they do for `load`, but a missing context is that of the Tensors.
    """
    if function is None:
        return partial(compile, context=context, precision=precision)
    return TracedFunction(function, context, precision)
