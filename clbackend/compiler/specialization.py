"""Which of a call's numbers a compilation leaves free, and the graph that it has for them."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple, TypeVar

from clbackend.compiler.guard import Contents, Order
from clbackend.compiler.schedule import Graph
from clbackend.errors import DeviceError
from clbackend.ir.dimensions import Dimensions
from clbackend.ir.outline import Axis, Outline
from clbackend.ir.sizes import key_of
from clbackend.ir.values import TYPICAL_LENGTH, Shape, typical_length

log = logging.getLogger("clbackend")

Result = TypeVar("Result")
Infer = Callable[[Sequence[Shape], Contents], Graph | Outline]  # An outline is passed on to the caller.


class Specialization(NamedTuple):
    """A graph for the calls whose numbers match `pattern`, and meet its dimensions' conditions."""

    graph: Graph
    pattern: Sequence[Sequence[int]]  # Each input's shape, and then each of the contents.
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
    static = with_fixed_lengths(infer, order.shapes, order.contents)  # It raises if the lengths are wrong.
    if failure:
        log.info("compiling for fixed lengths, since free ones failed", exc_info=failure)
    return static if isinstance(static, Outline) else build(static)


def with_fixed_lengths(infer: Infer, shapes: Sequence[Shape], contents: Contents) -> Specialization | Outline:
    if isinstance(graph := infer(shapes, contents), Outline):
        return graph
    return Specialization(graph, [*shapes, *contents.values()], Dimensions())


def with_free_lengths(
    infer: Infer, shapes: Sequence[Shape], contents: Contents, free: Collection[Axis]
) -> Specialization | Outline:
    """The call is the example of its dimensions."""
    dimensions = Dimensions()
    free_shapes = [
        tuple(
            dimensions.free(it, typical_length(shape, axis), at_least=1)
            if it and (position, axis) in free
            else it
            for axis, it in enumerate(shape)
        )
        for position, shape in enumerate(shapes)
    ]
    free_contents = {
        position: [_free_number(dimensions, it) for it in elements] for position, elements in contents.items()
    }
    pattern = [*free_shapes, *free_contents.values()]
    graph = infer(free_shapes, free_contents)
    simpler = [tuple(map(dimensions.simplified, it)) for it in pattern]
    # The operators may have tied some lengths together.
    if isinstance(graph, Graph) and _keys(simpler) != _keys(pattern):
        graph = infer(simpler[: len(shapes)], dict(zip(contents, simpler[len(shapes) :], strict=True)))
    if isinstance(graph, Outline):
        return graph
    dimensions.drop_repeated_conditions()
    return Specialization(graph, pattern, dimensions)


def _free_number(dimensions: Dimensions, number: int) -> int:
    """-1 is mostly a sign for "the rest" or "the last", and stays. Others may be positions from the end."""
    if type(number) is not int or number == -1:
        return number
    if number < 0:
        return dimensions.free(number, number, at_least=-math.inf)
    return dimensions.free(number, max(number, TYPICAL_LENGTH), at_least=0)


def _keys(pattern: Sequence[Sequence[int]]) -> list[Hashable]:
    return [key_of(it) for numbers in pattern for it in numbers]
