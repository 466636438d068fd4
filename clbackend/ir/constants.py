"""The contents of constants, which are made only when someone needs them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clbackend.threads import cached_property

Pieces = Callable[[], Iterable[NDArray[Any]]]


class Constant:
    """`pieces()` gives the elements in row-major order, in one array or several.

    Within a model, equal keys mean equal bytes. So weights can be looked up without being read or packed.
    """

    def __init__(self, pieces: Pieces, key: Hashable | None = None) -> None:
        self.pieces, self._key = pieces, key

    @staticmethod
    def of(array: NDArray[Any], key: Hashable | None = None) -> Constant:
        return Constant(lambda: (array,), key)

    def within(self, owner: Hashable) -> Constant:
        """The same, for a module that has the constants of several models."""
        return self if self._key is None else Constant(self.pieces, ("within", owner, self._key))

    @cached_property
    def key(self) -> Hashable:
        """One that was given none is known by a digest."""
        return hashlib.sha256(self.array().tobytes()).digest() if self._key is None else self._key

    def array(self) -> NDArray[Any]:
        """The elements, in no particular shape."""
        pieces = list(self.pieces())
        return pieces[0] if len(pieces) == 1 else np.concatenate([it.ravel() for it in pieces])
