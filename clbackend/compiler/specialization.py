"""Which of a call's numbers a compilation leaves free, and the graph that it has for them."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Collection, Hashable, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

from clbackend.compiler.guard import Contents, Order
from clbackend.compiler.schedule import Graph
from clbackend.errors import DeviceError
from clbackend.ir.dimensions import Dimensions
from clbackend.ir.outline import Axis, Outline
from clbackend.ir.sizes import Length, example_of, key_of
from clbackend.ir.values import TYPICAL_LENGTH, Shape, Value, typical_length

log = logging.getLogger("clbackend")

Result = TypeVar("Result")
Infer = Callable[[Sequence[Shape], Contents], Graph | Outline]  # An outline is passed on to the caller.


class Specialization(NamedTuple):
    """A graph for the calls whose numbers match `pattern`, and meet its dimensions' conditions."""

    graph: Graph
    pattern: Sequence[Sequence[Length]]  # Each input's shape, and then each of the contents.
    dimensions: Dimensions


def specialize(order: Order, infer: Infer, build: Callable[[Specialization], Result]) -> Result | Outline:
    """With free lengths, unless anything stands in their way that static ones do not meet."""
    failure = None
    if order.free or order.contents:
        try:
            freed = with_free_lengths(infer, order.shapes, order.contents, order.free)
            return freed if isinstance(freed, Outline) else build(freed)
        except DeviceError:
            raise
        except Exception as error:
            failure = error
    static = with_fixed_lengths(infer, order.shapes, order.contents)
    result = static if isinstance(static, Outline) else build(static)
    if failure:  # The call itself is sound, or one of those would have raised.
        log.info("compiling for fixed lengths, since free ones failed", exc_info=failure)
    return result


def with_fixed_lengths(infer: Infer, shapes: Sequence[Shape], contents: Contents) -> Specialization | Outline:
    if isinstance(graph := infer(shapes, contents), Outline):
        return graph
    return Specialization(graph, [*shapes, *contents.values()], Dimensions())


def with_free_lengths(
    infer: Infer, shapes: Sequence[Shape], contents: Contents, free: Collection[Axis]
) -> Specialization | Outline:
    """The call is the example of its dimensions."""
    first = Dimensions()
    pattern = _pattern(first, shapes, contents, free)
    if isinstance(graph := _infer_for(infer, pattern, contents), Outline):
        return graph
    caches = _cache_axes(graph).intersection(free)
    _tie_equal_lengths([pattern[position][axis] for position, axis in sorted(caches)])
    simpler = [tuple(map(first.simplified, numbers)) for numbers in pattern]
    if not caches and _keys(simpler) == _keys(pattern):
        return Specialization(graph, pattern, first)
    # Start again from what the operators have shown. Each of a decoder's caches had conditions of its own.
    dimensions = Dimensions()
    pattern = _pattern(dimensions, shapes, contents, free, caches)
    tied = [tuple(dimensions.adopted(size, first) for size in numbers) for numbers in simpler]
    for length, equal in zip(chain(*pattern), chain(*tied), strict=True):
        dimensions.require_zero(length - equal)
    graph = _infer_for(infer, tied, contents)
    return graph if isinstance(graph, Outline) else Specialization(graph, pattern, dimensions)


def free_shapes(
    dimensions: Dimensions, shapes: Sequence[Shape], free: Collection[Axis], caches: Collection[Axis] = ()
) -> list[Shape]:
    """Only the axis of a cache serves both empty tensors and others."""
    return [
        tuple(
            dimensions.free(int(length), typical_length(shape, axis), 0 if (position, axis) in caches else 1)
            if length and (position, axis) in free
            else length
            for axis, length in enumerate(shape)
        )
        for position, shape in enumerate(shapes)
    ]


def _pattern(
    dimensions: Dimensions,
    shapes: Sequence[Shape],
    contents: Contents,
    free: Collection[Axis],
    caches: Collection[Axis] = (),
) -> list[Shape]:
    pattern = free_shapes(dimensions, shapes, free, caches)
    return pattern + [tuple(_free_number(dimensions, it) for it in numbers) for numbers in contents.values()]


def _infer_for(infer: Infer, pattern: Sequence[Shape], contents: Contents) -> Graph | Outline:
    inputs = len(pattern) - len(contents)
    return infer(pattern[:inputs], dict(zip(contents, pattern[inputs:], strict=True)))


def _cache_axes(graph: Graph) -> set[Axis]:
    """Of the inputs that are only ever lengthened by something else. Such a one mostly starts empty."""
    axes: dict[Value, set[int | None]] = {value: set() for value in graph.inputs}
    for node in graph.nodes:
        is_fed = any(value is not None and value not in axes for value in node.inputs)
        for position, value in enumerate(node.inputs):
            if value is not None and value in axes:
                axis = node.operator.lengthened_axis(position, value.type)
                axes[value].add(axis if is_fed else None)
    return {
        (position, axis)
        for position, value in enumerate(graph.inputs)
        for axis in axes[value]
        if axis is not None and len(axes[value]) == 1 and value not in graph.outputs
    }


def _tie_equal_lengths(lengths: Sequence[Length]) -> None:
    """Caches that are equally long in the example are taken to stay so, which shortens every plan."""
    firsts: dict[int, Length] = {}
    for length in lengths:
        _ = length == firsts.setdefault(example_of(length), length)  # Asking leaves the condition.


def _free_number(dimensions: Dimensions, number: Length) -> Length:
    """-1 is mostly a sign for "the rest" or "the last", and stays. Others may be positions from the end."""
    if type(number) is not int or number == -1:
        return number
    if number < 0:
        return dimensions.free(number, number, at_least=-math.inf)
    return dimensions.free(number, max(number, TYPICAL_LENGTH), at_least=0)


def _keys(pattern: Sequence[Sequence[Length]]) -> list[Hashable]:
    return [key_of(it) for numbers in pattern for it in numbers]
