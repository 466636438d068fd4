"""The norms, for every format."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from clbackend.errors import QuantizationError, ShapeError, UnsupportedError
from clbackend.ir.quant import Quant
from clbackend.ir.values import FLOAT32, INT8, INT16, INT32, UINT8, DType, TensorType, Value
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Result, primitive
from clbackend.kernels.pool import Pool
from clbackend.kernels.reducer import Reducer
from clbackend.kernels.window import Window
from clbackend.kernels.work import Work
from clbackend.ops.builder import Builder, Composite
from clbackend.ops.elementwise.rectifiers import Relu
from clbackend.ops.elementwise.rounded import quotient, square_root
from clbackend.ops.helpers.checks import per_tensor, require_axis, require_dtype
from clbackend.ops.helpers.images import ImageOperator
from clbackend.ops.helpers.requantize import centered, check_activation, saturate
from clbackend.ops.helpers.windows import Sides
from clbackend.ops.operator import Operator
from clbackend.ops.reductions.base import Folded

_LEAST_NORM = 1e-6
_UNIT_BITS = 7  # A quantized unit vector has scale 2^-7.
_LONGEST_QUANTIZED_VECTOR = (2**31 - 1) // 255**2


def _statistic(x: Value, dtype: DType = FLOAT32) -> Value:
    """Scratch for a reduction of the last axis, shaped to broadcast against `x`."""
    return Value(TensorType((*x.shape[:-1], 1), dtype))


def _check_affine(owner: str, x: TensorType, axis: int, gamma: TensorType, beta: TensorType | None) -> None:
    require_dtype(owner, "the input", x, (FLOAT32,))
    for role, tensor in (("gamma", gamma), ("beta", beta)):
        if tensor is not None:
            require_dtype(owner, role, tensor, (FLOAT32,))
            if tensor.size not in (1, x.shape[axis]):
                raise ShapeError(
                    f"{owner}: {role} has shape {tensor.shape}, and must hold 1 or {x.shape[axis]} elements"
                )


def inverse_root(builder: Builder, variance: Value, epsilon: float) -> Value:
    return builder.compute("div", 1, builder.compute("sqrt", builder.scaled(variance, 1, epsilon)))


def with_unit_power(builder: Builder, x: Value, axes: Sequence[int], epsilon: float) -> tuple[Value, Value]:
    """With the inverse of its root mean square."""
    inverse = inverse_root(builder, builder.mean(builder.compute("mul", x, x), axes), epsilon)
    return builder.compute("mul", x, inverse), inverse


def with_unit_variance(
    builder: Builder, x: Value, axes: Sequence[int], epsilon: float, in_stages: bool
) -> tuple[Value, Value, Value]:
    """Centered. With its mean, and the inverse of its deviation."""
    center = builder.mean(x, axes, in_stages)
    # Two passes, since the mean of squares less the squared mean cancels badly in float32.
    offsets = builder.compute("sub", x, center)
    variance = builder.mean(builder.compute("mul", offsets, offsets), axes, in_stages)
    inverse = inverse_root(builder, variance, epsilon)
    # Subtracting again, within the last step, costs less than storing the offsets.
    return builder.compute("mul", builder.compute("sub", x, center), inverse), center, inverse


def _affine(builder: Builder, x: Value, axis: int, gamma: Value, beta: Value | None) -> Value:
    rank = len(x.shape)
    return builder.scaled(x, builder.along(gamma, axis, rank), beta and builder.along(beta, axis, rank))


@dataclass(frozen=True)
class RmsNorm(Composite):
    name = "rms_norm"
    epsilon: float

    def configure(self, x: TensorType, gamma: TensorType, beta: TensorType | None) -> TensorType:
        require_axis(self.name, x)
        _check_affine(self.name, x, -1, gamma, beta)
        return x

    def expand(self, builder: Builder, x: Value, gamma: Value, beta: Value | None) -> Value:
        last = len(x.shape) - 1
        return _affine(builder, with_unit_power(builder, x, [last], self.epsilon)[0], last, gamma, beta)


@dataclass(frozen=True)
class InstanceNorm(Composite):
    """Normalizes each channel of each image. Rank 3 is [batch, channels, length]."""

    name = "instance_norm"
    epsilon: float
    activation: str | None = None

    def configure(self, x: TensorType, gamma: TensorType, beta: TensorType | None) -> TensorType:
        check_activation(self.name, self.activation)
        if len(x.shape) not in (3, 4):
            raise ShapeError(f"{self.name}: the input must have rank 3 or 4, not shape {x.shape}")
        _check_affine(self.name, x, self._channel_axis(x), gamma, beta)
        return x

    def expand(self, builder: Builder, x: Value, gamma: Value, beta: Value | None) -> Value:
        channels = self._channel_axis(x.type)
        axes = [axis for axis in range(1, len(x.shape)) if axis != channels]
        unit = with_unit_variance(builder, x, axes, self.epsilon, in_stages=False)[0]
        y = _affine(builder, unit, channels, gamma, beta)
        return y if self.activation is None else builder.apply(Relu(activation=self.activation), y)

    @staticmethod
    def _channel_axis(x: TensorType) -> int:
        return 1 if len(x.shape) == 3 or x.layout == "NCHW" else 3


@dataclass(frozen=True)
class L2Normalization(Operator):
    """Along the last axis. `declared` is what a model file says the result's fixed quantization is."""

    name = "l2_normalization"
    activation: str | None = None
    declared: Quant | None = None

    def configure(self, x: TensorType) -> TensorType:
        require_dtype(self.name, "the input", x, (FLOAT32, INT8, UINT8))
        require_axis(self.name, x)
        if self.activation is not None:
            raise UnsupportedError(f"{self.name}: it takes no activation, not {self.activation!r}")
        if x.dtype == FLOAT32:
            return x
        if x.quant is not None:  # Only the zero point matters.
            per_tensor(self.name, "the input", x.quant)
        if x.shape[-1] > _LONGEST_QUANTIZED_VECTOR:
            raise ShapeError(
                f"{self.name}: {x.shape[-1]:,} squares may overflow their 32-bit sum; "
                f"the limit is {_LONGEST_QUANTIZED_VECTOR:,}"
            )
        quant = Quant(2.0**-_UNIT_BITS, 128 if x.dtype == UINT8 else 0)
        if self.declared not in (None, quant):
            raise QuantizationError(f"{self.name}: the result must have {quant}, not {self.declared}")
        return replace(x, quant=quant)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        axes = (len(x.shape) - 1, len(x.shape))
        if x.dtype == FLOAT32:
            norm = _statistic(x)
            floored = primitive(
                "basic.clamp", FLOAT32, square_root(Result(FLOAT32)), _LEAST_NORM, float("inf")
            )
            yield Folded.of(x, *axes).reduce(norm, "squares", floored)
            yield Map(y, quotient(x, norm))
            return
        offsets = Value(TensorType(x.shape, INT16))
        squares, multiplier, shift = (_statistic(x, INT32) for _ in range(3))
        # The reference gains the result's 7 bits on the element for uint8, but on the shift for int8.
        early = _UNIT_BITS if x.dtype == UINT8 else 0
        yield Map(offsets, primitive("basic.convert", INT16, centered(x, x.type), to="int"))
        yield Folded.of(offsets, *axes).reduce(squares, "squares", Result(INT32))
        yield Map(multiplier, primitive("reductions.inverse_root", INT32, squares, part="multiplier"))
        root_shift = primitive("reductions.inverse_root", INT32, squares, part="shift")
        yield Map(shift, primitive("basic.add", INT32, root_shift, _UNIT_BITS - early))
        raised = primitive("basic.multiply", INT32, offsets, 1 << early)
        yield Map(y, saturate(primitive("fixedpoint.multiply", INT32, raised, multiplier, shift), y.type))


