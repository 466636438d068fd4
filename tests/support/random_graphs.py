"""Random graphs of many operators, for the faults that only show where operators are fused or share memory.

Every tensor has rank 4 and holds reals of about ±2, so that any operator can follow any other.
"""

import math
from typing import NamedTuple

import numpy as np

from clbackend import Quant
from tests.support.weighted import KINDS, WeightedCases, window

MOST_ELEMENTS = 20_000
DEPTHS = (1, 2, 3, 4, 5, 8, 12, 16, 17, 24, 32, 35)


class Activation(NamedTuple):
    index: int
    shape: tuple[int, ...]
    quant: Quant | None


def with_length(shape, axis, length):
    return (*shape[:axis], length, *shape[axis + 1 :])


class RandomGraph(WeightedCases):
    """Each `_grow_` method appends a few operators to `x`, and returns their result or None if unfit."""

    def __init__(self, kind, seed, growths=12, format="tflite"):
        super().__init__(format, seed)
        self.dtype, self.weights_type, self.bias_type = KINDS[kind]
        shape = self.pick(1, 1, 2, 3), self.between(1, 12), self.between(1, 12), self.pick(*DEPTHS)
        self.activations = [self._fresh(shape)]
        growers = [
            getattr(self, name) for name in dir(self) if name.startswith("_grow_") and getattr(self, name)
        ]
        growers += [self._grow_convolution, self._grow_binary, self._grow_unary] * 2
        for _ in range(growths):
            small = [it for it in self.activations if math.prod(it.shape) <= MOST_ELEMENTS]
            self.pick(*growers)(small[-1] if self.chance(0.75) else self.pick(*small))
        read = {index for operator in self.table.operators for index in operator.inputs}
        written = {index for operator in self.table.operators for index in operator.outputs}
        for it in self.activations:
            if it.index in written and (it.index not in read or self.chance(0.1)):
                self.output(it.index)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def between(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def _scaled(self, span=2):
        return self.quant(self.dtype, span)

    def _fresh(self, shape):
        quant = self._scaled()
        return Activation(self.random(shape, self.dtype, quant), shape, quant)

    def _activation(self):
        return self.pick("NONE", "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")

    def _apply(self, name, inputs, shapes, quant, **options):
        """An input is an activation, a tensor's index, or a constant's contents."""
        indices = [
            it.index if isinstance(it, Activation) else it if isinstance(it, int) else self.constant(it)
            for it in inputs
        ]
        results = [Activation(self.tensor(it, self.dtype, quant), tuple(it), quant) for it in shapes]
        self.op(name, indices, [it.index for it in results], **options)
        self.activations += [it for it in results if len(it.shape) == 4]
        return results[-1]

    def _move(self, name, x, shape, *arguments, **options):
        return self._apply(name, [x, *arguments], [shape], x.quant, **options)

    def _weighted(self, name, x, weights_shape, shape, *first, **options):
        axis = 3 if name == "DEPTHWISE_CONV_2D" else 0
        filters = weights_shape[axis]
        span = math.sqrt(filters / math.prod(weights_shape)) * (1 if self.dtype == np.float32 else 2)
        weights, quant = self.weights(weights_shape, self.weights_type, span, axis if filters > 1 else None)
        biases, bias_quant = self.rng.uniform(-0.5, 0.5, filters), None
        if x.quant is not None:
            bias_quant = Quant(x.quant.scale * np.array(quant.scale), 0, None if quant.axis is None else 0)
            biases /= np.array(bias_quant.scale)
        bias = self.constant(biases.astype(self.bias_type), bias_quant)
        inputs = [*first, weights, x, bias] if first else [x, weights, bias]
        return self._apply(name, inputs, [shape], self._scaled(), **options)

    def _slide(self, x, taps, stride, dilation=(1, 1), padding=None):
        """A padding that fits, and the size of the result."""
        reach = [(k - 1) * d + 1 for k, d in zip(taps, dilation, strict=True)]
        fits = all(r <= n for r, n in zip(reach, x.shape[1:3], strict=True))
        padding = padding or self.pick("SAME", "VALID" if fits else "SAME")
        spans = zip(x.shape[1:3], reach, stride, strict=True)
        return padding, [-((n if padding == "SAME" else n - r + 1) // -s) for n, r, s in spans]

    def _convolve(self, x, taps, stride, dilation, padding=None):
        padding, size = self._slide(x, taps, stride, dilation, padding)
        options, depth = window(stride, padding, dilation, self._activation()), x.shape[3]
        if self.chance(0.6):
            groups = 2 if depth % 2 == 0 and self.chance(0.15) else 1
            filters = self.pick(*DEPTHS) * groups
            weights = filters, *taps, depth // groups
            return self._weighted("CONV_2D", x, weights, (x.shape[0], *size, filters), **options)
        options["depth_multiplier"] = self.pick(1, 1, 1, 2)
        filters = depth * options["depth_multiplier"]
        shape = x.shape[0], *size, filters
        return self._weighted("DEPTHWISE_CONV_2D", x, (1, *taps, filters), shape, **options)

    def _grow_convolution(self, x):
        x = self._grow_pad(x) if self.chance(0.25) else x
        taps = self.pick((1, 1), (1, 1), (3, 3), (3, 3), (2, 3), (5, 1))
        stride, dilation = (self.pick((1, 1), (1, 1), (1, 1), (2, 2), (1, 2)) for _ in range(2))
        return self._convolve(x, taps, stride, dilation)

    def _grow_dilated_convolution(self, x):
        block, (batch, *size, depth) = (self.between(1, 3), self.between(2, 3)), x.shape
        pads = [[b, b + -n % b] for n, b in zip(size, block, strict=True)]
        inner = [(n + sum(pad)) // b for n, pad, b in zip(size, pads, block, strict=True)]
        x = self._move("SPACE_TO_BATCH_ND", x, (batch * math.prod(block), *inner, depth), block, pads)
        x = self._convolve(x, (3, 3), (1, 1), (1, 1), "VALID")
        crops = [[0, after - before] for before, after in pads]
        return self._move("BATCH_TO_SPACE_ND", x, (batch, *size, x.shape[3]), block, crops)

    def _grow_transpose_conv(self, x):
        stride, filters = (self.between(1, 2), self.between(1, 3)), self.pick(*DEPTHS)
        shape = x.shape[0], x.shape[1] * stride[0], x.shape[2] * stride[1], filters
        weights = filters, self.between(2, 4), self.between(1, 4), x.shape[3]
        return self._weighted("TRANSPOSE_CONV", x, weights, shape, shape, **window(stride))

    def _grow_fully_connected(self, x):
        units = self.pick(*DEPTHS)
        options = {"keep_num_dims": True, "fused_activation_function": self._activation()}
        return self._weighted("FULLY_CONNECTED", x, (units, x.shape[3]), (*x.shape[:3], units), **options)

    def _grow_batch_matmul(self, x):
        if self.dtype == np.uint8 or x.shape[2] > 40:
            return None
        shape, quant = with_length(x.shape, 3, x.shape[2]), self._scaled(2 * x.shape[3])
        scores = self._apply("BATCH_MATMUL", [x, x], [shape], quant, adj_y=True)
        return self._apply("BATCH_MATMUL", [self._grow_softmax(scores), x], [x.shape], self._scaled())

    def _grow_softmax(self, x):
        if x.shape[3] > 200:  # The reference aborts on long rows of equal logits.
            return None
        return self._apply("SOFTMAX", [x], [x.shape], self._unit_interval(), beta=1.0)

    def _unit_interval(self):
        quants = {np.uint8: Quant(2**-8), np.int8: Quant(2**-8, -128), np.int16: Quant(2**-15)}
        return quants.get(self.dtype)

    def _grow_unary(self, x):
        name = self.pick("RELU", "RELU6", "LEAKY_RELU", "LOGISTIC", "HARD_SWISH", "QUANTIZE")
        if (name, self.dtype) in (("QUANTIZE", np.float32), ("HARD_SWISH", np.int16)):
            name = "ABS"
        quant = self._unit_interval() if name == "LOGISTIC" else self._scaled()
        return self._apply(name, [x], [x.shape], quant, **({"alpha": 0.3} if name == "LEAKY_RELU" else {}))

    def _partner(self, x):
        """An earlier activation, a new input or a constant that broadcasts to `x`."""
        shape = tuple(self.pick(1, length) for length in x.shape)
        if self.chance(0.3):
            return self.weights(shape[self.between(0, 3) :], self.dtype, 1.5)[0]
        fitting = [
            it for it in self.activations if all(a in (1, b) for a, b in zip(it.shape, x.shape, strict=True))
        ]
        return self._fresh(self.pick(shape, x.shape)) if self.chance(0.2) else self.pick(*fitting)

    def _grow_binary(self, x):
        operands = [x, self._partner(x)][:: self.pick(1, -1)]
        name = self.pick("ADD", "SUB", "MUL")
        options = {"pot_scale_int16": False} if name != "MUL" else {}
        activation = self._activation()
        quant = self._scaled(3)
        return self._apply(name, operands, [x.shape], quant, fused_activation_function=activation, **options)

    def _grow_pool(self, x):
        taps, stride = ((self.between(1, most), self.between(1, most)) for most in (3, 2))
        padding, size = self._slide(x, taps, stride)
        options = {"filter_height": taps[0], "filter_width": taps[1], **window(stride, padding)}
        name = self.pick("MAX_POOL_2D", "AVERAGE_POOL_2D")
        return self._move(name, x, (x.shape[0], *size, x.shape[3]), **options)

    def _grow_reduction(self, x):
        axes, name = self.pick([1, 2], [3], [1], [0, 2]), self.pick("MEAN", "REDUCE_MAX")
        shape = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
        quant = self._scaled() if name == "MEAN" else x.quant
        reduced = self._apply(name, [x, axes], [shape], quant, keep_dims=True)
        return self._apply("MUL", [x, reduced], [x.shape], self._scaled())

    def _grow_resize(self, x):
        size, name = (self.between(1, 14), self.between(1, 14)), self.pick("BILINEAR", "NEAREST_NEIGHBOR")
        flag = {self.pick("align_corners", "half_pixel_centers"): self.chance()}
        return self._move(f"RESIZE_{name}", x, (x.shape[0], *size, x.shape[3]), size, **flag)

    def _grow_pad(self, x):
        axes = self.pick((1, 2), (1, 2), (3,), (0, 1))
        pads = [[self.between(0, 2) * (axis in axes) for _ in range(2)] for axis in range(4)]
        return self._move("PAD", x, [n + sum(pad) for n, pad in zip(x.shape, pads, strict=True)], pads)

    def _grow_transpose(self, x):
        for _ in range(self.between(1, 2)):
            perm = self.pick([0, 3, 1, 2], [0, 2, 3, 1], self.rng.permutation(4).tolist())
            x = self._move("TRANSPOSE", x, [x.shape[axis] for axis in perm], perm)
        return x

    def _grow_reshape(self, x):
        batch, height, width, depth = x.shape
        shape = self.pick(
            (batch, width, height, depth),
            (1, batch * height, depth, width),
            (batch, 1, height, width * depth),
        )
        return self._move("RESHAPE", x, shape, shape)

    def _grow_slice(self, x):
        axis, step = self.between(0, 3), self.pick(1, 1, 2)
        start = self.between(0, x.shape[axis] // 2)
        stop = self.between(start + 1, x.shape[axis])
        bounds = ((0,) * 4, start), (x.shape, stop), ((1,) * 4, step)
        shape = with_length(x.shape, axis, len(range(start, stop, step)))
        return self._move("STRIDED_SLICE", x, shape, *(with_length(of, axis, it) for of, it in bounds))

    def _grow_split(self, x):
        axis = self.between(0, 3)
        if x.shape[axis] == 1:
            return None
        first = self.between(1, x.shape[axis] - 1)
        sizes = [first, x.shape[axis] - first]
        shapes = [with_length(x.shape, axis, it) for it in sizes]
        return self._apply("SPLIT_V", [x, sizes, [axis]], shapes, x.quant, num_splits=2)

    def _grow_concatenation(self, x):
        axis = self.between(0, 3)
        rest = with_length(x.shape, axis, 0)
        fitting = [it for it in self.activations if with_length(it.shape, axis, 0) == rest]
        parts = [x, *(self.pick(*fitting) for _ in range(self.between(1, 2)))][:: self.pick(1, -1)]
        parts = [
            it if it.quant == x.quant else self._apply("QUANTIZE", [it], [it.shape], x.quant) for it in parts
        ]
        shape = with_length(x.shape, axis, sum(it.shape[axis] for it in parts))
        return self._apply("CONCATENATION", parts, [shape], x.quant, axis=axis)

    def _grow_gather(self, x):
        axis = self.between(0, 3)
        indices = self.rng.integers(0, x.shape[axis], self.between(1, 6)).tolist()
        return self._move("GATHER", x, with_length(x.shape, axis, len(indices)), indices, axis=axis)

    def _grow_delay(self, x):
        """What `x` held in the previous call."""
        handle = self.resource()
        name = {"container": "", "shared_name": f"state{handle}"}
        if not hasattr(self, "_start"):
            self._start = self.subgraph("start")
            self.op("CALL_ONCE", [], [], init_subgraph_index=self._start.index)
            self.table.operators.insert(0, self.table.operators.pop())
        initial = self._start.resource()
        self._start.op("VAR_HANDLE", [], [initial], **name)
        self._start.op(
            "ASSIGN_VARIABLE", [initial, self._start.constant(np.ones(x.shape, self.dtype), x.quant)], []
        )
        self.op("VAR_HANDLE", [], [handle], **name)
        before = self._apply("READ_VARIABLE", [handle], [x.shape], x.quant)
        mixed = self._apply("ADD", [x, before], [x.shape], x.quant, pot_scale_int16=False)
        self.op("ASSIGN_VARIABLE", [handle, self.pick(x, mixed).index], [])
        return mixed
