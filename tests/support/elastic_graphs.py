"""Random graphs that take any batch, height and width."""

import numpy as np

from tests.support.random_graphs import Activation, RandomGraph, with_length
from tests.support.weighted import window


class ElasticGraph(RandomGraph):
    """Each growth keeps the channels static and last. Declared shapes hold only for the stored input."""

    _grow_dilated_convolution = _grow_delay = _grow_gather = _grow_split = None

    def _fresh(self, shape):
        quant = self._scaled()
        index = self.input(shape, self.dtype, quant, signature=(-1, -1, -1, shape[3]))
        self.arrays.append(np.zeros(shape, self.dtype))
        return Activation(index, shape, quant)

    def _slide(self, x, taps, stride, dilation=(1, 1), padding=None):
        return super()._slide(x, taps, stride, dilation, "SAME")

    def _partner(self, x):
        if self.chance():
            return self.weights(self.pick((), x.shape[3:]), self.dtype, 1.5)[0]
        return self._grow_unary(x)

    def _sizes(self, name, *inputs, **options):
        """An operator on shapes."""
        y = self.tensor((), np.int32)
        self.op(name, [it if isinstance(it, int) else self.constant(it) for it in inputs], [y], **options)
        return y

    def _shape_of(self, x, factors, offsets=(0,) * 4):
        scaled = self._sizes("MUL", self._sizes("SHAPE", x.index, out_type=np.int32), list(factors))
        return self._sizes("ADD", scaled, list(offsets))

    def _grow_softmax(self, x):
        return self._apply("SOFTMAX", [x], [x.shape], self._unit_interval(), beta=1.0)

    def _grow_transpose_conv(self, x):
        stride, filters = (self.between(1, 2), self.between(1, 3)), self.pick(1, 4, 5, 16)
        shape = x.shape[0], x.shape[1] * stride[0], x.shape[2] * stride[1], filters
        weights = filters, self.between(2, 4), self.between(1, 4), x.shape[3]
        wanted = self._shape_of(x, (1, *stride, 0), (0, 0, 0, filters))
        return self._weighted("TRANSPOSE_CONV", x, weights, shape, wanted, **window(stride))

    def _grow_resize(self, x):
        factors, name = (self.between(1, 2), self.between(1, 3)), self.pick("BILINEAR", "NEAREST_NEIGHBOR")
        size = self._sizes("SLICE", self._shape_of(x, (1, *factors, 1)), [1], [2])
        shape = x.shape[0], x.shape[1] * factors[0], x.shape[2] * factors[1], x.shape[3]
        return self._move(f"RESIZE_{name}", x, shape, size, half_pixel_centers=self.chance())

    def _grow_transpose(self, x):
        perm = self.pick([0, 3, 1, 2], [0, 2, 1, 3], self.rng.permutation(4).tolist())
        kept = len(self.activations)
        moved = self._move("TRANSPOSE", x, [x.shape[axis] for axis in perm], perm)
        if self.chance():
            self.output(moved.index)
        else:
            moved = self._grow_softmax(moved) if self.chance() else self._grow_unary(moved)
        del self.activations[kept:]
        return self._move("TRANSPOSE", moved, x.shape, np.argsort(perm).tolist())

    def _grow_reshape(self, x):
        batch, height, width, depth = x.shape
        shape = self._shape_of(x, (1, 0, 0, 1), (0, 1, -1, 0))
        return self._move("RESHAPE", x, (batch, 1, height * width, depth), shape)

    def _grow_slice(self, x):
        axis, step = self.between(0, 2), self.pick(2, -1)
        shape = with_length(x.shape, axis, len(range(x.shape[axis])[::step]))
        bounds = [0] * 4, [0] * 4, with_length((1,) * 4, axis, step)
        return self._move("STRIDED_SLICE", x, shape, *bounds, begin_mask=15, end_mask=15)

    def _grow_concatenation(self, x):
        axis, other = self.between(0, 3), self._apply("RELU", [x], [x.shape], x.quant)
        shape = with_length(x.shape, axis, 2 * x.shape[axis])
        return self._apply("CONCATENATION", [x, other], [shape], x.quant, axis=axis)

    def _grow_batch_matmul(self, x):
        if self.dtype == np.uint8:
            return None
        kept, shape = len(self.activations), with_length(x.shape, 3, x.shape[2])
        scores = self._apply("BATCH_MATMUL", [x, x], [shape], self._scaled(2 * x.shape[3]), adj_y=True)
        shares = self._grow_softmax(scores)
        del self.activations[kept:]
        return self._apply("BATCH_MATMUL", [shares, x], [x.shape], self._scaled())
