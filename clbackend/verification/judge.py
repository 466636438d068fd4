"""What the verifier needs of a format's reference."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from clbackend.ir.values import Array
from clbackend.tolerance import GENERAL, Tolerance

Tensors = Mapping[int, Array]  # Of the main graph, by the file's index.


class Reference(ABC):
    writers: Mapping[int, str]  # The tensors to compare, each with its operator's label.
    tolerances: Mapping[int, Tolerance]  # For those whose operator has its own.
    general = GENERAL
    has_floats: bool
    requantizes: bool  # Whether the model quantizes floats that it has computed.

    @abstractmethod
    def run(self, inputs: Sequence[Array]) -> Tensors:
        """Those of `writers`, and the outputs."""

    def run_whole(self, inputs: Sequence[Array]) -> Tensors:
        """The outputs that a user gets, where showing every tensor makes those of `run` less precise."""
        return {}

    @abstractmethod
    def run_peer(self, inputs: Sequence[Array]) -> Tensors:
        """The outputs of the reference's fast path, as far as they show how close one can come."""

    @abstractmethod
    def close(self) -> None: ...
