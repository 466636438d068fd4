"""The depthwise convolution family."""

from clbackend.families.depthwise import cpu, gpu
from clbackend.families.depthwise.task import Depthwise
from clbackend.families.filtering import reading_padding
from clbackend.kernels.steps import Work
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Variant, register

__all__ = ["Depthwise"]


def _portable(task: Depthwise, target: Target) -> list[Work]:
    return [task.portable_launch({})]


register(Depthwise, *reading_padding(*cpu.VARIANTS, *gpu.VARIANTS), Variant("portable", _portable))
