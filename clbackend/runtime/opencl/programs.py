"""Programs, with caches in memory and on disk."""

from __future__ import annotations

import linecache
import logging
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from clbackend.bounded_cache import BoundedCache
from clbackend.errors import DeviceError
from clbackend.ir.values import DType
from clbackend.kernels.target import Target
from clbackend.kernels.work import Kernel
from clbackend.runtime.cache import DiskCache, cache_folder, key_of
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.building import BuildError, binary_of, build
from clbackend.runtime.opencl.devices import Device
from clbackend.runtime.opencl.ptx import without_negated_extremes
from clbackend.runtime.pocl.binaries import Binary, can_hide_bitcode
from clbackend.runtime.render import kernel_name, render, templates_digest
from clbackend.storable import storable
from clbackend.threads import new_reentrant_lock

log = logging.getLogger("clbackend")

_PROGRAMS_KEPT, _PROGRAM_BYTES_KEPT = 128, 64 * 2**20
# Rendering, the compiler's process and the guard on signals each serve one thread at a time.
_build_lock = new_reentrant_lock()
_invoker_lock = new_reentrant_lock()  # pyopencl warns if it finds another thread's text under the same name.


@storable
class EntryPoint(NamedTuple):
    """What the host must know of a kernel to launch it."""

    name: str
    pointers: int
    scalars: tuple[tuple[str, DType], ...]
    group: int | None


@storable
class Source(NamedTuple):
    text: str
    entry_points: tuple[EntryPoint, ...]  # A kernel is known by its position here.


@dataclass(eq=False)
class Program:
    handle: cl.Program | None  # None if it has no kernels.
    source: Source
    binary: Binary | None = None  # On PoCL's CPU device.
    nbytes: int = 0  # Of its code.
    _unused: dict[int, cl.Kernel] = field(init=False)

    def __post_init__(self) -> None:
        # Apple's driver generates a kernel's code only now, so this is part of the build.
        self._unused = {number: self._create(number) for number in range(len(self.source.entry_points))}

    def before_launch(self) -> None:
        if self.binary:
            self.binary.restore_files()

    def exported(self, name: str) -> Callable[..., None] | None:
        return self.binary.function(name) if self.binary else None

    def instantiate(self, number: int) -> cl.Kernel:
        """A kernel object with arguments of its own."""
        return self._unused.pop(number, None) or self._create(number)

    def _create(self, number: int) -> cl.Kernel:
        assert self.handle is not None
        name = self.source.entry_points[number].name
        with _invoker_lock:
            try:
                return cl.Kernel(self.handle, name)
            except cl.Error as error:
                raise BuildError(f"the driver refused the kernel {name}: {error}") from error
            finally:
                _forget_invoker(name)


def entry_points_of(kernels: Sequence[Kernel]) -> tuple[EntryPoint, ...]:
    return tuple(
        EntryPoint(kernel_name(it, number), len(it.inputs + it.outputs), it.scalars, it.group)
        for number, it in enumerate(kernels)
    )


def _forget_invoker(kernel_name: str) -> None:
    """pyopencl writes Python for each kernel object, and would keep its text for tracebacks for ever."""
    for name in list(linecache.cache):
        if f"pyopencl invoker for '{kernel_name}'" in name:
            linecache.cache.pop(name, None)


Wanted = tuple[Kernel, ...] | Source


