"""A picture's way through a few operators and a small model: the demo, and the doctor's self-test."""

from __future__ import annotations

import functools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import clbackend as clb
from clbackend.cli.tour import plain, small_model
from clbackend.ir.values import Array

STEP_COUNT = 8
_PIXELS = clb.Quant(1 / 255, -128)  # Real values from 0 to 1.


@dataclass(frozen=True)
class Check:
    name: str
    shape: tuple[int, ...]
    is_exact: bool
    first_seconds: float  # With the building of its kernels.
    seconds: float


def generated_picture(height: int, width: int) -> Array:
    """A coloured spiral, as float32 [height, width, 3] from 0 to 1."""
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1.3, 1.3, width), indexing="ij")
    phase = 9 * np.hypot(x, y) + 2 * np.arctan2(y, x)
    return np.asarray(0.5 + 0.5 * np.cos(phase[..., None] + np.array([0, 2.1, 4.2])), np.float32)


class Tour:
    """Runs each step, times it `repeats` times more, and checks it against NumPy on the same input."""

    def __init__(self, context: clb.Context, repeats: int, announce: Callable[[int, str], None]) -> None:
        self._context, self._repeats, self._announce = context, repeats, announce
        self.checks: list[Check] = []

    def take(self, picture: Array) -> Array:
        """From float32 [height, width, 3] to uint8 of twice the height and width."""
        real = clb.tensor(picture[None], layout="NHWC", context=self._context)
        x = self._step(
            "quantize",
            lambda: clb.quantize(real, out_quant=_PIXELS, dtype=np.int8),
            plain.quantize(picture[None], _PIXELS),
        )
        upscaled = self._upscale(self._darken_corners(self._there_and_back(x)))
        self._run_model(x)
        return plain.centered(upscaled.numpy()[0], _PIXELS).astype(np.uint8)

    def _there_and_back(self, x: clb.Tensor) -> clb.Tensor:
        start = x.numpy()
        edges = [(0, length % 2) for length in x.shape[1:3]]
        planes = self._step("to_layout NCHW", lambda: clb.to_layout(x, "NCHW"), start.transpose(0, 3, 1, 2))
        blocks = self._step(
            "space_to_batch_nd 2x2",
            lambda: clb.space_to_batch_nd(planes, (2, 2), edges),
            plain.space_to_batch(planes.numpy(), edges, _PIXELS.zero_point),
        )
        whole = self._step(
            "batch_to_space_nd 2x2", lambda: clb.batch_to_space_nd(blocks, (2, 2), edges), planes.numpy()
        )
        return self._step("to_layout NHWC", lambda: clb.to_layout(whole, "NHWC"), start)

    def _darken_corners(self, x: clb.Tensor) -> clb.Tensor:
        rows, columns = (np.linspace(-1, 1, length, dtype=np.float32) ** 2 for length in x.shape[1:3])
        shade = plain.quantize(1 - 0.35 * np.add.outer(rows, columns)[None, :, :, None], _PIXELS)
        on_device = clb.tensor(shade, _PIXELS, context=self._context)
        return self._step(
            "mul by a vignette",
            lambda: clb.mul(x, on_device, out_quant=_PIXELS),
            plain.mul(x.numpy(), shade, _PIXELS),
        )

    def _upscale(self, x: clb.Tensor) -> clb.Tensor:
        bilinear = np.einsum("oi,h,w->ohwi", np.eye(3), [1, 3, 3, 1], [1, 3, 3, 1]).astype(np.int8)
        weights = clb.tensor(bilinear, clb.Quant(1 / 16), context=self._context)
        return self._step(
            "transpose_conv 2x upscale",
            lambda: clb.transpose_conv(x, weights, stride=2, out_quant=_PIXELS),
            plain.requantize(plain.upscale(plain.centered(x.numpy(), _PIXELS), bilinear), 1 / 16, _PIXELS),
        )

    def _run_model(self, x: clb.Tensor) -> None:
        @functools.cache
        def model() -> clb.Model:
            return clb.load(small_model.build(x.shape, _PIXELS), context=self._context)

        name = f"a .tflite model of {len(small_model.LAYERS)} layers"
        self._step(name, lambda: model()(x)[0], small_model.evaluate(x.numpy(), _PIXELS))

    def _step(self, name: str, compute: Callable[[], clb.Tensor], expected: Array) -> clb.Tensor:
        self._announce(len(self.checks), name)
        times = []
        for _ in range(1 + self._repeats):
            start = time.perf_counter()
            result = compute()
            self._context.finish()
            times.append(time.perf_counter() - start)
        is_exact = np.array_equal(result.numpy(), expected)
        self.checks.append(Check(name, result.shape, is_exact, times[0], statistics.median(times[1:])))
        return result
