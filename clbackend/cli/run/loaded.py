"""One loaded model, which is given one set of input files after another."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from clbackend.api.model import Model
from clbackend.api.network import Network
from clbackend.cli import common
from clbackend.cli.common import CommandError
from clbackend.cli.fitting import WHOLE_INPUT, picture_axes
from clbackend.cli.input_options import options_of
from clbackend.cli.inputs import Given, InputReader
from clbackend.cli.output import note, progress
from clbackend.cli.run import readings
from clbackend.cli.run.findings import Reading
from clbackend.cli.run.names import ClassNames
from clbackend.cli.run.outputs import Outputs
from clbackend.cli.stored import real_values
from clbackend.errors import ShapeError
from clbackend.importers.reader import read_model
from clbackend.ir.values import Array
from clbackend.threads import cached_property


@dataclass(frozen=True, eq=False)
class Outcome:
    """For a sound, the arrays have a first axis of windows, and the reading is that of their mean."""

    given: Given
    stored: Sequence[Array]
    real: Sequence[Array]  # Dequantized.
    reading: Reading
    windows: Sequence[tuple[float, float, Reading]] = ()  # With the start and end of each.


class LoadedModel:
    def __init__(self, arguments: argparse.Namespace) -> None:
        file = read_model(arguments.model)
        self._arguments, self._network = arguments, Network(file)
        self._reader = InputReader(self._network, options_of(arguments, may_assume=False))
        self.metadata, self.inputs = self._reader.metadata, self._reader.tensors
        self._subgraph = file.subgraphs[0]
        self.outputs = [self._subgraph.tensors[index] for index in self._subgraph.outputs]
        for problem in self.metadata.problems:
            note(f"warning: {arguments.model}: {problem}")
        self.names = ClassNames(arguments.labels, self.metadata)
        self._noted: set[str] = set()

    @cached_property
    def model(self) -> Model:
        """Loaded at first use, so that a mistake in the inputs is reported before any kernel is built."""
        return Model(self._network, common.open_context(self._arguments), self._arguments.precision)

    def close(self) -> None:
        if "model" in vars(self):
            self.model.context.close()

    def read(self, paths: Sequence[str]) -> Given:
        if not paths and self.inputs:
            note("no input was given, so the model runs on seeded noise")
        given = self._reader.read(paths)
        for message in given.assumptions():
            self._note_once(message)
        return given

    def run(self, given: Given, *, shows_progress: bool = False) -> Outcome:
        if given.sounds:
            outcome = self._run_windows(given, shows_progress)
        else:
            stored = self._outputs_for(given)
            real = self._real(stored)
            outcome = Outcome(given, stored, real, self._reading(real, given))
        if self.names.is_unused:
            self._note_once(f"warning: no output has a score for each label in {self._arguments.labels}")
        return outcome

    def _outputs_for(self, given: Given) -> Sequence[Array]:
        model = self.model
        try:
            return model(*given.arrays)
        except ShapeError as error:
            if (size := next((it.size for it in given.pictures if it.is_size_free), None)) is None:
                raise
            raise CommandError(
                f"the model rejects a picture of {size[0]}x{size[1]}, so give a --size that it takes: {error}"
            ) from error

    def _run_windows(self, given: Given, shows_progress: bool) -> Outcome:
        model, count = self.model, min(it.count for it in given.sounds.values())
        arrays, spans, stored = list(given.arrays), [], []
        with progress(count, plain_lines=False) if shows_progress else nullcontext() as show:
            for done, windows in enumerate(
                zip(*(it.windows() for it in given.sounds.values()), strict=False)
            ):
                for position, window in zip(given.sounds, windows, strict=True):
                    arrays[position] = window.array
                if show:
                    show(done, "windows")
                spans.append((windows[0].start, windows[0].end))
                stored.append(model(*arrays))
        real = [self._real(it) for it in stored]
        all_stored, all_real = _stacked(stored), _stacked(real)
        durations = [end - start for start, end in spans]  # So that a mostly padded window counts for little.
        with np.errstate(invalid="ignore"):
            mean = [np.asarray(np.average(it, 0, durations)) for it in all_real] if real[1:] else real[0]
        each = [(*span, self._reading(it, given)) for span, it in zip(spans, real, strict=True)]
        return Outcome(given, all_stored, all_real, self._reading(mean, given), each)

    def _real(self, stored: Sequence[Array]) -> list[Array]:
        real = (real_values(array, it.quant) for array, it in zip(stored, self.outputs, strict=True))
        return [np.abs(it) if it.dtype.kind == "c" else it for it in real]  # Shown by their magnitudes.

    def _reading(self, real: Sequence[Array], given: Given) -> Reading:
        seen = [it.array for it in given.pictures] or [it for it in given.arrays if it.ndim == 4]
        region = given.pictures[0].region if given.pictures else WHOLE_INPUT
        outputs = Outputs(self._subgraph, real, _picture_size(seen))
        return readings.interpret(outputs, self.names, self._arguments, self.metadata.ultralytics, region)

    def _note_once(self, message: str) -> None:
        if message not in self._noted:
            self._noted.add(message)
            note(message)


def _stacked(windows: Sequence[Sequence[Array]]) -> list[Array]:
    outputs = list(zip(*windows, strict=True))
    if any(it.shape != arrays[0].shape for arrays in outputs for it in arrays):
        raise CommandError("the outputs' shapes change from window to window; give a sound of one window")
    return [np.stack(it) for it in outputs]


def _picture_size(arrays: Sequence[Array]) -> tuple[int, int] | None:
    for array in arrays:
        if (axes := picture_axes(array.shape)) and min(array.shape[it] for it in axes[:2]) > 1:
            return array.shape[axes[0]], array.shape[axes[1]]
    return None
