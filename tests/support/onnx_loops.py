"""ONNX models whose loops the host has to steer."""

import numpy as np

from tests.support.onnx_models import OnnxGraph


def decaying(width=4, stacks=False):
    """x is halved and raised by 1, as often as the second input says. With `stacks`, each value is kept."""
    graph = OnnxGraph()
    x, turns = graph.input([width]), graph.input([], np.int64)
    body = graph.subgraph()
    _, goes_on, carried = body.input([], np.int64), body.input([], bool), body.input([width])
    following = body("Add", body("Mul", carried, np.float32(0.5)), np.float32(1))
    body.output(body("Identity", goes_on), following)
    if stacks:
        body.output(body("Neg", following))
        return graph.output(*graph("Loop", turns, "", x, outputs=2, body=body))
    return graph.output(graph("Loop", turns, "", x, body=body))


def running_sums(width=4):
    """A Scan over any number of rows, whose result then meets them."""
    graph = OnnxGraph()
    rows = graph("Abs", graph.input(["rows", width]))
    body = graph.subgraph()
    total = body("Add", body.input([width]), body.input([width]))
    body.output(total, body("Neg", total))
    last, sums = graph("Scan", np.zeros(width, np.float32), rows, outputs=2, body=body, num_scan_inputs=1)
    return graph.output(last, graph("Add", sums, rows))
