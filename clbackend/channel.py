"""Passing objects between this process and one that it has started."""

from __future__ import annotations

import _socket  # gevent and eventlet replace `socket` with one that is tied to a thread and never blocks.
import os
import pickle
from typing import Any

_LENGTH_BYTES = 8
# Without it, writing to a process that has ended kills ours, if the user has put SIGPIPE back to its default.
_NO_SIGPIPE = getattr(_socket, "MSG_NOSIGNAL", 0)


class Channel:
    """One end of a pair of sockets. Once the other has closed, it raises EOFError or an OSError."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)  # Or a program that a driver starts would hide our death.
        self._socket = _socket.socket(fileno=descriptor)
        self.fileno, self.close = self._socket.fileno, self._socket.close

    @classmethod
    def pair(cls) -> tuple[Channel, Channel]:
        ours, theirs = _socket.socketpair()
        return cls(ours.detach()), cls(theirs.detach())

    def inheritance(self) -> dict[str, Any]:
        """The options of `Popen` by which a child gets this end, under the same `fileno`."""
        return {"pass_fds": [self.fileno()]}

    def send(self, message: object) -> None:
        content = pickle.dumps(message)
        self._socket.settimeout(None)
        self._socket.sendall(len(content).to_bytes(_LENGTH_BYTES, "big"), _NO_SIGPIPE)
        self._socket.sendall(content, _NO_SIGPIPE)

    def receive(self, timeout: float | None = None) -> Any:
        """Raises TimeoutError after so many seconds of silence."""
        self._socket.settimeout(timeout)
        return pickle.loads(self._read(int.from_bytes(self._read(_LENGTH_BYTES), "big")))

    def _read(self, count: int) -> bytearray:
        content = bytearray(count)
        rest = memoryview(content)
        while rest:
            if not (received := self._socket.recv_into(rest)):
                raise EOFError
            rest = rest[received:]
        return content