class Programs:
    """The programs of one OpenCL context."""

    def __init__(self, context: cl.Context, device: Device) -> None:
        self._context, self._device = context, device
        self._disk = DiskCache(cache_folder() / "programs")
        self._built = BoundedCache[tuple[Wanted, Target], Program](_PROGRAMS_KEPT, _PROGRAM_BYTES_KEPT)
        self._begun: dict[tuple[Wanted, Target], Source] = {}  # Only the latest.

    def begin(self, kernels: Sequence[Kernel], target: Target) -> None:
        """Let a build that `get` will need go on meanwhile, where another process does it."""
        distinct = tuple(dict.fromkeys(kernels))
        with _build_lock:
            if self._device.needs_pocl_guards and not self._built.get((distinct, target)):
                self._begin(distinct, target)

    def get(self, kernels: Sequence[Kernel], target: Target) -> Program:
        """One program that holds all of `kernels`, numbered as they first occur."""
        return self._get(tuple(dict.fromkeys(kernels)) or Source("", ()), target)

    def of_source(self, source: Source, target: Target) -> Program:
        """Again a program that `get` has given, perhaps in another process."""
        return self._get(source, target)

    def _get(self, wanted: Wanted, target: Target) -> Program:
        if isinstance(wanted, Source) and not wanted.entry_points:
            return Program(None, wanted)
        with _build_lock:
            program = self._built.get((wanted, target)) or self._build(wanted, target)
            self._built.keep((wanted, target), program, program.nbytes + len(program.source.text))
            return program

    def clear(self) -> None:
        self._built.clear()

    def _begin(self, kernels: tuple[Kernel, ...], target: Target) -> None:
        _check_not_within_a_build()
        source = self._source(kernels, target)
        self._begun = {(kernels, target): source}
        if self._disk.get(self._key(source, target)) is None:
            from clbackend.runtime.pocl.compiler import prepare

            prepare(self._device, source.text)

    def _source(self, wanted: Wanted, target: Target) -> Source:
        if isinstance(wanted, Source):
            return wanted
        begun = self._begun.pop((wanted, target), None)
        return begun or Source(self._text(wanted, target), entry_points_of(wanted))

    def _key(self, source: Source, target: Target) -> str:
        return key_of(source.text, target.build_options, self._device.identity)

    def _build(self, wanted: Wanted, target: Target) -> Program:
        _check_not_within_a_build()
        source, device = self._source(wanted, target), self._device
        key = self._key(source, target)
        if cached := self._disk.get(key):
            with suppress(cl.Error, BuildError):
                return self._load(cached, source, key, target)
        log.info("building kernels for %s", device.name)
        if device.needs_pocl_guards:
            from clbackend.runtime.pocl.compiler import compile_binary

            binary = compile_binary(self._context, device, source.text)
            program = self._load(binary, source, key, target)
            self._disk.put(key, binary)
            return program
        handle = build(cl.Program(self._context, source.text), device, target.build_options)
        try:
            binary = binary_of(handle, device)
        except cl.Error:
            return Program(handle, source, nbytes=len(source.text))
        mended = without_negated_extremes(binary)
        self._disk.put(key, mended)
        if mended != binary:
            return self._load(mended, source, key, target)
        return Program(handle, source, nbytes=len(binary))

    def _load(self, content: bytes, source: Source, key: str, target: Target) -> Program:
        device = self._device
        if not (device.needs_pocl_guards and can_hide_bitcode(content, device.driver)):
            device.check_linker()
            handle = cl.Program(self._context, [device.handle], [content])
            return Program(build(handle, device, target.build_options), source, nbytes=len(content))
        binary = Binary(self._context, device.handle, content, len(source.entry_points), key)
        return Program(build(binary.unpack(), device), source, binary, len(content))

    def _text(self, kernels: tuple[Kernel, ...], target: Target) -> str:
        key = key_of(repr(kernels), repr(target), templates_digest())
        if cached := self._disk.get(key):
            return cached.decode()
        if self._device.needs_pocl_guards:
            from clbackend.runtime.pocl.compiler import prepare

            prepare(self._device)
        source = render(kernels, target)
        self._disk.put(key, source.encode())
        return source


def _check_not_within_a_build() -> None:
    builds = Programs._begin.__code__, Programs._build.__code__
    if any(frame.f_code in builds for frame, _ in traceback.walk_stack(sys._getframe(2))):
        raise DeviceError("a signal handler cannot build kernels, since it has interrupted another build")
