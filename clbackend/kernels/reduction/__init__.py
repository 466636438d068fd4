"""The reduction families: sums, extremes and their positions, and softmax."""

from clbackend.kernels.reduction.reduce import Reduce
from clbackend.kernels.reduction.softmax import SoftmaxRows

__all__ = ["Reduce", "SoftmaxRows"]
