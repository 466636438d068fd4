"""What a case is, and short ways to add one."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from clbackend import Quant
from clbackend.ir.values import TensorType, Value
from tests.support.planning import graph_of
from tests.support.reference import run_reference
from tests.support.sequences import SequenceCases

BYTES = Quant(0.05, 3)
UNSIGNED = Quant(0.04, 120)
SHORTS = Quant(1e-4, 0)
# By label: a function that adds operators to a `SequenceCases`, the widest kind of `Cases`. If that model is
# not the graph to run, or LiteRT cannot run it, the function returns a `Case` of its own.
CORPUS = {}


class Case(NamedTuple):
    content: bytes
    arrays: list
    expected: list
    own_graph: Callable | None = None  # Makes one that runs in place of the file's.

    def graph(self):
        """Its values are new, so that several plans of one case can share a schedule."""
        return self.own_graph() if self.own_graph else graph_of(self.content)


@cache
def case_of(label):
    cases = SequenceCases()
    if isinstance(own := CORPUS[label](cases), Case):
        return own
    content = cases.build()
    return Case(content, cases.arrays, run_reference(content, cases.arrays))


def values_like(arrays):
    return [Value(TensorType(it.shape, it.dtype)) for it in arrays]


def layer(label, *arguments, **options):
    CORPUS[label] = lambda cases: cases.layer(*arguments, **options)


def operator(label, name, *inputs, out=None, **options):
    """An input is (shape, dtype[, quant]) for random contents, an array for these, or a list for a constant.

    `out` is (dtype[, quant]), by default those of the first random input.
    """

    def build(cases):
        add = {tuple: lambda it: cases.random(*it), np.ndarray: cases.given, list: cases.constant}
        tensors = [add.get(type(it), cases.constant)(it) for it in inputs]
        cases.add(name, tensors, *out or next(it for it in inputs if type(it) is tuple)[1:], **options)

    CORPUS[label] = build


def indices(*numbers):
    return np.array(numbers, np.int32)
