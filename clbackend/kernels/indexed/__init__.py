"""The indexed family: kernels whose accesses depend on the data."""

from clbackend.kernels.indexed.gather import GatherRows
from clbackend.kernels.indexed.top_k import TopK

__all__ = ["GatherRows", "TopK"]
