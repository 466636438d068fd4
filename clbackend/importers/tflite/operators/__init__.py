"""The reader's table: from an operator's name in the schema to the function that reads it."""

from __future__ import annotations

from clbackend.importers.tflite.node import Reader
from clbackend.importers.tflite.operators import (
    activations,
    arithmetic,
    convolution,
    indexed,
    layout,
    movement,
    recurrent,
    reductions,
    windows,
)

READERS: dict[str, Reader] = {
    **activations.READERS,
    **arithmetic.READERS,
    **convolution.READERS,
    **indexed.READERS,
    **layout.READERS,
    **movement.READERS,
    **recurrent.READERS,
    **reductions.READERS,
    **windows.READERS,
}
