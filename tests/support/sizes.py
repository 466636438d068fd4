"""Free sizes in one call, worked out without a guard or a size program."""

from clbackend.ir.dimensions import Sizes


def sizes_for(dimensions, values):
    """For a call with these values of the free dimensions, in order. None if it breaks a condition."""
    given = dict(zip(dimensions.free_atoms, values, strict=True))
    if any(value < dimensions.atoms[number].least for number, value in given.items()):
        return None
    sizes = Sizes(dimensions.atoms, given)
    return sizes if all(holds(sizes(size)) for holds, size in dimensions.conditions) else None
