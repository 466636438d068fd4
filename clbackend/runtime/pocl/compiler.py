"""Compiling for PoCL in a process of its own. One thread at a time may use this module.

PoCL aborts if its linker is killed or cannot be waited for, or if its disk fills, and its LLVM gives up a
build at any signal. The compiler's process starts when a program is missing from the cache, and ends once it
is idle.
"""

from __future__ import annotations

import logging
import os
import signal
import sys
from contextlib import suppress

from clbackend.child import Child, ChildDiedError, ChildError
from clbackend.errors import DeviceError
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.building import BuildError, binary_of, build
from clbackend.runtime.opencl.devices import Device, devices
from clbackend.runtime.pocl.wheel import library_of
from clbackend.runtime.pocl.workspace import has_room, recreate, workspace
from clbackend.runtime.process import at_very_end, check_process

log = logging.getLogger("clbackend")

_IDLE_SECONDS = 10
_MOST_BUILDS = 100  # For one process, which bounds its files and memory.
_ATTEMPTS = 3
# The package's own module would import all of the API.
_PRELUDE = """
import importlib.util
sys.modules["clbackend"] = importlib.util.module_from_spec(importlib.util.find_spec("clbackend"))
"""

# A compiler that is in use is not here, so an interrupted exchange is never taken up again.
_idle: dict[Device, _Compiler] = {}
_without_process: set[Device] = set()


def prepare(device: Device, source: str | None = None) -> None:
    """Let the compiler start, and begin on a `source` that will be asked for, while the caller goes on."""
    if device in _without_process or device.lacks_linker:
        return
    if source is not None and device in _idle and _idle[device].child.has_ended:
        del _idle[device]
    try:
        compiler = _idle.pop(device, None) or _Compiler(device)
    except (OSError, RuntimeError) as error:  # The latter where Python is exiting and starts no thread.
        log.debug("compiling in this process, since no other starts: %s", error)
        _without_process.add(device)
        return
    try:
        if source is not None:
            compiler.begin(source)
    except BaseException as error:
        compiler.child.close()
        if not isinstance(error, ChildError):  # Whoever asks for a binary meets that one again.
            raise
    else:
        _idle[device] = compiler


def compile_binary(context: cl.Context, device: Device, source: str) -> bytes:
    device.check_linker()
    for _ in range(_ATTEMPTS):  # A new process looks for a disk with room again.
        check_process()
        prepare(device)
        if (compiler := _idle.pop(device, None)) is None:
            return _compile_here(context, device, source)
        try:
            reply = compiler.result(source)
        except ChildError as error:
            compiler.child.close(grace_seconds=1)
            cause = f"the compiler of {device.name} stopped: {'; '.join([*error.log[-4:], str(error)])}"
            if not compiler.has_opened and not _was_killed(error):
                # An emulator does not follow us into a new process, which then sees another CPU.
                log.debug("compiling in this process, since %s", cause)
                _without_process.add(device)
                return _compile_here(context, device, source)
            if compiler.building == source and _is_crash(error):
                raise BuildError(cause) from None
            continue
        except BaseException:
            compiler.child.close()
            raise
        if compiler.builds < _MOST_BUILDS:
            _idle[device] = compiler
        if isinstance(reply, BuildError):
            raise reply
        return reply
    raise DeviceError(cause)


def _was_killed(error: ChildError) -> bool:
    """Where SIGCHLD is ignored, only its silence shows that."""
    return isinstance(error, ChildDiedError) and (error.status < 0 or not (error.status or error.printed))


def _is_crash(error: ChildError) -> bool:
    """On its source, as it would be again, rather than for what happened around it."""
    is_fatal_error = "LLVM ERROR" in error.printed and "IO failure" not in error.printed
    return is_fatal_error or (isinstance(error, ChildDiedError) and error.status == -signal.SIGSEGV)


def _compile_here(context: cl.Context, device: Device, source: str) -> bytes:
    with suppress(OSError):
        recreate()
        workspace().folder.mkdir(exist_ok=True)
    return binary_of(build(cl.Program(context, source), device), device)


class _Compiler:
    """Our side of the process."""

    def __init__(self, device: Device) -> None:
        self.child = Child(_environment(device), _PRELUDE, _IDLE_SECONDS)
        self.child.request(_Builder, device.identity, keeps=True)
        self.has_opened, self.builds = False, 0
        self.building: str | None = None
        self._built: dict[str, bytes | BuildError] = {}  # What was begun ahead, and has not been asked for.

    def begin(self, source: str) -> None:
        """It first waits for the build that is under way."""
        if source != self.building and source not in self._built:
            self._collect()
            self.building = source
            self.builds += 1
            self.child.request(_Builder.binary, source)

    def result(self, source: str) -> bytes | BuildError:
        self.begin(source)
        if source == self.building:
            self._collect()
        return self._built.pop(source)

    def _collect(self) -> None:
        if self.building is None:
            return
        if not self.has_opened:
            self.child.reply()
            self.has_opened = True
        self._built[self.building], self.building = self.child.reply(), None


def _environment(device: Device) -> dict[str, str]:
    library = library_of(device.handle)
    return {name: it for name, it in os.environ.items() if name != "POCL_CACHE_DIR"} | {
        "OCL_ICD_VENDORS": library,  # No other driver is loaded.
        "OCL_ICD_FILENAMES": library,
        "OPENBLAS_NUM_THREADS": "1",
        "POCL_MAX_PTHREAD_COUNT": "1",
        "POCL_KERNEL_CACHE": "1",
    }


class _Builder:
    """The other side."""

    def __init__(self, identity: str) -> None:
        listed = {it.identity: it for it in devices()}
        if identity not in listed:
            raise DeviceError("it does not have the device")
        self._device = listed[identity]
        self._context = cl.Context([self._device.handle])

    def binary(self, source: str) -> bytes | BuildError:
        folder = workspace().folder
        # PoCL trusts that its files are still there, and blames the source for one that it cannot write.
        if not folder.is_dir():
            sys.exit(f"{folder} was deleted")
        try:
            return binary_of(build(cl.Program(self._context, source), self._device), self._device)
        except BuildError as error:
            if not has_room(folder):
                sys.exit(f"the disk of {folder} is full")
            return error


def _end_all() -> None:
    for compiler in list(_idle.values()):
        compiler.child.close(grace_seconds=1)


at_very_end(_end_all)
