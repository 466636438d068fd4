"""The indexed family: kernels whose accesses depend on the data."""

from clbackend.families.indexed.gather import GatherRows
from clbackend.families.indexed.top_k import TopK

__all__ = ["GatherRows", "TopK"]
