"""The frame family: RGB pictures that are sampled straight from a camera's bytes."""

from __future__ import annotations

from collections.abc import Iterator

from clbackend.ir.sizes import Length, common_divisor, reaches
from clbackend.ir.values import ceil_div
from clbackend.kernels.cpu.sizing import cpu_share
from clbackend.kernels.frame.task import Frame
from clbackend.kernels.gpu.grid import bounded_launches, divisors
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Settings, Variant, on_cpu, on_gpu, register
from clbackend.kernels.work import Work, launch

_FEWEST_BAND_ROWS = 16  # They share the work of locating the columns.
_WORD_BYTES = 4
_STEPS_PER_PIXEL = 24  # Beside its epilogue.


def _band_settings(task: Frame, target: Target) -> list[Settings]:
    return [{"lanes": lanes} for lanes in dict.fromkeys((target.vector_lanes, 8))]


def _suits_bands(task: Frame, lanes: int) -> Length:
    """A row of the picture holds a vector, and a row of each plane a word."""
    return reaches(task.picture.width, lanes) * reaches(task.source.pitches[-1], _WORD_BYTES)


def _emit_bands(task: Frame, target: Target, lanes: int) -> Iterator[Work]:
    reads, scalars, constants = task.arguments(target)
    span = cpu_share(task.batch * task.height, target, _FEWEST_BAND_ROWS)
    bands = ceil_div(task.height, span)
    yield launch(
        "frame/bands",
        task.batch * bands,
        reads=reads,
        writes={"y": task.y},
        scalars={**scalars, "span": span, "bands": bands},
        group=1,
        lanes=lanes,
        **constants,
    )


def _vector_settings(task: Frame, target: Target) -> list[Settings]:
    return [{"lanes": lanes} for lanes in dict.fromkeys(common_divisor(task.width, it) for it in (4, 2))]


def _emit_vectors(task: Frame, target: Target, lanes: int = 1) -> Iterator[Work]:
    reads, scalars, constants = task.arguments(target)
    vectors = task.width // lanes
    items = task.batch * task.height * vectors
    return bounded_launches(
        "frame/vectors",
        items,
        lanes * (_STEPS_PER_PIXEL + task.channels * len(constants["formula"])),
        target,
        reads=reads,
        writes={"y": task.y},
        scalars={**scalars, **divisors(items, vectors=vectors, height=task.height)},
        lanes=lanes,
        **constants,
    )


register(
    Frame,
    Variant("bands", _emit_bands, _band_settings, on_cpu, _suits_bands),
    Variant("vectors", _emit_vectors, _vector_settings, on_gpu),
    Variant("portable", _emit_vectors),
)
