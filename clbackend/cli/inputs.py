"""Matching the files that were given to a model's inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from clbackend.api.network import Network
from clbackend.cli import files
from clbackend.cli.common import CommandError
from clbackend.cli.fitting import FittedPicture, fit_picture
from clbackend.cli.normalization import PictureOptions
from clbackend.cli.sounds import FittedSound, Sound, UnreadableSoundError
from clbackend.cli.stored import from_array
from clbackend.importers.model_file import FileTensor, Subgraph
from clbackend.importers.tflite.metadata import Metadata, read_metadata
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


def inputs_of(subgraph: Subgraph) -> list[FileTensor]:
    return [subgraph.tensors[index] for index in subgraph.inputs]


def given_or_seeded(paths: Sequence[str], network: Network) -> list[Array]:
    if not paths:
        return random_inputs(network, np.random.default_rng(0))
    file = network.file
    return read_inputs(paths, inputs_of(file.subgraphs[0]), read_metadata(file), PictureOptions()).arrays


def read_inputs(
    paths: Sequence[str],
    tensors: Sequence[FileTensor],
    metadata: Metadata,
    options: PictureOptions,
    rate: int | None = None,
) -> Given:
    """A .npz file's arrays may go by name. `rate` overrides the model's sample rate."""
    names = [it.name for it in tensors]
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

    arrays, fitted, sounds = [], [], {}
    for position, tensor in enumerate(tensors):
        path, given = named.get(tensor.name) or in_order.pop(0)
        try:
            if isinstance(given, np.ndarray):
                arrays.append(from_array(given, tensor))
            elif isinstance(given, Sound):
                sounds[position] = FittedSound(given, tensor, metadata.audio.get(position), rate)
                arrays.append(next(sounds[position].windows()).array)
            else:
                stated = metadata.normalizations.get(position)
                fitted.append(fit_picture(given, tensor, options, stated, metadata.yolo_task))
                arrays.append(fitted[-1].array)
        except UnreadableSoundError:
            raise
        except CommandError as error:
            wanted = f"'{printable(tensor.name)}', {tensor.dtype}{list(tensor.shape_signature)}"
            raise CommandError(f"{path} does not suit the input {wanted}: {error}") from None
    return Given(arrays, fitted, sounds)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"'{printable(name)}'" for name in names)
