"""Models with loops and branches."""

import numpy as np

from tests.support.builder import ModelBuilder

VECTOR, COUNTER = ((3,), np.float32), ((), np.int32)


def put(graph, name, *inputs, dtype=np.float32, **options):
    """An operator with one output, of an open shape. An input is an index or a constant's contents."""
    y = graph.tensor((), dtype)
    graph.op(name, [it if isinstance(it, int) else graph.constant(it) for it in inputs], [y], **options)
    return y


def function(model, like, build):
    """A subgraph whose inputs are like those (shape, dtype). `build(graph, *inputs)` gives its outputs."""
    graph = model.subgraph()
    graph.output(*build(graph, *(graph.input(*it) for it in like)))
    return graph.index


def loop(model, graph, inputs, like, condition, body, name="WHILE"):
    callees = function(model, like, lambda *it: [condition(*it)]), function(model, like, body)
    outputs = [graph.tensor(*it) for it in like]
    graph.op(name, inputs, outputs, cond_subgraph_index=callees[0], body_subgraph_index=callees[1])
    return outputs


def is_below(graph, x, bound):
    return put(graph, "LESS", x, bound, dtype=np.bool_)


def counted_up(graph, counter):
    return put(graph, "ADD", counter, np.int32(1), dtype=np.int32)


def doubling(name="WHILE", body=None):
    """x doubles as many times as the second input says."""
    model, like = ModelBuilder(), [COUNTER, COUNTER, VECTOR]
    x, turns = model.input(*VECTOR), model.input(*COUNTER)
    body = body or (lambda model, graph, x: put(graph, "ADD", x, x))
    results = loop(
        model,
        model,
        [model.constant(0), turns, x],
        like,
        lambda graph, turn, turns, _: is_below(graph, turn, turns),
        lambda graph, turn, turns, x: (counted_up(graph, turn), turns, body(model, graph, x)),
        name,
    )
    model.output(put(model, "NEG", results[2]), *results)
    return model


def recurrent_cell(units, steps, features=32, gated=False):
    """An LSTM, or with `gated` a GRU, over [steps, 1, features], as Keras's are converted."""
    model, rng, gates = ModelBuilder(), np.random.default_rng(0), 3 if gated else 4
    like = [
        ((), np.int32),
        ((1, units), np.float32),
        ((1, units), np.float32),
        ((steps, 1, features), np.float32),
    ]

    def dense(graph, x, depth):
        weights = rng.standard_normal((gates * units, depth), np.float32) / np.float32(depth**0.5)
        return put(graph, "FULLY_CONNECTED", x, weights, rng.standard_normal(gates * units, np.float32))

    def split(graph, x):
        parts = [graph.tensor((1, units), np.float32) for _ in range(gates)]
        graph.op("SPLIT", [graph.constant(1), x], parts, num_splits=gates)
        return parts

    def body(graph, time, hidden, cell, sequence):
        def times(a, b):
            return put(graph, "MUL", a, b)

        inflow, memory = (
            dense(graph, put(graph, "GATHER", sequence, time), features),
            dense(graph, hidden, units),
        )
        if gated:
            ours, theirs = split(graph, inflow), split(graph, memory)
            keep, reset = (put(graph, "LOGISTIC", put(graph, "ADD", ours[it], theirs[it])) for it in (0, 1))
            new = put(graph, "TANH", put(graph, "ADD", ours[2], times(reset, theirs[2])))
            hidden = put(
                graph, "ADD", times(keep, hidden), times(put(graph, "SUB", np.float32(1), keep), new)
            )
        else:
            sums = split(graph, put(graph, "ADD", inflow, memory))
            admit, keep, emit = (put(graph, "LOGISTIC", sums[it]) for it in (0, 1, 3))
            cell = put(graph, "ADD", times(keep, cell), times(admit, put(graph, "TANH", sums[2])))
            hidden = times(emit, put(graph, "TANH", cell))
        return counted_up(graph, time), hidden, cell, sequence

    zeros = model.constant(np.zeros((1, units), np.float32))
    inputs = [model.constant(0), zeros, zeros, model.input(*like[3])]
    model.output(
        loop(
            model, model, inputs, like, lambda graph, time, *_: is_below(graph, time, np.int32(steps)), body
        )[1]
    )
    return model
