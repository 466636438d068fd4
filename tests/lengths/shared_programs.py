"""Kernels built in a few large programs, however many small models ask for them."""

from clbackend.api.context import engine_of
from clbackend.errors import DeviceError
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.building import build
from clbackend.runtime.opencl.programs import Program, Source, entry_points_of
from clbackend.runtime.render import render


class NotBuiltYet(DeviceError):
    """Try again after `SharedPrograms.build_wanted`."""


class _Selection:
    """Stands in for a program, with kernels that belong to several."""

    nbytes = 0

    def __init__(self, kernels, homes):
        self._kernels, self._homes = kernels, homes
        self.source = Source("", entry_points_of(kernels))

    def before_launch(self):
        """Only a program from a binary has anything to do then."""

    def instantiate(self, number):
        if (kernel := self._kernels[number]) not in self._homes:
            raise NotBuiltYet
        program, number = self._homes[kernel]
        return program.instantiate(number)


class SharedPrograms:
    """Takes the place of a context's programs. Its target must not relay."""

    def __init__(self, context):
        self._engine, self._homes, self._wanted = engine_of(context), {}, {}
        self._engine.programs = self

    def get(self, kernels, target):
        self._wanted |= dict.fromkeys(it for it in kernels if it not in self._homes)
        return _Selection(list(dict.fromkeys(kernels)), self._homes)

    def build_wanted(self):
        """Unoptimized, which takes a third of the time."""
        wanted, self._wanted, engine = list(self._wanted), {}, self._engine
        if wanted:
            handle = cl.Program(engine.queue.context, render(wanted, engine.target))
            build(handle, engine.device, f"{engine.target.build_options} -cl-opt-disable")
            program = Program(handle, Source("", entry_points_of(wanted)))
            self._homes |= {kernel: (program, number) for number, kernel in enumerate(wanted)}

    def clear(self):
        self._homes.clear()
