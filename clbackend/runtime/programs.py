"""Building programs, with caches in memory and on disk."""

from __future__ import annotations

import logging
import threading
import warnings
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from clbackend.errors import DeviceError
from clbackend.kernels.steps import Kernel
from clbackend.kernels.target import Target
from clbackend.runtime import pocl
from clbackend.runtime.cache import DiskCache, cache_folder, key_of
from clbackend.runtime.devices import Device
from clbackend.runtime.opencl import cl
from clbackend.runtime.render import kernel_name, render, templates_digest

log = logging.getLogger("clbackend")

BUILD_OPTIONS = "-cl-std=CL1.2 -w"
_PROGRAMS_KEPT = 128
# PoCL's workspace belongs to the process, and a build is recognised by the folder that it adds.
_build_lock = threading.Lock()


class BuildError(DeviceError):
    """The driver's compiler refused a program."""


@dataclass(eq=False)
class Program:
    handle: cl.Program
    names: dict[Kernel, str]
    key: str
    pocl_folder: Path | None = None
    archived_files: int = 0

    def instantiate(self, kernel: Kernel) -> cl.Kernel:
        """A kernel object with arguments of its own."""
        return cl.Kernel(self.handle, self.names[kernel])


class Programs:
    """The programs of one OpenCL context."""

    def __init__(self, context: cl.Context, device: Device) -> None:
        self._context, self._device = context, device
        self._disk = DiskCache(cache_folder() / "programs")
        self._built: OrderedDict[tuple[tuple[Kernel, ...], Target], Program] = OrderedDict()
        self._launched: set[Program] = set()

    def get(self, kernels: Sequence[Kernel], target: Target) -> Program:
        """One program that holds all of `kernels`."""
        distinct = tuple(dict.fromkeys(kernels))
        with _build_lock:
            program = self._built.pop((distinct, target), None) or self._build(distinct, target)
            self._built[distinct, target] = program
            if len(self._built) > _PROGRAMS_KEPT:
                self._built.popitem(last=False)
            return program

    def note_launched(self, program: Program) -> None:
        """PoCL compiles a kernel at its first launch, so that is when there may be more to save."""
        if program.pocl_folder is not None:
            self._launched.add(program)

    @property
    def has_unsaved(self) -> bool:
        return bool(self._launched)

    def take_unsaved(self) -> set[Program]:
        launched, self._launched = self._launched, set()
        return launched

    def save(self, programs: set[Program]) -> None:
        """Archive what PoCL has compiled for `programs`, whose launches have finished."""
        for program in programs:
            assert program.pocl_folder is not None
            with suppress(OSError):
                files = pocl.compiled_files(program.pocl_folder)
                if len(files) > program.archived_files:
                    self._disk.put(program.key, pocl.archive(files))
                    program.archived_files = len(files)

    def clear(self) -> None:
        self._built.clear()

    def _build(self, kernels: tuple[Kernel, ...], target: Target) -> Program:
        source, device = self._source(kernels, target), self._device
        names = {kernel: kernel_name(kernel, index) for index, kernel in enumerate(kernels)}
        identity = (device.name, device.driver, device.handle.version, device.handle.platform.version)
        key = key_of(source, BUILD_OPTIONS, *identity)
        cached = self._disk.get(key)
        if cached and not device.is_pocl:
            with suppress(cl.Error, BuildError):
                return Program(
                    self._compile(cl.Program(self._context, [device.handle], [cached])), names, key
                )
            cached = None
        if cached is None:
            log.info("building kernels for %s", device.name)
        if device.is_pocl:
            folder = pocl.restore(cached) if cached else None
            archived_files = len(pocl.compiled_files(folder)) if folder else 0
            before = pocl.program_folders()
            handle = self._compile(cl.Program(self._context, source))
            if added := pocl.program_folders() - before:
                folder, archived_files = added.pop(), 0
            pocl.discard_oldest(before - {folder})
            return Program(handle, names, key, folder, archived_files)
        handle = self._compile(cl.Program(self._context, source))
        with suppress(cl.Error):
            binaries = dict(zip(handle.devices, handle.binaries, strict=True))
            self._disk.put(key, bytes(binaries[device.handle]))
        return Program(handle, names, key)

    def _source(self, kernels: tuple[Kernel, ...], target: Target) -> str:
        key = key_of(repr(kernels), repr(target), templates_digest())
        if cached := self._disk.get(key):
            return cached.decode()
        source = render(kernels, target)
        self._disk.put(key, source.encode())
        return source

    def _compile(self, program: cl.Program) -> cl.Program:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", cl.CompilerWarning)
                program.build(BUILD_OPTIONS, [self._device.handle], cache_dir=False)  # type: ignore[arg-type]
            return program
        except cl.Error as error:
            raise BuildError(f"{self._device.name} could not build a program: {error}") from error
