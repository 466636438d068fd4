"""What an ONNX file says, beyond what every format does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from clbackend.importers.mapping import Content
from clbackend.importers.model_file import FileOperator, ModelFile
from clbackend.importers.onnx.interface import OnnxInterface


@dataclass(frozen=True, eq=False, kw_only=True)
class OnnxOperator(FileOperator):
    """`options` are its attributes, with the schema's defaults. One that is a graph is a subgraph's number.

    A subgraph's last inputs are what it reads from the graphs around it, and so are its operator's.
    """

    label: str
    opset: int
    positions: tuple[int, ...]  # Of its outputs, among the schema's. Others were left out.
    captured: int = 0  # How many such inputs there are.
    subgraph: int = 0  # The number of its own, once it is imported.


@dataclass(frozen=True, eq=False, kw_only=True)
class OnnxFile(ModelFile):
    """Functions are written out where they are called, and `Constant` nodes are constants."""

    path: Path | None
    refusals: Sequence[str]
    interface: OnnxInterface
    weights: Sequence[Content] = field(repr=False)
