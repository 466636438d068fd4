"""Attention to a cache of keys and values, whose sequences have lengths that only the device knows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from clbackend.errors import ShapeError
from clbackend.ir.sizes import Length
from clbackend.ir.values import FLOAT32, INT32, Shape, TensorType, Value
from clbackend.kernels.attention import Attention
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.expression import Expression, Result, primitive
from clbackend.kernels.indexed.append import Append
from clbackend.kernels.work import Fault, Work, launch
from clbackend.ops.helpers.checks import require_dtype
from clbackend.ops.operator import Operator


@dataclass(frozen=True)
class TokenPlaces(Operator):
    """From the position of each sequence's last token. Its last `tokens` are new, or so many `counts`.

    Gives for each sequence the cache's row where its new tokens start, and the rows to evict afterwards.
    Then, for each new token, its position and the row at which the keys that it sees end. A short sequence
    is padded on the right. With a `period`, a cache evicts that many rows whenever it exceeds `capacity`.
    """

    name = "token_places"
    tokens: Length
    longest: int
    is_causal: bool = True
    capacity: Length = 0
    period: int | None = None

    def configure(self, lasts: TensorType, counts: TensorType | None = None) -> tuple[TensorType, ...]:
        for given in filter(None, (lasts, counts)):
            require_dtype(self.name, "lengths", given, [INT32])
        if counts and counts.size != lasts.size:
            raise ShapeError(f"{self.name}: {lasts} and {counts} must both have a length for each sequence")
        by_sequence, by_token = TensorType((lasts.size,), INT32), TensorType((lasts.size, self.tokens), INT32)
        return by_sequence, by_sequence, by_token, by_token

    def lower(self, y: tuple[Value, ...], lasts: Value, counts: Value | None = None) -> Iterator[Work]:
        outputs = dict(zip(("starts", "evictions", "positions", "ends"), y, strict=True))
        evicting = {} if self.period is None else {"capacity": self.capacity, "period": self.period}
        message = "a sequence's last position, {}, is not within the total length {bounds[0]}"
        fault = Fault(message=message, bounds=(self.longest,))
        yield launch(
            "attention/places",
            lasts.size * self.tokens,
            reads={"lasts": lasts} | ({"counts": counts} if counts else {}),
            writes={**outputs, "fault": fault},
            scalars={"tokens": self.tokens, "longest": self.longest, **evicting},
            is_causal=self.is_causal,
        )


@dataclass(frozen=True)
class AppendToCache(Operator):
    """`new` is [batch, tokens, heads, width], and follows the first `starts` rows of each head's cache.

    The rows after it are zero, unless a pass finds that the cache can be updated in place.
    """

    name = "append_to_cache"
    capacity: Length

    def configure(self, new: TensorType, starts: TensorType, old: TensorType | None = None) -> TensorType:
        batch, _, heads, width = new.shape
        if starts.size != batch:
            raise ShapeError(f"{self.name}: there are {starts.size} lengths for a batch of {batch}")
        if old and (*old.shape[:2], *old.shape[3:]) != (batch, heads, width):
            raise ShapeError(f"{self.name}: the cache {old} must be [{batch}, {heads}, any length, {width}]")
        return TensorType((batch, heads, self.capacity, width), FLOAT32)

    def lower(self, y: Value, new: Value, starts: Value, old: Value | None = None) -> Iterator[Work]:
        yield Append(y, starts, View.of(new).transpose((0, 2, 1, 3)), old)

    def lengthened_axis(self, position: int, x: TensorType) -> int | None:
        return 2 if position == 2 else None


@dataclass(frozen=True)
class AttendToCache(Operator):
    """Queries are [batch, tokens, heads, depth]. Equal groups of heads share one of each cache's.

    A token sees the keys before its entry in `ends`, or only the last `window` of those. Ends never fall
    within a sequence. `bias` broadcasts to [batch, heads, tokens, length]. Each head's entry in `sinks` is
    one more score, which has no value.
    """

    name = "attend_to_cache"
    length: Length  # No end is greater.
    scale: float
    softcap: float = 0.0
    window: int = 0

    def configure(
        self,
        queries: TensorType,
        keys: TensorType,
        values: TensorType,
        ends: TensorType,
        bias: TensorType | None = None,
        sinks: TensorType | None = None,
    ) -> TensorType:
        batch, tokens, heads, _ = queries.shape
        wanted = batch, heads, tokens, self.length
        if bias and (bias.shape[2:] != wanted[2:] or not _broadcasts(bias.shape[:2], wanted[:2])):
            raise ShapeError(f"{self.name}: the bias {bias} does not suit scores of shape {wanted}")
        if sinks and sinks.shape != (heads,):
            raise ShapeError(f"{self.name}: the sinks {sinks} do not suit {heads} heads")
        return TensorType((batch, tokens, heads, values.shape[-1]), FLOAT32)

    def lower(
        self,
        y: Value,
        queries: Value,
        keys: Value,
        values: Value,
        ends: Value,
        bias: Value | None = None,
        sinks: Value | None = None,
    ) -> Iterator[Work]:
        # The rows that share keys go token by token, so that neighbours see nearly the same ones.
        (batch, tokens, heads, _), groups = queries.shape, keys.shape[1]
        rows = batch, groups, tokens, heads // groups

        def by_group(x: Value) -> View:
            return View.of(x).split(2, (groups, heads // groups)).transpose((0, 2, 1, 3, 4))

        def for_each_token(cache: Value) -> View:
            view = View.of(cache)
            shape = (*rows[:3], self.length, cache.shape[-1])
            return replace(view, shape=shape, strides=(*view.strides[:2], 0, *view.strides[2:]))

        scores: Expression = Result(FLOAT32)
        if self.softcap:
            inner = primitive("basic.multiply", FLOAT32, scores, 1 / self.softcap)
            capped = primitive("floats.hyperbolic_tangent", FLOAT32, inner)
            scores = primitive("basic.multiply", FLOAT32, capped, self.softcap)
        if bias:
            split = (1, 1) if bias.shape[1] == 1 else (groups, heads // groups)
            source = View.of(bias).split(1, split).transpose((0, 1, 3, 2, 4))
            arranged = Value(TensorType(source.shape, FLOAT32))
            yield Copy(source, View.of(arranged))
            scores = primitive("basic.add", FLOAT32, scores, arranged)
        yield Attention(
            queries=by_group(queries),
            keys=for_each_token(keys),
            values=for_each_token(values),
            result=by_group(y),
            scores=scores,
            scores_shape=(*rows, self.length),
            beta=1.0,
            scale=self.scale,
            ends=View(ends, (*rows, 1), (tokens, 0, 1, 0, 0)),
            window=self.window,
            sinks=View(sinks, (*rows, 1), (0, heads // groups, 0, 1, 0)) if sinks else None,
        )


def _broadcasts(shape: Shape, wanted: Shape) -> bool:
    return all(length == whole or length == 1 for length, whole in zip(shape, wanted, strict=True))
