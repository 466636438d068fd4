"""Results as long as the data says.

A model reads each count between two graphs. Here the reference's result gives it, so that one graph will do.
"""

import numpy as np

from clbackend.compiler.schedule import Graph
from clbackend.ops.counted.range import Range, RangeLength
from clbackend.ops.counted.ranks import Coordinates, RankDistinct, Ranked, RankNonzero
from clbackend.ops.operator import Node
from tests.drivers.corpus.registry import CORPUS, Case, values_like
from tests.support.reference import run_reference


def _where(count, x):
    ranking = Node.apply(RankNonzero(), [x])
    ranks, counted = ranking.outputs
    filling = Node.apply(Coordinates(count), [x, ranks])
    return Graph([ranking, filling], [x], [filling.result, counted])


def _unique(count, x):
    ranking = Node.apply(RankDistinct(), [x])
    places, ranks, counted = ranking.outputs
    filling = Node.apply(Ranked(count), [x, ranks])
    return Graph([ranking, filling], [x], [filling.result, places, counted])


def _range(count, start, limit, delta):
    nodes = [Node.apply(RangeLength(), [start, limit, delta]), Node.apply(Range(count), [start, delta])]
    return Graph(nodes, [start, limit, delta], [it.result for it in reversed(nodes)])


def _counted(name, graph, arrays, *dtypes):
    """`graph` gives the operator's outputs, which have these types, and then the count."""

    def build(cases):
        outputs = [cases.tensor((), it) for it in dtypes]
        cases.op(name, [cases.given(it) for it in arrays], outputs)
        cases.output(*outputs)
        content = cases.build()
        expected = run_reference(content, cases.arrays)
        count = len(expected[0])
        expected.append(np.array(count, np.int32))
        return Case(content, cases.arrays, expected, lambda: graph(count, *values_like(arrays)))

    CORPUS[name.lower()] = build


_REPEATS = np.arange(69, dtype=np.int32) ** 2 % 11  # More than one work-item's span.
_counted("WHERE", _where, [_REPEATS.reshape(3, 23) > 4], np.int64)
_counted("UNIQUE", _unique, [_REPEATS], np.int32, np.int32)
_counted("RANGE", _range, np.float32([0.5, 3, 0.3]), np.float32)
