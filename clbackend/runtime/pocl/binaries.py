"""Loading a PoCL binary so that launching its kernels can neither compile nor miss a file.

A binary is an archive, which PoCL unpacks into a folder that its header names. It holds a shared library for
each kernel, and the program's bitcode.
"""

from __future__ import annotations

import _ctypes
import ctypes
import os
import re
import shutil
import warnings
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from clbackend.errors import DeviceError
from clbackend.finalizers import OnDrop
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.capabilities import version_in
from clbackend.runtime.pocl.workspace import has_room, is_started_by_us, recreate, workspace
from clbackend.threads import new_lock

_FOLDER_NAME = re.compile(rb"[A-P]{2}/[A-P]{37}|_UNCACHED_.{30}", re.DOTALL)
_FOLDER_NAME_BYTES = 40
# Given its bitcode, PoCL would compile each kernel again at its first launch, for that size of work-group.
_BITCODE, _IGNORED = "program.bc", "ignored.bc"
_HEADER_BYTES = 128  # The folder's name and then the bitcode's lie within these.
_FIRST_WITH_JIT = (7, 2)  # Its notes announce it, although its first candidate has none.
# More than can be waiting in a queue, where they would still need their files.
_MOST_FOLDERS = 1280

_lock = new_lock()
_folders: OrderedDict[str, None] = OrderedDict()  # Most recently launched last.


def can_hide_bitcode(content: bytes, driver: str) -> bool:
    """Otherwise the binary must be loaded as it is, and PoCL compiles each kernel at its first launch."""
    header = content[:_HEADER_BYTES]
    if not (_FOLDER_NAME.search(header) and _BITCODE.encode() in header):
        message = f"PoCL {driver} has binaries of an unknown form, so each process compiles again"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return False
    # The JIT passes over the libraries, and so needs the bitcode.
    jit = os.environ.get("POCL_CPU_JIT", "0" if is_started_by_us() else "1")
    return version_in(driver) < _FIRST_WITH_JIT or not jit.startswith("1")


class Binary:
    """One program, and the files that PoCL opens whenever it has not run a kernel of it lately."""

    def __init__(
        self, context: cl.Context, device: cl.Device, content: bytes, kernels: int, key: str
    ) -> None:
        pocl_cache, ours = workspace()
        name = (ours / key).relative_to(pocl_cache).as_posix()[:_FOLDER_NAME_BYTES]
        content = _FOLDER_NAME.sub(name.encode(), content, count=1)
        self._content = content.replace(_BITCODE.encode(), _IGNORED.encode(), 1)
        self._context, self._device, self._kernels = context, device, kernels
        self._folder = self._witness = str(pocl_cache / name)

    def unpack(self) -> cl.Program:
        folder = Path(self._folder)
        with _lock:
            try:
                recreate()
                folder.mkdir(parents=True, exist_ok=True)
                (folder / _IGNORED).touch()  # PoCL passes over a file that exists.
            except OSError as error:
                raise DeviceError(f"PoCL cannot write a kernel to {folder}: {error.strerror}") from error
            program = cl.Program(self._context, [self._device], [self._content])
            libraries = list(folder.glob("*/*/*.so"))
            # Where the user's code started PoCL, its cache may lie elsewhere than we think.
            is_elsewhere = has_room(folder) and not any(it.is_dir() for it in folder.iterdir())
            if len(libraries) < self._kernels and not is_elsewhere:
                raise DeviceError(f"PoCL cannot write a kernel to {folder}: its disk or quota is full")
            self._witness = str(libraries[0] if libraries else folder)
            _keep_as_latest(self._folder)
            return program

    def function(self, name: str) -> Callable[..., None] | None:
        """One that a kernel exports, for the host to call. PoCL shows only names that start `__wrap_`.

        Any argument but an int must have its type from ctypes, which spares converting it in each call.
        None if this PoCL has hidden it, or keeps its files elsewhere than we think.
        """
        self.restore_files()
        for path in Path(self._folder).glob("*/*/*.so"):
            with suppress(OSError, AttributeError):
                library = ctypes.CDLL(str(path))
                found = library[f"__wrap_{name}"]
                found.restype = None
                vars(found)["closer"] = OnDrop(_ctypes.dlclose, library._handle)
                return found
        return None

    def restore_files(self) -> None:
        """Precedes each launch, and unpacks again what has been deleted."""
        if os.access(self._witness, os.F_OK) and self._folder in _folders:
            _folders.move_to_end(self._folder)
        else:
            self.unpack()


def _keep_as_latest(folder: str) -> None:
    _folders[folder] = None
    _folders.move_to_end(folder)
    while len(_folders) > _MOST_FOLDERS:
        shutil.rmtree(_folders.popitem(last=False)[0], ignore_errors=True)
