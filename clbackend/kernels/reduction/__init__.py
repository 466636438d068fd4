"""The reduction families: sums, extremes and their positions, norms and softmax."""

from clbackend.kernels.reduction.norm import Norm, Statistic
from clbackend.kernels.reduction.reduce import Reduce
from clbackend.kernels.reduction.softmax import SoftmaxRows

__all__ = ["Norm", "Reduce", "SoftmaxRows", "Statistic"]
