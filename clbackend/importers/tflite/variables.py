"""A model's state, which all its subgraphs and all their plans share."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from clbackend.ir.values import INT8, Array, TensorType
from clbackend.kernels.work import State

Handle = tuple[str, str]  # VAR_HANDLE's container and shared name.


@dataclass
class Variables:
    resources: dict[Handle, State] = field(default_factory=dict)
    tensors: dict[tuple[int, int], State] = field(default_factory=dict)  # By subgraph and tensor index.

    @property
    def states(self) -> list[State]:
        return [*self.resources.values(), *self.tensors.values()]

    def copy(self) -> Variables:
        return Variables(dict(self.resources), dict(self.tensors))

    def resource(self, handle: Handle, described: TensorType, initial: Array | None = None) -> State:
        """The first use of a resource variable decides its type."""
        return self.resources.setdefault(handle, State(described, name=handle[1], initial=initial))

    def tensor(self, subgraph: int, index: int, described: TensorType, name: str) -> State:
        # The reference starts int8 state at its zero point, but that of every other type at 0.
        quant, initial = described.quant, None
        if described.dtype == INT8 and quant is not None and quant.axis is None:
            initial = np.broadcast_to(np.int8(quant.zero_point), described.shape)
        return self.tensors.setdefault((subgraph, index), State(described, name=name, initial=initial))
