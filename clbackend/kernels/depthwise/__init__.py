"""The depthwise convolution family."""

from collections.abc import Iterator

from clbackend.kernels.depthwise import cpu, gpu, gpu_dots
from clbackend.kernels.depthwise.task import Depthwise
from clbackend.kernels.filtering import reading_padding
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Variant, register
from clbackend.kernels.work import Work

__all__ = ["Depthwise"]


def _portable(task: Depthwise, target: Target) -> Iterator[Work]:
    return task.portable_launches(target, 1, {})


register(
    Depthwise,
    *reading_padding(*cpu.VARIANTS, *gpu_dots.VARIANTS, *gpu.VARIANTS),
    Variant("portable", _portable),
)
