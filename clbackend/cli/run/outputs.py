"""A model's outputs, with what its file says about them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from clbackend.importers.model_file import FileOperator, Subgraph
from clbackend.ir.values import Array

# These change neither what the values mean nor their range.
_PASSING = (
    *("CAST", "DEQUANTIZE", "EXPAND_DIMS", "QUANTIZE", "RESHAPE", "RESIZE_NEAREST_NEIGHBOR"),
    *("SQUEEZE", "TRANSPOSE"),
    *("Cast", "DequantizeLinear", "Identity", "QuantizeLinear", "Reshape", "Squeeze"),
    *("Transpose", "Unsqueeze"),
)


@dataclass(frozen=True, eq=False)
class Outputs:
    subgraph: Subgraph
    real: Sequence[Array]  # Dequantized.
    input_size: tuple[int, int] | None  # The height and width of the first input that is shaped as a picture.

    def origin_of_first(self) -> FileOperator | None:
        """The operator that computes the first output's values."""
        tensor: int | None = self.subgraph.outputs[0]
        for operator in reversed(self.subgraph.operators):
            if tensor in operator.outputs:
                if operator.name not in _PASSING:
                    return operator
                tensor = operator.inputs[0]
        return None
