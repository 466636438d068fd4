"""The contents of the files that `-o` names."""

from __future__ import annotations

from collections.abc import Sequence

from clbackend.cli import files, pictures
from clbackend.cli.run.loaded import Outcome
from clbackend.importers.model_file import FileTensor
from clbackend.ir.dtypes import widened
from clbackend.ir.values import Array

ARRAY_SUFFIXES = (".npy", ".npz")


def named_arrays(outcome: Outcome, tensors: Sequence[FileTensor]) -> dict[str, Array]:
    names = [it.name for it in tensors]
    usable = len(set(names)) == len(names) and all(name and name.isprintable() for name in names)
    keys = names if usable else [f"arr_{index}" for index in range(len(names))]
    # NumPy's files have no name for the narrow types.
    return dict(zip(keys, map(widened, outcome.stored), strict=True))


def content_for(path: str, outcome: Outcome, tensors: Sequence[FileTensor]) -> bytes:
    """The outputs or a drawing of them, as the suffix of `path` asks."""
    if path.lower().endswith(".npy"):
        return files.as_npy(widened(outcome.stored[0]))
    if path.lower().endswith(".npz"):
        return files.as_npz(named_arrays(outcome, tensors))
    from clbackend.cli.run.drawing import drawn

    picture = next((it.picture for it in outcome.given.pictures), None)
    return pictures.encoded(drawn(outcome.reading, picture, [it.shape for it in outcome.real]), path)
