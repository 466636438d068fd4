"""Seeded damage to ONNX files. Whatever is done to one, it must give a plan or a clb.Error."""

from functools import cache

import numpy as np
import onnx

import clbackend as clb
from clbackend.api.context import selector_of
from clbackend.api.network import Network
from clbackend.compiler.passes import optimize
from clbackend.compiler.selection import select_kernels
from clbackend.importers.onnx.operators import SUPPORTED
from clbackend.importers.reader import read_model
from tests.support.mutation import NUMBERS, SCALES, damaged_list, pick, with_damaged_bytes
from tests.support.onnx_models import OnnxGraph, picture_network


def _looping():
    graph = OnnxGraph()
    x = graph.input([4, 2, 3])
    body = graph.subgraph()
    _, goes_on, carried = body.input([], np.int64), body.input([], bool), body.input([2, 3])
    body.output(body("Identity", goes_on), body("Tanh", carried), body("ReduceSum", x, [0]))
    last, stack = graph("Loop", 3, "", graph("Gather", x, -1), outputs=2, body=body)
    y = graph("Gemm", graph("Pad", last, [0, 1, 0, 0]), graph.weights(5, 4), transB=1)
    z = graph("LSTM", x, graph.weights(1, 8, 3), graph.weights(1, 8, 2), hidden_size=2)
    rest = graph("Slice", graph("Reshape", stack, [-1, 3]), [1], [99], [0], [2])
    return graph.output(graph("QuantizeLinear", y, np.float32(0.1)), z, *graph("TopK", rest, [2], outputs=2))


@cache
def _originals():
    return picture_network([1, 3, 8, 8]).build(), _looping().build()


def mutant(seed):
    rng = np.random.default_rng(seed)
    original = pick(rng, _originals())
    if rng.random() < 0.3:
        return with_damaged_bytes(original, rng)
    model = onnx.ModelProto.FromString(original)
    for _ in range(rng.integers(1, 3)):
        graphs = [model.graph, *(it.g for node in model.graph.node for it in node.attribute if it.g.node)]
        pick(rng, (_damage_node, _damage_node, _damage_attribute, _damage_constant))(pick(rng, graphs), rng)
    return model.SerializeToString()


def exercise(seed, context):
    """How far the mutant got: "refused" or "planned". Any other exception escapes."""
    try:
        for graph in Network(read_model(mutant(seed))).graphs.likely_graphs(0):
            select_kernels(optimize(graph), selector_of(context))
    except clb.Error:
        return "refused"
    return "planned"


def _damage_node(graph, rng):
    node, names = (
        pick(rng, graph.node),
        ["", *(name for it in graph.node for name in (*it.input, *it.output))],
    )
    match rng.integers(4):
        case 0:
            node.input[:] = damaged_list(node.input, rng, names)
        case 1:
            node.output[:] = damaged_list(node.output, rng, names)
        case _:  # Brings every operator that there is before operands meant for another.
            node.domain, _, node.op_type = pick(rng, sorted(SUPPORTED)).rpartition(".")
            del node.attribute[: rng.integers(2) * len(node.attribute)]


def _damage_attribute(graph, rng):
    if attributes := [it for node in graph.node for it in node.attribute]:
        attribute = pick(rng, attributes)
        if attribute.ints:
            attribute.ints[:] = damaged_list(attribute.ints, rng)
        elif attribute.HasField("i"):
            attribute.i = pick(rng, NUMBERS)
        else:
            attribute.type = int(rng.integers(9))


def _damage_constant(graph, rng):
    tensor = pick(rng, graph.initializer)
    if rng.random() < 0.2:
        tensor.data_type = int(rng.integers(27))
    elif tensor.data_type in (onnx.TensorProto.INT64, onnx.TensorProto.FLOAT) and len(tensor.dims) < 2:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
        numbers = np.frombuffer(tensor.raw_data, dtype, len(tensor.raw_data) // dtype.itemsize)
        damaged = np.array(damaged_list(numbers, rng, SCALES if dtype.kind == "f" else NUMBERS), dtype)
        tensor.CopyFrom(onnx.numpy_helper.from_array(damaged, tensor.name))
    else:
        tensor.dims[:] = (
            rng.permutation(tensor.dims).tolist() if rng.random() < 0.5 else damaged_list(tensor.dims, rng)
        )
