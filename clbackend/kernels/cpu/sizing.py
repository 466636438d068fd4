"""How much work one CPU work-item gets."""

from __future__ import annotations

from clbackend.ir.sizes import Length, larger
from clbackend.ir.values import ceil_div
from clbackend.kernels.target import Target

# Enough items that a slow core costs little, and few enough that each amortizes its set-up.
_ITEMS_PER_CORE = 16


def cpu_share(total: Length, target: Target, least: Length = 1) -> Length:
    """How many of `total` units each work-item takes; at least `least`."""
    return larger(ceil_div(total, target.compute_units * _ITEMS_PER_CORE), larger(least, 1))
