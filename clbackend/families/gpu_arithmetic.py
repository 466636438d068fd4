"""What the GPU convolution and depthwise kernels share: the types of their products, and grid sizes."""

from __future__ import annotations

from clbackend.families.filtering import Filtering
from clbackend.kernels.target import Target
from clbackend.values import FLOAT16, FLOAT32, INT32, DType

ACCESS_BYTES = 16
# A core hides the latency of memory only while it has hundreds of work-items to switch between.
_ITEMS_PER_CORE = 512


def can_multiply(task: Filtering) -> bool:
    """Whether a few products can be summed in 32 bits before they join the accumulator."""
    if task.is_float:
        return task.x.dtype == FLOAT32
    return task.x.dtype.itemsize <= 2 and task.weights.dtype.itemsize == 1


def product_type(task: Filtering, target: Target) -> DType:
    return weights_type(task, target) if task.is_float else INT32


def weights_type(task: Filtering, target: Target) -> DType:
    """Holds the weights less their zero point."""
    return FLOAT16 if task.is_float and target.use_fp16 else task.centered_type


def fills_device(items: int, target: Target) -> bool:
    return items >= _ITEMS_PER_CORE * target.compute_units
