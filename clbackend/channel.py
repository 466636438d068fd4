"""Starting a process on a POSIX system, and passing objects between it and this one."""

from __future__ import annotations

import _socket  # gevent and eventlet replace `socket` with one that is tied to a thread and never blocks.
import os
import pickle
import posix  # They replace functions of `os` and `subprocess` too, but not these.
import signal
from collections.abc import Mapping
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

    @classmethod
    def inherited(cls, descriptor: int) -> Channel:
        """The end that a `Process` was given."""
        channel = cls(os.dup(descriptor))
        os.dup2(os.open(os.devnull, os.O_RDONLY), descriptor)
        return channel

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


class Process:
    """Runs `command`, with the descriptor of `channel` and then `arguments`. What it prints goes to `output`.

    It has its own group, so that a terminal's signals do not reach it.
    """

    def __init__(
        self,
        command: list[str],
        arguments: list[str],
        environment: Mapping[str, str] | None,
        channel: Channel,
    ) -> None:
        reader, writer = posix.pipe()
        self.output = open(reader, "rb", buffering=0)  # noqa: SIM115
        streams = enumerate((channel.fileno(), writer, writer))
        try:
            self._pid = posix.posix_spawn(
                command[0],
                [*command, "0", *arguments],
                os.environ if environment is None else environment,
                file_actions=[(os.POSIX_SPAWN_DUP2, given, number) for number, given in streams],
                setpgroup=0,
                setsigdef=[signal.SIGCHLD],  # A process inherits that a signal is ignored.
            )
        except BaseException:
            self.output.close()
            raise
        finally:
            posix.close(writer)

    def wait(self) -> int:
        return os.waitstatus_to_exitcode(posix.waitpid(self._pid, 0)[1])

    def kill(self) -> None:
        os.killpg(self._pid, signal.SIGKILL)
