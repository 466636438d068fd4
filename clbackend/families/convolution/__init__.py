"""The matrix-product family: convolutions, transposed convolutions, fully connected layers and matmuls."""

from clbackend.families.convolution import cpu, gpu
from clbackend.families.convolution.portable import PORTABLE
from clbackend.families.convolution.task import Convolution
from clbackend.kernels.variants import register

__all__ = ["Convolution"]

register(Convolution, *cpu.VARIANTS, *gpu.VARIANTS, PORTABLE)
