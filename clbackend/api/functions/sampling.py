"""Eager operators that draw random numbers.

They keep no state: given seeds always give what a model's operator gives at its first call. If both seeds are
0, each call takes fresh ones from the system.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from clbackend import arguments
from clbackend.api.eager import TensorLike, call
from clbackend.api.tensor import Tensor, current_trace
from clbackend.ir.state import seeded
from clbackend.ops.operator import Operator
from clbackend.ops.random.floats import RandomFloats
from clbackend.ops.random.multinomial import Multinomial


def random_uniform(
    shape: int | Sequence[int], *, seed: int = 0, seed2: int = 0, out: Tensor | None = None
) -> Tensor:
    """float32 numbers from 0 up to, but not including, 1."""
    operator = RandomFloats(arguments.integers("random_uniform", "shape", shape))
    return call(operator, (_generator(operator, seed, seed2),), out)


def random_standard_normal(
    shape: int | Sequence[int], *, seed: int = 0, seed2: int = 0, out: Tensor | None = None
) -> Tensor:
    """Normally distributed float32 numbers, with a mean of 0 and a variance of 1."""
    operator = RandomFloats(arguments.integers("random_standard_normal", "shape", shape), is_normal=True)
    return call(operator, (_generator(operator, seed, seed2),), out)


def multinomial(
    logits: TensorLike,
    count: int,
    *,
    seed: int = 0,
    seed2: int = 0,
    dtype: DTypeLike = np.int64,
    out: Tensor | None = None,
) -> Tensor:
    """Draw `count` classes, with replacement, from the softmax of each row of [batch, classes].

    A class whose logit is not finite is never drawn. A row of only such gives the number of classes.
    """
    name = Multinomial.name
    operator = Multinomial(arguments.integer(name, "count", count), arguments.dtype(name, dtype))
    return call(operator, (_generator(operator, seed, seed2), logits), out)


def _generator(operator: Operator, seed: int, seed2: int) -> TensorLike:
    seeds = arguments.integer(operator.name, "seed", seed), arguments.integer(operator.name, "seed2", seed2)
    trace = current_trace.get()
    return trace.made_in_each_call(partial(seeded, *seeds)) if trace else seeded(*seeds)
