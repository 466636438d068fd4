"""LSH_PROJECTION."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.errors import ShapeError, UnsupportedError
from clbackend.ir.values import FLOAT16, FLOAT32, FLOAT64, INT32, UINT8, TensorType, Value
from clbackend.kernels.gpu import watchdog
from clbackend.kernels.looping import Looping
from clbackend.kernels.work import Pointer, Work, launch
from clbackend.limits import check_indexable
from clbackend.ops.elementwise.base import COMPUTABLE
from clbackend.ops.helpers.checks import require_dtype, require_rank
from clbackend.ops.operator import Operator

_MOST_BITS = 32
_WIDEST_ROW = 2**16  # Bytes. One work-item hashes it.
_SEED_BYTES = 4
_STEPS_PER_ROW = 64  # Apart from reading it.


@dataclass(frozen=True)
class LshProjection(Operator):
    """Each seed gives a bit: whether the weighted sum of its hashes of the rows of `x` is positive.

    If `sparse`, the bits of each row of seeds make one number, which starts behind those of the row before.
    """

    name = "lsh_projection"
    sparse: bool

    def configure(self, seeds: TensorType, x: TensorType, weights: TensorType | None = None) -> TensorType:
        require_dtype(self.name, "seeds", seeds, [FLOAT32])
        require_rank(self.name, "seeds", seeds, 2)
        require_dtype(self.name, "the input", x, (*COMPUTABLE, FLOAT16, FLOAT64))
        if seeds.shape[1] > _MOST_BITS:
            raise ShapeError(f"{self.name}: seeds {seeds.shape} must have at most {_MOST_BITS} columns")
        if not x.shape or not x.size:
            raise ShapeError(f"{self.name}: the input must have an axis and an element, not shape {x.shape}")
        if x.nbytes // x.shape[0] > _WIDEST_ROW:
            raise UnsupportedError(f"{self.name}: a row of {x} may have at most {_WIDEST_ROW:,} bytes")
        if weights is not None:
            require_dtype(self.name, "weights", weights, [FLOAT32])
            if weights.shape != x.shape[:1]:
                raise ShapeError(f"{self.name}: weights must have shape {x.shape[:1]}, not {weights.shape}")
        check_indexable(self.name, TensorType(seeds.shape, FLOAT64))
        return TensorType((seeds.shape[0] if self.sparse else seeds.size,), INT32)

    def lower(self, y: Value, seeds: Value, x: Value, weights: Value | None = None) -> Iterator[Work]:
        scores, width = Value(TensorType(seeds.shape, FLOAT64)), x.type.nbytes // x.shape[0]
        key_bytes, steps = _SEED_BYTES + width, _STEPS_PER_ROW + 2 * width
        keys = "short" if key_bytes <= 16 else "medium" if key_bytes <= 64 else "long"
        inputs: dict[str, Value | Pointer] = {"seeds": seeds, "x": Pointer(x, UINT8)}
        inputs |= {"weights": weights} if weights else {}
        for rows in watchdog.pieces(x.shape[0], steps, watchdog.STEPS_PER_ITEM):
            scalars = {"start": rows.start, "stop": rows.stop, "width": width}
            yield Looping(
                "hashing/scores",
                seeds.size,
                rows.size * steps,
                inputs,
                {"scores": scores},
                scalars,
                {"keys": keys},
            )
        bits = int(seeds.shape[1]) if self.sparse else 1
        spacing = INT32.type(1) << bits % _MOST_BITS if self.sparse else 0  # As the reference's shift wraps.
        numbers = {"bits": bits, "spacing": spacing}
        yield launch("hashing/signs", y.size, reads={"scores": scores}, writes={"y": y}, scalars=numbers)
