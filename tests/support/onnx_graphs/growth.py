"""A graph that grows by trial: a proposed operator stays if ONNX Runtime runs it at every size.

So no proposal needs to know a rule about shapes. It gets the graph and one of its tensors, adds nodes, and
gives the names of its results.
"""

from dataclasses import dataclass

import numpy as np
from onnx import defs, helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from tests.support.onnx_models import OnnxGraph, oracle

CALLS = 4
_LENGTHS = 1, 2, 3, 4, 5, 7, 8, 13, 14, 17, 24, 33
_MOST_ELEMENTS = 8000
_GREATEST_FLOAT = 1000
_REFUSALS = errors.Fail, errors.InvalidArgument, errors.InvalidGraph, errors.NotImplemented
_REFUSALS += errors.RuntimeException, errors.EPFail


class Unsuitable(Exception):
    """The proposal has no use for this tensor."""


def require(condition):
    if not condition:
        raise Unsuitable


@dataclass(eq=False)
class Tensor:
    name: str
    arrays: list  # One for each call.
    is_exact: bool  # Whether every runtime must give these very numbers, so that they can be compared or cut.
    peak: float  # The greatest magnitude that it follows from.

    def __post_init__(self):
        self.dtype, self.rank = self.arrays[0].dtype, self.arrays[0].ndim
        self.is_float = self.dtype.kind == "f"

    def length(self, axis):
        """That all calls share."""
        require(-self.rank <= axis < self.rank and len({it.shape[axis] for it in self.arrays}) == 1)
        return self.arrays[0].shape[axis]

    def shortest(self, axis):
        return min(it.shape[axis] for it in self.arrays)


class GrowingGraph(OnnxGraph):
    def __init__(self, seed):
        super().__init__()
        self.rng = np.random.default_rng(seed)
        self.opset = self.pick([9, 11, 13, 17, 19, 21, 21, 23])
        self.floats = np.dtype(np.float16 if self.chance(0.15) else np.float32)
        self.calls, self.tensors, self.results = [[] for _ in range(CALLS)], [], []
        self._sizes = {name: [self.pick(_LENGTHS) for _ in range(CALLS)] for name in ("height", "width")}
        self._sizes["batch"] = [self.pick([1, 1, 2, 3]) for _ in range(CALLS)]
        if self.chance(0.1):
            self._sizes[self.pick(list(self._sizes))][self.between(0, CALLS - 1)] = 0
        self._read, self._is_exact = [], True

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def between(self, low, high):
        require(low <= high)
        return int(self.rng.integers(low, high, endpoint=True))

    def several(self, count, low, high):
        return [self.between(low, high) for _ in range(count)]

    def axis(self, x):
        return self.between(-x.rank * (self.opset >= 11), x.rank - 1)

    def axes(self, x):
        return self.rng.permutation(x.rank)[: self.between(1, x.rank)].tolist()

    def noise(self, shape, dtype=None):
        """Half of the time, floats lie on a grid, and so have ties."""
        dtype = np.dtype(dtype or self.floats)
        if dtype.kind == "f":
            values = self.rng.standard_normal(shape)
            return np.asarray(np.round(4 * values) / 4 if self.chance() else values, dtype)
        low, high = {"b": (0, 1), "u": (0, 255), "i": (-100, 100)}[dtype.kind]
        return np.asarray(self.rng.integers(low, high, shape, endpoint=True), dtype)

    def other(self, like):
        """The name of a tensor or a constant of the same type, which may well broadcast against `like`."""
        if self.chance(0.6):
            self._read.append(self.pick([it for it in self.tensors if it.dtype == like.dtype]))
            return self._read[-1].name
        shapes = zip(*(it.shape for it in like.arrays), strict=True)
        shape = [lengths[0] if len(set(lengths)) == 1 and self.chance() else 1 for lengths in shapes]
        return self.constant(self.noise(shape[self.between(0, like.rank) :], like.dtype))

    def rounds(self):
        """Says that the proposal's floats may differ in their last bits."""
        self._is_exact = False

    def decides(self):
        """Says that a last bit of what the proposal has read would change its results."""
        require(all(it.is_exact for it in self._read))

    def __call__(self, op_type, *inputs, **attributes):
        require(defs.has(op_type, self.opset))  # ONNX Runtime has some before the standard does.
        return super().__call__(op_type, *(getattr(it, "name", it) for it in inputs), **attributes)

    def attempt(self, proposal):
        """Whether it was added."""
        lists = self._nodes, self._constants, self._inputs, self.tensors, *self.calls
        counts = list(map(len, lists))
        x = self._new_input() if not self.tensors or self.chance(0.2) else self.pick(self.tensors[-4:])
        self._read, self._is_exact = [x], True
        try:
            names = proposal(self, x)
            added = self._evaluated([names] if isinstance(names, str) else names)
        except (Unsuitable, *_REFUSALS):
            for grown, count in zip(lists, counts, strict=True):
                del grown[count:]
            return False
        self.results = [it for it in self.results if it not in self._read or self.chance(0.3)] + added
        self.tensors += added
        return True

    def finished(self):
        """Which tensors are outputs decides where ONNX Runtime rounds halves, so it runs once more."""
        self.results = self.results or [self._new_input()]
        for tensor, arrays in zip(self.results, self._run([it.name for it in self.results]), strict=True):
            tensor.arrays = arrays
        return self

    def _new_input(self):
        depth, dtype = self.pick([1, 2, 3, 4, 6, 8, 20]), self.floats
        if self.chance(0.3):
            dtype = self.pick([np.int32, np.int64, np.uint8, np.int8, np.bool_])
        image, others = ["batch", depth, "height", "width"], [["batch", "width", depth], ["height", "width"]]
        others += [["batch", depth, "width"], ["width"], [1, 2, "height", 3, "width"], [2, depth, 5, 6]]
        shape = image if self.chance(0.4) else self.pick(others)
        for call, inputs in enumerate(self.calls):
            inputs.append(
                self.noise([self._sizes[it][call] if it in self._sizes else it for it in shape], dtype)
            )
        self.tensors.append(Tensor(self.input(shape, dtype), [it[-1] for it in self.calls], True, 1))
        return self.tensors[-1]

    def _run(self, names):
        """For each name, its array in each call."""
        self._outputs = list(map(helper.make_empty_tensor_value_info, names))
        session, ports = oracle(self.build()), [it.name for it in self._inputs]
        return zip(*(session.run(None, dict(zip(ports, it, strict=True))) for it in self.calls), strict=True)

    def _evaluated(self, names):
        tensors = []
        for name, arrays in zip(names, self._run(names), strict=True):
            require(len({it.ndim for it in arrays}) == 1 and arrays[0].ndim <= 6)
            require(0 < max(it.size for it in arrays) <= _MOST_ELEMENTS)
            is_float = arrays[0].dtype.kind == "f"
            peaks = [float(np.abs(it).max(initial=0)) for it in arrays if is_float]
            require(all(it <= _GREATEST_FLOAT for it in peaks))
            is_exact = not is_float or (self._is_exact and all(it.is_exact for it in self._read))
            tensors.append(Tensor(name, arrays, is_exact, max([*peaks, *(it.peak for it in self._read)])))
        return tensors
