"""Several pictures or sounds for a model's one input, each run by itself."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from clbackend.cli import common, destinations, files, pictures
from clbackend.cli.common import CommandError
from clbackend.cli.fitting import picture_layout
from clbackend.cli.input_options import OptionError
from clbackend.cli.output import note, print_json, print_table, progress
from clbackend.cli.run import report, saving
from clbackend.cli.run.loaded import LoadedModel, Outcome
from clbackend.errors import DeviceError, Error
from clbackend.importers.labels import LabelError
from clbackend.ir.values import Array
from clbackend.text import printable


def paths_of(given: Sequence[str], loaded: LoadedModel) -> list[str] | None:
    """The files to run one after another; None if `given` are the inputs of a single run."""
    folders = [it for it in given if os.path.isdir(it)]
    if len(loaded.inputs) != 1:
        if folders:
            raise CommandError(f"{folders[0]}: a folder suits a model of one input, not {len(loaded.inputs)}")
        return None
    if not folders and (len(given) < 2 or all(it.lower().endswith(saving.ARRAY_SUFFIXES) for it in given)):
        return None
    return [path for it in given for path in (_listed(it, loaded) if it in folders else [it])]


def _listed(folder: str, loaded: LoadedModel) -> list[str]:
    takes_pictures = picture_layout(loaded.inputs[0]) is not None and not loaded.metadata.audio
    suffixes = pictures.readable_suffixes() if takes_pictures else set()
    names = sorted(it.name for it in os.scandir(folder) if not (it.name.startswith(".") or it.is_dir()))
    found = [it for it in names if Path(it).suffix.lower() in suffixes]
    found = found or [it for it in names if Path(it).suffix.lower() == ".wav"]
    if not found:
        raise CommandError(f"{folder}: holds no {'pictures' if takes_pictures else '.wav files'}")
    return [os.path.join(folder, it) for it in found]


def run(paths: Sequence[str], loaded: LoadedModel, arguments: argparse.Namespace) -> int:
    """A file that fails is reported, and the rest still run."""
    saver = _Saver(arguments.output, paths, [arguments.model, arguments.labels], loaded)
    model, documents, rows = loaded.model, [], []
    with progress(len(paths)) as show:
        for done, path in enumerate(paths):
            name = os.fsencode(path).decode(errors="replace")
            show(done, printable(os.path.basename(name)))
            try:
                model.reset()
                outcome = loaded.run(loaded.read([path]))
                document = report.as_document(outcome, loaded.outputs) | saver.save(path, outcome)
                cell = report.in_one_line(outcome, loaded.outputs, arguments.top)
            except (DeviceError, LabelError, OptionError):
                raise  # No other file would fare better.
            except (Error, OSError) as error:
                reason = _explained(error, path)
                note(f"error: {name}: {reason}")
                document, cell = {"error": reason}, f"error: {reason}"
            documents.append({"file": path, **document})
            rows.append(("".join(it if it.isprintable() else "?" for it in name), cell))
    with destinations.printing_apart_from(arguments.output):
        if arguments.json:
            print_json(common.device_facts(model.context) | {"files": documents})
        else:
            print_table(("File", "Result"), rows)
    saver.finish()
    if failures := sum("error" in it for it in documents):
        note(f"error: {failures} of {len(paths)} files failed")
    return 1 if failures else 0


def _explained(error: Exception, path: str) -> str:
    text = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
    return str(text).removeprefix(path).removeprefix(":").strip()


class _Saver:
    """`-o` is one .npz for all the files, or a folder that gets a file for each."""

    def __init__(
        self, destination: str | None, paths: Sequence[str], others: Sequence[str | None], loaded: LoadedModel
    ) -> None:
        self._destination, self._tensors = destination or "", loaded.outputs
        self._is_folder = os.path.isdir(self._destination) or self._destination.endswith(os.sep)
        self._sources = [*paths, *others]
        self._arrays: dict[str, Array] = {}
        self._stems: set[str] = set()
        if not destination:
            return
        if Path(destination).suffix.lower() == ".npz" and not self._is_folder:
            destinations.check(destination, self._sources)
            return
        if Path(destination).suffix and not self._is_folder:
            raise CommandError(f"{destination}: for several files, -o is a .npz, or a folder such as out/")
        self._is_folder = True
        folders = {os.path.realpath(os.path.dirname(it)) for it in paths}
        if os.path.realpath(destination) in folders:
            raise CommandError(f"{destination}: holds files that this command reads; choose another folder")
        os.makedirs(destination, exist_ok=True)
        if not os.access(destination, os.W_OK):
            raise CommandError(f"{destination}: cannot be written")

    def save(self, path: str, outcome: Outcome) -> dict[str, str]:
        """Says, for JSON, under which name it is saved."""
        if not self._destination:
            return {}
        stem = self._new_stem(os.fsencode(Path(path).stem).decode(errors="replace"))
        if not self._is_folder:
            arrays = saving.named_arrays(outcome, self._tensors)
            self._arrays |= {f"{stem}/{name}": array for name, array in arrays.items()}
            return {"saved": stem}
        is_drawn = outcome.given.pictures and outcome.reading.is_drawable
        target = os.path.join(self._destination, stem + (".png" if is_drawn else ".npz"))
        destinations.check(target, self._sources)
        destinations.write(target, saving.content_for(target, outcome, self._tensors))
        return {"saved": target}

    def finish(self) -> None:
        if self._arrays:
            destinations.write(self._destination, files.as_npz(self._arrays))
        if self._stems:
            note(f"wrote {self._destination}")

    def _new_stem(self, stem: str) -> str:
        name, number = stem, 1
        while name.lower() in self._stems:
            number += 1
            name = f"{stem}-{number}"
        self._stems.add(name.lower())
        return name
