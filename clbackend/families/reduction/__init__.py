"""The reduction families: sums, extremes and their positions, and softmax."""

from clbackend.families.reduction.reduce import Reduce
from clbackend.families.reduction.softmax import SoftmaxRows

__all__ = ["Reduce", "SoftmaxRows"]
