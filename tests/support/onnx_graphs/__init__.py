"""Random ONNX graphs with symbolic lengths, each called at several sizes in turn, beside ONNX Runtime."""

from dataclasses import replace

import clbackend as clb
from clbackend.tolerance import GENERAL, mismatch
from tests.support.onnx_graphs import arithmetic, layers, movement
from tests.support.onnx_graphs.growth import GrowingGraph

PROPOSALS = {it.__name__: it for module in (arithmetic, layers, movement) for it in module.PROPOSALS}


def random_graph(seed, names=tuple(PROPOSALS), steps=8):
    """Of up to `steps` of the proposals that have those names."""
    graph = GrowingGraph(seed)
    for _ in range(steps):
        proposal = PROPOSALS[graph.pick(names)]
        any(graph.attempt(proposal) for _ in range(12))
    return graph.finished()


def differences(graph, context=None):
    """What is wrong, in any call of one loaded model."""
    model = clb.load(graph.build(), context=context)
    for call, inputs in enumerate(graph.calls):
        for tensor, ours in zip(graph.results, model(*inputs), strict=True):
            # A sum may cancel, so its error is as large as its terms allow.
            tolerance = replace(GENERAL, absolute=0 if tensor.is_exact else 1e-5 * tensor.peak)
            if problem := mismatch(ours, tensor.arrays[call], tolerance.through(graph.floats)):
                yield f"{tensor.name}, for {[it.shape for it in inputs]}: {problem}"
