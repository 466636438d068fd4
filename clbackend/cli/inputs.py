"""Matching the files that were given to a model's inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from clbackend.api.network import Network
from clbackend.cli import files
from clbackend.cli.common import CommandError
from clbackend.cli.fitting import FittedPicture, fit_picture
from clbackend.cli.input_options import InputOptions, OptionError
from clbackend.cli.output import note
from clbackend.cli.sounds import FittedSound, Sound, UnreadableSoundError
from clbackend.cli.stored import from_array
from clbackend.importers.metadata import read_metadata
from clbackend.importers.model_file import FileTensor
from clbackend.ir.values import Array
from clbackend.text import printable
from clbackend.verification import random_inputs

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True, eq=False)
class Given:
    arrays: list[Array]  # One for each input. A sound's is its first window.
    pictures: Sequence[FittedPicture] = ()
    sounds: Mapping[int, FittedSound] = field(default_factory=dict)  # By the input's position.

    def assumptions(self) -> list[str]:
        """Notes that name the options which would say what was assumed."""
        found = [(it.tensor, f"--rate {it.rate}") for it in self.sounds.values() if it.is_rate_assumed]
        for picture in self.pictures:
            values = {name: getattr(picture.normalization, name) for name in picture.assumed}
            options = [
                f"--{name} {','.join(f'{it:g}' for it in numbers)}" for name, numbers in values.items()
            ]
            if options:
                found.append((picture.tensor, " ".join(options)))
        return [f"assumed {said} for '{printable(it.name)}', as the model does not say" for it, said in found]


class InputReader:
    def __init__(self, network: Network, options: InputOptions) -> None:
        self._network, self._options, main = network, options, network.file.subgraphs[0]
        self.tensors = [main.tensors[index] for index in main.inputs]
        self.metadata = read_metadata(network.file)

    def read(self, paths: Sequence[str]) -> Given:
        """Seeded noise, if there are no paths."""
        options = self._options
        given = (
            self._fitted(paths) if paths else Given(random_inputs(self._network, np.random.default_rng(0)))
        )
        if not given.pictures and (options.mean or options.std or options.size):
            raise CommandError("--pixels, --mean, --std and --size apply to pictures, and none was given")
        if not given.sounds and options.rate:
            raise CommandError("--rate applies to sounds, and none was given")
        return given

    def _fitted(self, paths: Sequence[str]) -> Given:
        arrays, fitted, sounds, metadata, options = [], [], {}, self.metadata, self._options
        matched = _matched(paths, [it.name for it in self.tensors])
        for position, (tensor, (path, given)) in enumerate(zip(self.tensors, matched, strict=True)):
            try:
                if isinstance(given, np.ndarray):
                    arrays.append(from_array(given, tensor))
                elif isinstance(given, Sound):
                    sound = FittedSound(given, self._as_stated(tensor), metadata.audio.get(position), options)
                    sounds[position] = sound
                    arrays.append(next(sound.windows()).array)
                else:
                    stated = metadata.normalizations.get(position)
                    fitted.append(fit_picture(given, tensor, options, stated, metadata.ultralytics))
                    arrays.append(fitted[-1].array)
            except (OptionError, UnreadableSoundError):
                raise
            except CommandError as error:
                wanted = f"'{printable(tensor.name)}', {tensor.dtype}{list(tensor.shape_signature)}"
                raise CommandError(f"{path} does not suit the input {wanted}: {error}") from None
        return Given(arrays, fitted, sounds)

    def _as_stated(self, tensor: FileTensor) -> FileTensor:
        """ONNX stores no number for a free length. The importer's own must not pass for a window's."""
        if self._network.file.format != "onnx":
            return tensor
        return replace(tensor, shape=tuple(1 if it < 0 else it for it in tensor.shape_signature))


def given_or_seeded(
    paths: Sequence[str], network: Network, options: InputOptions | None = None
) -> list[Array]:
    """The arrays of one call."""
    given = InputReader(network, options or InputOptions()).read(paths)
    for message in given.assumptions():
        note(message)
    return given.arrays


def _matched(paths: Sequence[str], names: Sequence[str]) -> list[tuple[str, Image | Sound | Array]]:
    """For each input, a path and what it holds. A .npz file's arrays may go by name."""
    named: dict[str, tuple[str, Image | Sound | Array]] = {}
    in_order: list[tuple[str, Image | Sound | Array]] = []
    for path in paths:
        content = files.read(path)
        if not isinstance(content, dict):
            in_order.append((path, content))
        elif content.keys() <= set(names) - named.keys():
            named |= {name: (path, array) for name, array in content.items()}
        elif len(content) == 1 or all(name.startswith("arr_") for name in content):
            in_order += [(path, array) for array in content.values()]
        else:
            raise CommandError(f"{path}: holds {_listed(list(content))}, but the inputs are {_listed(names)}")
    if len(in_order) != sum(name not in named for name in names):
        count = len(named) + len(in_order)
        raise CommandError(f"the model takes {len(names)} input(s), {_listed(names)}, but {count} were given")
    return [named.get(name) or in_order.pop(0) for name in names]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"'{printable(name)}'" for name in names)
