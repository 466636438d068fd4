"""An eager operator's positions and lengths, as one more shape, which is then freed like an input's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from clbackend.ir.sizes import Length
from clbackend.ir.values import Shape
from clbackend.ops.operator import Operator


def without_lengths(operator: Operator) -> tuple[Operator, Shape]:
    """The operator with only the sign of each such number, and their magnitudes as lengths of at least 1."""
    lengths = []

    def sign_of(number: int) -> int:
        lengths.append(-number if number < 0 else number + 1)
        return -1 if number < 0 else 0

    return _with_each(operator, sign_of), tuple(lengths)


def with_lengths(signs: Operator, lengths: Shape) -> Operator:
    """Undoes `without_lengths`. The lengths may be free."""
    remaining = iter(lengths)
    return _with_each(signs, lambda sign: -next(remaining) if sign else next(remaining) - 1)


def _with_each(operator: Operator, change: Callable[[int], Length]) -> Operator:
    def changed(option: Any) -> Any:
        if isinstance(option, tuple):
            return tuple(map(changed, option))
        return change(option) if isinstance(option, int) else option

    options = {name: changed(getattr(operator, name)) for name in operator.free_options}
    return replace(operator, **options) if options else operator
