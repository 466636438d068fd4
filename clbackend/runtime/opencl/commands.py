"""Which of a queue's commands the driver has aborted. Only a command's own event says so.

Time here is a count of moments. A call notes the moments at which it began and ended. Its results are lost if
that span touches one from an aborted command to its discovery, in which any command may have read garbage.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import NamedTuple, NoReturn, TypeAlias

from clbackend.errors import DeviceError
from clbackend.runtime.opencl import cl
from clbackend.threads import new_reentrant_lock

Span = tuple[int, int]
Event: TypeAlias = cl.Event

# A host that outruns the device would otherwise queue commands until memory ran out.
_MOST_PENDING = 1024
_COMPLETE = cl.command_execution_status.COMPLETE


def status_of(event: Event) -> int:
    """Positive until its command ends, and negative if that was aborted."""
    try:
        return event.command_execution_status
    except cl.Error as error:  # After a kernel's fault, NVIDIA's driver refuses even this question.
        return -abs(error.code)


class _Loss(NamedTuple):
    start: int
    end: int
    cause: str


class CommandLog:
    def __init__(self, device_name: str) -> None:
        self.now: Callable[[], int] = count().__next__
        self.losses: list[_Loss] = []
        self.released: list[object] = []  # Memory that the commands so far may use, and no later ones.
        self._device_name = device_name
        self._lock = new_reentrant_lock()  # A signal handler may wait for the device, as `close` does.
        self._pending: deque[tuple[int, cl.Event, object]] = deque()

    def add(self, event: cl.Event, kept: object = None) -> None:
        """Keeps both until the command ends. Its arrays need the event, and so does PoCL 3 to abort it."""
        self._pending.append((self.now(), event, kept))
        if len(self._pending) > _MOST_PENDING:
            self.wait_for_oldest(_MOST_PENDING // 2)
            self.review()

    def wait_for_oldest(self, count: int | None = None) -> None:
        """By default, for all."""
        for _, event, _ in reversed(list(self._pending.copy())[:count]):
            with suppress(cl.Error):  # Its status tells.
                event.wait()

    def review(self) -> None:
        """Forget the commands that have ended, and raise if one of them was aborted."""
        start = self.now()
        self.forget_ended()
        if self.losses:
            self.check((start, self.now()))

    def forget_ended(self) -> None:
        if self._pending or self.released:
            with self._lock:
                self._keep_released()
                self._forget_ended()

    def has_news(self) -> bool:
        """Whether there is anything to wait for, to forget or to report."""
        return bool(self._pending or self.released or self.losses)

    def is_idle(self) -> bool:
        """The last command alone would not tell: threads may log theirs in another order than the queue's."""
        pending = self._pending
        return not pending or all(status_of(event) <= _COMPLETE for _, event, _ in reversed(pending.copy()))

    def check(self, span: Span) -> None:
        for loss in self.losses:
            if loss.start <= span[1] and span[0] <= loss.end:
                raise self._error(loss.cause)

    def lose_since(self, start: int, cause: str) -> NoReturn:
        """For a failure that no event tells of."""
        with self._lock:
            self._note_loss(start, cause)
        raise self._error(cause)

    def _error(self, cause: str) -> DeviceError:
        return DeviceError(
            f"{self._device_name} {cause}. The results of the calls that were under way are lost; "
            "a model whose state they changed needs reset()"
        )

    def _keep_released(self) -> None:
        """Until the latest command has ended."""
        if kept := self.released[:]:
            with suppress(IndexError):
                self._pending.append((self.now(), self._pending[-1][1], kept))
            del self.released[: len(kept)]

    def _forget_ended(self) -> None:
        pending = self._pending
        try:
            while pending and (status := status_of((oldest := pending[0])[1])) <= _COMPLETE:
                if status != _COMPLETE:
                    self._note_loss(oldest[0], f"aborted a command (status {status})")
                pending.remove(oldest)
        except (IndexError, ValueError):  # A signal handler has been here meanwhile, and has done the rest.
            return

    def _note_loss(self, start: int, cause: str) -> None:
        if self.losses and start <= self.losses[-1].end:
            self.losses[-1] = self.losses[-1]._replace(end=self.now())
        else:
            self.losses.append(_Loss(start, self.now(), cause))
