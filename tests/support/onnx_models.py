"""Small ONNX models, and ONNX Runtime as their oracle."""

import numpy as np
from onnx import helper, numpy_helper

import clbackend as clb
from clbackend.verification.onnx_reference import session_for
from tests.support.reference import assert_matches

oracle = session_for


class OnnxGraph:
    """Tensors are their names. An operator's input may also be an array, which becomes an initializer."""

    def __init__(self, opset=21, prefix="t"):
        self.opset, self.functions, self.rng = opset, [], np.random.default_rng(0)
        self._prefix, self._count = prefix, 0
        self._nodes, self._inputs, self._outputs, self._constants = [], [], [], []

    def name(self):
        self._count += 1
        return f"{self._prefix}{self._count}"

    def subgraph(self):
        return OnnxGraph(self.opset, f"{self.name()}.")

    def input(self, shape, dtype=np.float32, name=None):
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name or self.name(), code, shape))
        return self._inputs[-1].name

    def constant(self, array):
        self._constants.append(numpy_helper.from_array(np.asarray(array), self.name()))
        return self._constants[-1].name

    def weights(self, *shape):
        spread = np.float32(np.prod(shape[1:]) ** -0.5)
        return self.constant(self.rng.standard_normal(shape, np.float32) * spread)

    def __call__(self, op_type, *inputs, outputs=1, domain="", **attributes):
        names, results = (
            [it if isinstance(it, str) else self.constant(it) for it in inputs],
            [self.name() for _ in range(outputs)],
        )
        attributes = {
            name: it.graph() if isinstance(it, OnnxGraph) else it for name, it in attributes.items()
        }
        self._nodes.append(helper.make_node(op_type, names, results, domain=domain, **attributes))
        return results[0] if outputs == 1 else results

    def output(self, *names):
        self._outputs += [helper.make_empty_tensor_value_info(it) for it in names]
        return self

    def graph(self):
        return helper.make_graph(self._nodes, "graph", self._inputs, self._outputs, self._constants)

    def model(self):
        domains = {"": self.opset} | {it.domain: 1 for it in self._nodes if it.domain}
        opsets = [helper.make_opsetid(*it) for it in domains.items()]
        return helper.make_model(self.graph(), opset_imports=opsets, ir_version=10, functions=self.functions)

    def build(self):
        return self.model().SerializeToString()

    def check(self, *calls, context=None, model=None):
        """Each call is a list of inputs, in which a tuple stands for noise of that shape. Gives the model."""
        model, session = model or clb.load(self.build(), context=context), oracle(self.build())
        for call in calls:
            arrays = [
                self.rng.standard_normal(it, np.float32) if isinstance(it, tuple) else np.asarray(it)
                for it in call
            ]
            expected = session.run(
                None, {port.name: it for port, it in zip(self._inputs, arrays, strict=True)}
            )
            for position, (ours, theirs) in enumerate(zip(model(*arrays), expected, strict=True)):
                assert_matches(ours, theirs, f"output {position}, for {[it.shape for it in arrays]}")
        return model


def picture_network(shape):
    """With a residual, a gate, a pool, a resize and a concatenation."""
    graph = OnnxGraph()
    x = graph(
        "Conv",
        graph.input(shape),
        graph.weights(16, 3, 3, 3),
        graph.weights(16),
        strides=[2, 2],
        pads=[1] * 4,
    )
    statistics = [graph.weights(16) for _ in range(3)]
    x = graph("HardSwish", graph("BatchNormalization", x, *statistics, np.full(16, 2, np.float32)))
    y = graph("Conv", x, graph.weights(16, 1, 3, 3), group=16, pads=[1] * 4)
    gate = graph("HardSigmoid", graph("Conv", graph("GlobalAveragePool", y), graph.weights(16, 16, 1, 1)))
    x = graph("Add", x, graph("Mul", y, gate))
    coarse = graph("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = graph("Concat", x, graph("Resize", coarse, "", np.float32([1, 1, 2, 2]), mode="linear"), axis=1)
    return graph.output(graph("Sigmoid", graph("Conv", graph("Relu", x), graph.weights(5, 32, 1, 1))))


def growing_caches(count):
    """As a decoder's step: each cache, of a free length, gains a multiple of the first input."""
    graph = OnnxGraph()
    new = graph.input((2, 1, 8))
    for factor in range(2, 2 + count):
        part = graph("Mul", new, np.float32(factor))
        graph.output(graph("Concat", graph.input((2, "past", 8)), part, axis=1))
    return graph
