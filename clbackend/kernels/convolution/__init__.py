"""The convolution family: ordinary, grouped and transposed convolutions."""

from collections.abc import Iterator

from clbackend.kernels.convolution import cpu, gpu, gpu_winograd, winograd
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.filtering import reading_padding
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Preference, Variant, register
from clbackend.kernels.work import Work

__all__ = ["Convolution"]


def _portable(task: Convolution, target: Target) -> Iterator[Work]:
    sizes = {"depth": task.depth, "groups": task.groups, "pitch": task.pitch}
    return task.portable_launches(target, task.depth, sizes, transposed=task.transposed)


def _preferences(task: Convolution, target: Target) -> Iterator[Preference]:
    yield from gpu_winograd.preferences(task, target)
    yield from gpu.preferences(task, target)


register(
    Convolution,
    *reading_padding(*winograd.VARIANTS, *cpu.VARIANTS),
    *gpu.VARIANTS,
    gpu_winograd.VARIANT,
    Variant("portable", _portable),
    preferences=_preferences,
)
