"""Views of views. There is an answer only where it holds for every value of the free lengths."""

from __future__ import annotations

from clbackend.ir.sizes import Length, divides, is_free, known_equal, least
from clbackend.ir.values import Shape, dense_strides
from clbackend.kernels.copy.view import View


def in_order_of(whole: View, other: View) -> View | None:
    """`other`, with its axes in the order in which `whole` then runs through all of its tensor."""
    left = [axis for axis, length in enumerate(whole.shape) if not known_equal(length, 1)]
    order = [axis for axis in range(len(whole.shape)) if axis not in left]
    stride: Length = 1
    while left:
        if (axis := next((it for it in left if known_equal(whole.strides[it], stride)), None)) is None:
            return None
        left.remove(axis)
        order.insert(0, axis)
        stride *= whole.shape[axis]
    return other.transpose(order) if known_equal((whole.offset, stride), (0, whole.value.size)) else None


def composed(outer: View, inner: View) -> tuple[View, list[list[Length]]] | None:
    """Where the elements of `outer` lie, if those of its tensor are, in order, the ones of `inner`.

    An axis that spans several of `inner` is split. The second result has the lengths that each became.
    """
    inner = inner.merged
    units = dense_strides(inner.shape)
    if (start := _coordinates(outer.offset, units)) is None:
        return None
    lowest, highest = list(start), list(start)
    splits: list[list[Length]] = []
    shape: list[Length] = []
    strides: list[Length] = []
    for length, stride in zip(outer.shape, outer.strides, strict=True):
        lengths = [length] if known_equal(length, 1) or known_equal(stride, 0) else []
        steps: list[Length] = [0] * len(lengths)
        sign = -1 if least(-stride) > 0 else 1
        distance, left = sign * stride, 1 if lengths else length
        while not known_equal(left, 1):
            axis = next(axis for axis, unit in enumerate(units) if divides(unit, distance))
            step = distance // units[axis]
            taken = left
            spare = inner.shape[axis] - 1 - (left - 1) * step
            if least(spare) < 0 and not divides(left * step, inner.shape[axis]):
                taken = inner.shape[axis] // step
                if not divides(step, inner.shape[axis]) or known_equal(taken, 1) or not divides(taken, left):
                    return None
            (highest if sign > 0 else lowest)[axis] += sign * (taken - 1) * step
            lengths.insert(0, taken)
            steps.insert(0, sign * step * inner.strides[axis])
            left, distance = left // taken, distance * taken
        splits.append(lengths)
        shape += lengths
        strides += steps
    # Within these bounds, no step along one axis of `inner` carries into the next.
    for low, high, length in zip(lowest, highest, inner.shape, strict=True):
        if least(low) < 0 or least(length - 1 - high) < 0:
            return None
    offset = inner.offset + sum(at * stride for at, stride in zip(start, inner.strides, strict=True))
    return View(inner.value, tuple(shape), tuple(strides), offset), splits


def _coordinates(offset: Length, units: Shape) -> list[Length] | None:
    if is_free(offset):
        return None
    coordinates: list[Length] = []
    for unit in units:
        coordinate = 0 if is_free(unit) else offset // unit
        coordinates.append(coordinate)
        offset -= coordinate * unit
    return coordinates
