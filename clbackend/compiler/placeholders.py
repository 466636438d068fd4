"""Input shapes to compile for at load, where a file has only placeholders for its free lengths."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import starmap
from typing import NamedTuple

from clbackend.compiler.specialization import Infer, free_shapes
from clbackend.errors import Error, ShapeError
from clbackend.ir.dimensions import Dimensions, Sizes
from clbackend.ir.outline import Axis
from clbackend.ir.sizes import Length
from clbackend.ir.values import TYPICAL_LENGTH, Shape, typical_length

Shapes = tuple[Shape, ...]

_LENGTHS = (128, 256, 512, *range(1, 1025))  # Larger pictures first, which most often cure a bound.
_SUSPECTS = 4  # Of the conditions before a refusal: broadcasting asks three questions.
_MOST_INFERENCES = 12
_PICTURE_AXES = (1, (2, 3)), (3, (1, 2))  # The channels and the sides, in either layout.
_MOST_CHANNELS, _PICTURE_SIDE = 4, 256


class _Refusal(NamedTuple):
    pattern: Sequence[Shape]
    dimensions: Dimensions  # Its last conditions led to the refusal. More of them show more progress.


def typical_shapes(stored: Sequence[Shape], free: Collection[Axis]) -> Shapes:
    """A free length of 1 is mostly a placeholder, unless the file has other numbers for some."""
    shapes = [list(it) for it in stored]
    if all(shapes[position][axis] <= 1 for position, axis in free):
        for position, axis in free:
            shapes[position][axis] = typical_length(stored[position], axis)
    return tuple(map(tuple, shapes))


def accepted_shapes(infer: Infer, shapes: Shapes, free: Collection[Axis]) -> Shapes:
    """Free lengths are changed until no operator refuses them, as channels are to 3, if that works."""
    pending, progress = iter([shapes]), -1
    for _ in range(_MOST_INFERENCES):
        if (attempt := next(pending, None)) is None:
            break
        if (refusal := _refusal(infer, attempt, free)) is None:
            return attempt
        if len(refusal.dimensions.conditions) > progress:
            pending, progress = _remedies(refusal), len(refusal.dimensions.conditions)
    return shapes


def with_larger_pictures(infer: Infer, shapes: Shapes, free: Collection[Axis]) -> Shapes:
    """Pictures are mostly longer on a side than texts are, and deep layers choose their kernels by that."""

    def enlarged(position: int, shape: Shape) -> Shape:
        for channels, sides in _PICTURE_AXES if len(shape) == 4 else ():
            are_open = all((position, axis) in free and shape[axis] == TYPICAL_LENGTH for axis in sides)
            if are_open and shape[channels] <= _MOST_CHANNELS:
                return tuple(_PICTURE_SIDE if axis in sides else length for axis, length in enumerate(shape))
        return shape

    larger = tuple(starmap(enlarged, enumerate(shapes)))
    return shapes if larger == shapes or _refusal(infer, larger, free) else larger


def _refusal(infer: Infer, shapes: Shapes, free: Collection[Axis]) -> _Refusal | None:
    dimensions = Dimensions()
    pattern = free_shapes(dimensions, shapes, free)
    try:
        infer(pattern, {})
    except ShapeError:
        return _Refusal(pattern, dimensions)
    except Error:
        pass  # Other lengths would not help.
    return None


def _remedies(refusal: _Refusal) -> Iterator[Shapes]:
    """Shapes that give another answer to one of the last questions.

    The longest come first. Short ones often pass only because a length of 1 suits any broadcast.
    """
    pattern, dimensions = refusal
    suspects = dimensions.conditions[-_SUSPECTS:]
    found = (_counterexample(dimensions, holds, dimensions.simplified(size)) for holds, size in suspects)
    for _, sizes in sorted(filter(None, found), key=lambda it: -it[0]):
        yield tuple(sizes.shape([*map(dimensions.simplified, shape)]) for shape in pattern)


def _counterexample(
    dimensions: Dimensions, holds: Callable[[int], bool], size: Length
) -> tuple[int, Sizes] | None:
    """A call that breaks the condition, with the new length that it gives to some free dimensions."""
    example = {atom: dimensions.example.atom_values[atom] for atom in dimensions.free_atoms}
    involved = dimensions.free_atoms_of(size)
    # Those of one length change together first, so that a square picture stays one.
    alike = [tuple(it for it in involved if example[it] == example[atom]) for atom in involved]
    for group in dict.fromkeys((*alike, *((atom,) for atom in involved))):
        for length in _LENGTHS:
            sizes = Sizes(dimensions.atoms, example | dict.fromkeys(group, length))
            with suppress(ArithmeticError):  # The function of an atom need not suit every length.
                if not holds(sizes(size)):
                    return length, sizes
    return None
