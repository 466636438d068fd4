"""The convolution's variants for GPUs, best first."""

from clbackend.kernels.convolution.gpu_local import LOCAL_TILES
from clbackend.kernels.convolution.gpu_registers import REGISTER_TILES, SLICED

VARIANTS = (SLICED, LOCAL_TILES, REGISTER_TILES)
