"""MULTINOMIAL."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from clbackend.errors import ShapeError
from clbackend.ir.sizes import Length, computed, smaller
from clbackend.ir.values import FLOAT32, INT32, INT64, UINT64, DType, TensorType, Value, ceil_div, round_up
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Result, primitive
from clbackend.kernels.looping import Looping
from clbackend.kernels.reducer import Reducer
from clbackend.kernels.reduction import Reduce
from clbackend.kernels.work import Work
from clbackend.limits import check_indexable
from clbackend.ops.helpers import checks
from clbackend.ops.random.generator import STEPS_PER_BLOCK, Drawing
from clbackend.storable import storable

# The classes whose weights one work-item adds up. The longest row has 2^18 such spans.
_SPAN = 1024
_STEPS_PER_EXPONENTIAL = 128
# After a call, the reference skips far more blocks than it has used.
_BLOCKS_SKIPPED_PER_SAMPLE = 512


@dataclass(frozen=True)
class Multinomial(Drawing):
    """Draws classes from the softmax of each row of logits. One that is not finite is never drawn.

    The reference sums `exp(logit - largest)` in double, which GPUs may lack. Here it is 64-bit fixed point.
    """

    name = "multinomial"
    free_options = ("samples",)
    samples: Length
    dtype: DType = INT64

    def configure(self, generator: TensorType, logits: TensorType) -> TensorType:
        checks.require_dtype(self.name, "the logits", logits, [FLOAT32])
        checks.require_rank(self.name, "the logits", logits, 2)
        if logits.shape[1] < 1 or self.samples < 0:
            raise ShapeError(
                f"{self.name}: cannot draw {self.samples} samples from {logits.shape[1]} classes"
            )
        check_indexable(self.name, TensorType(logits.shape, UINT64))
        y = TensorType((logits.shape[0], self.samples), self.dtype)
        checks.require_dtype(self.name, "the result", y, [INT32, INT64])
        return y

    def lower(self, y: Value, generator: Value, logits: Value) -> Iterator[Work]:
        rows, classes = logits.shape
        weights = yield from _weights(logits)
        within_spans, span_totals = yield from _running_sums(weights, _SPAN)
        spans = span_totals.shape[1]
        across_spans, totals = yield from _running_sums(span_totals, spans)
        yield Looping(
            "random/classes",
            y.size,
            2 * STEPS_PER_BLOCK,
            {
                "generator": generator,
                "within_spans": within_spans,
                "across_spans": across_spans,
                "totals": totals,
            },
            {"y": y},
            {"samples": self.samples, "classes": classes, "span": _SPAN, "spans": spans},
        )
        yield from self.advance(generator, rows * round_up(self.samples, 4), _BLOCKS_SKIPPED_PER_SAMPLE)


def _weights(logits: Value) -> Generator[Work, None, Value]:
    rows, classes = logits.shape
    finite, largest = Value(logits.type), Value(TensorType((rows,), FLOAT32))
    magnitude, bounds = primitive("floats.builtin", FLOAT32, logits, called="fabs"), np.finfo(FLOAT32)
    yield Map(finite, primitive("logic.if_less", FLOAT32, magnitude, np.inf, logits, bounds.min))
    yield Reduce(largest, Result(FLOAT32), finite, rows, classes, 1, Reducer.of("max", FLOAT32, classes))
    weights = Value(TensorType(logits.shape, UINT64))
    yield Looping(
        "random/weights",
        logits.size,
        _STEPS_PER_EXPONENTIAL,
        {"logits": logits, "largest": largest},
        {"weights": weights},
        {"classes": classes, "headroom": computed(_headroom, classes)},
    )
    return weights


@storable
def _headroom(classes: int) -> int:
    """The bits that weights of up to 2^63 must give up, so that their sum fits."""
    return (classes - 1).bit_length()


def _running_sums(x: Value, span: Length) -> Generator[Work, None, tuple[Value, Value]]:
    """Those within each span of each row, and each span's total."""
    rows, length = x.shape
    spans = ceil_div(length, span)
    sums, totals = Value(x.type), Value(TensorType((rows, spans), UINT64))
    yield Looping(
        "random/running_sums",
        totals.size,
        smaller(span, length),
        {"x": x},
        {"sums": sums, "totals": totals},
        {"length": length, "span": span, "spans": spans},
    )
    return sums, totals
