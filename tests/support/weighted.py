"""Cases of operators with weights, scaled so that results spread over the output's range."""

import math

import numpy as np

from clbackend import Quant
from clbackend.ir.dtypes import bits_of, integer_range, kind_of
from tests.support.cases import Cases
from tests.support.reference import random_array

# The input's, the weights' and the bias's type.
KINDS = {
    "float32": (np.float32, np.float32, np.float32),
    "uint8": (np.uint8, np.uint8, np.int32),
    "int8": (np.int8, np.int8, np.int32),
    "int16": (np.int16, np.int8, np.int64),
    "int16_bias32": (np.int16, np.int8, np.int32),
    "hybrid": (np.float32, np.int8, np.float32),
}


class WeightedCases(Cases):
    def quant(self, dtype, span):
        """Parameters under which the type covers about `span` on each side of zero."""
        if np.dtype(dtype).kind == "f":
            return None
        if bits_of(np.dtype(dtype)) < 8:
            return Quant(self.rng.uniform(0.75, 1.25) * span / -integer_range(np.dtype(dtype))[0])
        limits = np.iinfo(dtype)
        zero_point = 0 if dtype == np.int16 else (limits.max + limits.min) // 2 + self.rng.integers(-20, 20)
        return Quant(self.rng.uniform(1.5, 2.5) * span / (limits.max - limits.min), zero_point)

    def weights(self, shape, dtype, span=1.0, axis=None, constant=True):
        """A tensor and its quantization, with a scale for each index of `axis` if the type allows that."""
        array, quant = random_array(self.rng, shape, dtype), self.quant(dtype, span)
        if kind_of(np.dtype(dtype)) == "i":
            array = np.maximum(array, -127) if dtype == np.int8 else array
            spread = self.rng.uniform(0.5, 1.5, 1 if axis is None else shape[axis])
            quant = Quant(quant.scale * spread, 0, axis)
        elif dtype == np.float32:
            array *= span
        return (self.constant if constant else self.given)(array, quant), quant

    def layer(
        self,
        name,
        kind,
        x_shape,
        weights_shape,
        *,
        bias=True,
        per_channel=True,
        constant=True,
        first=None,
        **options,
    ):
        """`kind` is a key of `KINDS` or three types. `first` is TRANSPOSE_CONV's output shape."""
        x_type, weights_type, bias_type = KINDS.get(kind, kind)
        axis = 3 if name == "DEPTHWISE_CONV_2D" else 0
        filters = weights_shape[axis]
        x_quant = self.quant(x_type, 1)
        x = self.random(x_shape, x_type, x_quant)
        weights, quant = self.weights(weights_shape, weights_type, 1, axis if per_channel else None, constant)
        biases, bias_quant = self.rng.standard_normal(filters), None
        if x_quant is not None:
            bias_quant = Quant(x_quant.scale * np.array(quant.scale), 0, None if quant.axis is None else 0)
            biases /= np.array(bias_quant.scale) * 2
        add = self.constant if constant else self.given
        rest = [add(biases.astype(bias_type), bias_quant)] if bias else []
        inputs = [x, weights, *rest] if first is None else [self.constant(first), weights, x, *rest]
        span = math.sqrt(math.prod(weights_shape) / filters)
        return self.add(name, inputs, x_type, self.quant(x_type, span), **options)


def window(stride=(1, 1), padding="SAME", dilation=None, activation="NONE"):
    """A file's options for a convolution."""
    options = {"stride_h": stride[0], "stride_w": stride[1], "padding": padding}
    if dilation is not None:
        options |= {"dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]}
    return options | {"fused_activation_function": activation}


def layers_of_whole_numbers():
    """Float layers that 16-bit floats compute exactly: with odd depths, borders, groups and phases."""
    cases = Cases()

    def layer(name, x_shape, weights_shape, *first, **options):
        x, weights, bias = (
            cases.rng.integers(-3, 4, shape).astype(np.float32)
            for shape in (x_shape, weights_shape, weights_shape[:1])
        )
        operands = [cases.given(x), cases.constant(weights)]
        operands = [cases.constant(np.int32(*first)), *operands[::-1]] if first else operands
        cases.add(name, [*operands, cases.constant(bias)], np.float32, **options)

    layer("CONV_2D", (1, 13, 11, 3), (19, 3, 3, 3), **window((2, 2), dilation=(1, 1)))
    layer("CONV_2D", (1, 10, 10, 40), (32, 3, 3, 40), **window(dilation=(1, 1)))
    layer("CONV_2D", (2, 5, 6, 14), (16, 3, 1, 7), **window(dilation=(2, 1)))
    layer("TRANSPOSE_CONV", (1, 4, 5, 5), (8, 3, 3, 5), (1, 8, 10, 8), **window((2, 2)))
    layer("FULLY_CONNECTED", (7, 102), (70, 102))
    return cases
