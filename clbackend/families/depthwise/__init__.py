"""The depthwise convolution family."""

from clbackend.families.depthwise import cpu, gpu
from clbackend.families.depthwise.portable import PORTABLE
from clbackend.families.depthwise.task import Depthwise
from clbackend.kernels.variants import register

__all__ = ["Depthwise"]

register(Depthwise, *cpu.VARIANTS, *gpu.VARIANTS, PORTABLE)