@dataclass(frozen=True)
class LocalResponseNormalization(ImageOperator):
    """x * (bias + alpha * s)^-beta, where s sums the squares of the channels within `radius`.

    That is TensorFlow's definition and LiteRT's default kernel. The reference leaves out the last channel.
    """

    name = "local_response_normalization"
    dtypes = (FLOAT32,)
    radius: int
    bias: float
    alpha: float
    beta: float
    further: int = field(default=0, kw_only=True)  # Channels that an even window has after those.

    def out_size(self, x: TensorType) -> Sides:
        if self.radius < 0:
            raise ShapeError(f"{self.name}: radius {self.radius} must not be negative")
        return x.shape[1], x.shape[2]

    def lower_nhwc(self, y: Value, x: Value) -> Iterator[Work]:
        depth = x.shape[3]
        pixels, radius = x.size // depth, int(min(self.radius, depth))
        base = primitive(
            "basic.add", FLOAT32, primitive("basic.multiply", FLOAT32, Result(FLOAT32), self.alpha), self.bias
        )
        factor = primitive("floats.builtin", FLOAT32, base, -self.beta, called="pow")
        epilogue = primitive("basic.multiply", FLOAT32, x, factor)
        # A pool over a one-channel image that has a row for each pixel.
        window = Window(depth, depth, taps=2 * radius + 1 + self.further, before=radius)
        yield Pool(
            y, epilogue, x, 1, 1, Window(pixels, pixels), window, Reducer.of("squares", FLOAT32, window.taps)
        )
