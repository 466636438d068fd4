"""Moving the stored integers of tensors that have one scale for each index of an axis."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from clbackend.ir.values import Array, TensorType
from clbackend.kernels.work import Work
from clbackend.ops.operator import Operator


def is_per_axis(tensor: TensorType | None) -> bool:
    return tensor is not None and tensor.quant is not None and tensor.quant.axis is not None


@dataclass(frozen=True)
class OnStoredValues(Operator):
    """An operator that only moves data, blind to per-axis scales. The file declares its result's."""

    move: Operator

    @property
    def name(self) -> str:
        return self.move.name

    def configure(self, *inputs: Any) -> TensorType | tuple[TensorType, ...]:
        return self.move.configure(*(replace(it, quant=None) if is_per_axis(it) else it for it in inputs))

    def lower(self, *values: Any) -> Iterable[Work]:
        return self.move.lower(*values)

    def fold(self, *values: Any) -> Array | tuple[Array, ...] | None:
        return self.move.fold(*values)
