"""What the GPU convolution and depthwise kernels share: the types of their products, and what those cost."""

from __future__ import annotations

import numpy as np

from clbackend.ir.sizes import Length
from clbackend.ir.values import FLOAT16, FLOAT32, INT32, UINT8, DType, Value
from clbackend.kernels.filtering import Filtering
from clbackend.kernels.halves import FLOATS
from clbackend.kernels.target import Target

WHOLE_FLOATS = 2**24


def can_multiply(task: Filtering) -> bool:
    """Whether there is anything to sum, a product fits 32 bits, and padding can be stored as x is."""
    if not (task.x.size and task.weights.size):
        return False
    if task.x.dtype.kind == "f":
        return task.x.dtype in FLOATS
    limits = np.iinfo(task.x.dtype)
    return (
        max(task.x.dtype.itemsize, task.weights.dtype.itemsize) <= 2
        and limits.min <= task.x_zero <= limits.max
    )


def has_bytes(task: Filtering) -> bool:
    return task.x.dtype.itemsize == task.weights.dtype.itemsize == 1


def signed_shift(value: Value) -> int:
    """What is taken from its bytes for the dot product, whose operands are signed."""
    return 128 if value.dtype == UINT8 else 0


def sums_fit_float(task: Filtering, terms: int) -> bool:
    """Whether float32 holds every sum of so many products of a stored input and a centred weight."""
    weights = np.iinfo(task.weights.dtype)
    largest_weight = max(weights.max - task.weights_zero, task.weights_zero - weights.min)
    return terms * largest_weight <= float_allowance(task)


def float_allowance(task: Filtering) -> int:
    """The most that the magnitudes of a sum's centred weights may add up to, for float32 to hold it."""
    limits = np.iinfo(task.x.dtype)
    return WHOLE_FLOATS // max(limits.max, -limits.min)


def product_type(task: Filtering, target: Target, terms: int) -> DType:
    """The type in which to sum `terms` products. Bytes go as floats, which GPUs multiply fastest."""
    if task.is_float:
        return FLOAT16 if target.use_fp16 else FLOAT32
    return FLOAT32 if has_bytes(task) and sums_fit_float(task, terms) else INT32


def watchdog_steps(multiply_adds: Length, outputs: int) -> Length:
    """The least efficient tile takes four instructions for a multiply-add, and an epilogue about 32."""
    return multiply_adds // 2 + 4 * outputs
