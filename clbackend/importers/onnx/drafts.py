"""A subgraph while it is being read, and the names that are visible in it."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from onnx import AttributeProto, TensorProto, TensorShapeProto, TypeProto, helper

from clbackend.errors import ModelError
from clbackend.importers.model_file import FileTensor, Subgraph
from clbackend.importers.onnx.file import OnnxOperator
from clbackend.importers.onnx.tensors import DTYPES, type_name
from clbackend.ir.constants import Constant
from clbackend.text import printable

_TYPICAL_LENGTH = 64  # Stands in for a symbolic one, other than a batch.
_NAMES = {code: dtype.name.upper() for code, dtype in DTYPES.items()}


@dataclass(eq=False)
class Draft:
    name: str
    parent: Draft | None = None
    tensors: list[FileTensor] = field(default_factory=list)
    types: list[TypeProto] = field(default_factory=list)
    operators: list[OnnxOperator] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    twins: dict[int, int] = field(default_factory=dict)  # From each of the parent's tensors that it reads.
    hints: dict[int, TensorProto] = field(default_factory=dict)  # Small constants, which may decide shapes.
    declared: dict[str, TypeProto] = field(default_factory=dict)  # What the file says of results, by name.
    _stand_ins: dict[str, int] = field(default_factory=dict)

    def declare(self, name: str, described: TypeProto, contents: Constant | None = None) -> int:
        self.types.append(described)
        self.tensors.append(self._tensor(name, described, contents))
        return len(self.tensors) - 1

    def refine(self, index: int, declared: TypeProto) -> None:
        """Takes the lengths that the file declares for a result, where inference has found none."""
        tensor, lengths = self.tensors[index], declared.tensor_type.shape.dim
        if not declared.tensor_type.HasField("shape") or tensor.dtype is None or index in self.inputs:
            return
        found = tensor.shape_signature if tensor.has_rank else (-1,) * len(lengths)
        if len(found) == len(lengths):
            merged = [
                own if own >= 0 else given.dim_value if given.HasField("dim_value") else None
                for own, given in zip(found, lengths, strict=True)
            ]
            described = helper.make_tensor_type_proto(self.types[index].tensor_type.elem_type, merged)
            self.tensors[index] = self._tensor(tensor.name, described, tensor.contents)

    def _tensor(self, name: str, described: TypeProto, contents: Constant | None) -> FileTensor:
        tensor, kind = described.tensor_type, described.WhichOneof("value") or "undefined"
        has_rank = tensor.HasField("shape")
        lengths = (it.dim_value if it.HasField("dim_value") else -1 for it in tensor.shape.dim)
        signature = tuple(max(it, -1) for it in lengths) if has_rank else (-1,)
        shape = tuple(
            it if it >= 0 else self._stand_in(tensor.shape, axis) for axis, it in enumerate(signature)
        )
        dtype = DTYPES.get(tensor.elem_type)
        if dtype is not None:
            named = _NAMES[tensor.elem_type]
        elif kind == "tensor_type":
            named = type_name(tensor.elem_type)
        else:
            named = kind.removesuffix("_type").upper()
        return FileTensor(str(name), shape, signature, named, dtype, None, contents, has_rank)

    def _stand_in(self, shape: TensorShapeProto, axis: int) -> int:
        """For a symbolic length. Those of one name get one number."""
        name = str(shape.dim[axis].dim_param) if shape.dim else ""
        length = _TYPICAL_LENGTH if axis and "batch" not in name.lower() else 1
        return self._stand_ins.setdefault(name, length) if name.isidentifier() else length

    def own(self, owner: Draft, index: int) -> int:
        """This draft's number for a tensor of its own, or of a graph around it."""
        if owner is self:
            return index
        assert self.parent is not None
        if (outer := self.parent.own(owner, index)) not in self.twins:
            self.twins[outer] = len(self.tensors)
            self.tensors.append(self.parent.tensors[outer])
            self.types.append(self.parent.types[outer])
            if outer in self.parent.hints:
                self.hints[self.twins[outer]] = self.parent.hints[outer]
        return self.twins[outer]

    def finished(self) -> Subgraph:
        return Subgraph(
            self.name, tuple(self.tensors), tuple(self.operators), tuple(self.inputs), tuple(self.outputs)
        )


class Located(NamedTuple):
    draft: Draft
    number: int


class Step(NamedTuple):
    """One operator on the way to a sequence: see `operators/sequences.py`."""

    name: str
    options: Mapping[str, Any]
    tensors: tuple[Located, ...]


class Listed(NamedTuple):
    """A sequence, by the steps that make it."""

    element_type: int
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Scope:
    """Of a graph, or of one call of a function, whose nodes join its caller's draft."""

    draft: Draft
    opsets: Mapping[str, int]
    names: ChainMap[str, Located | None] = field(default_factory=ChainMap)  # None for an input left out.
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)  # Those that the call gives.
    prefix: str = ""  # Of labels.
    depth: int = 0
    sequences: ChainMap[str, Listed] = field(default_factory=ChainMap)

    @property
    def is_call(self) -> bool:
        """Then its tensors have no names, since the function's are not the graph's."""
        return bool(self.prefix)

    def find(self, name: str) -> int | None:
        if name in self.sequences:  # As a value, which is refused.
            return self.draft.declare(name, helper.make_sequence_type_proto(TypeProto()))
        if name and name not in self.names:
            raise ModelError(f"'{printable(str(name))}' is read before anything writes it")
        return self.draft.own(*found) if name and (found := self.names[name]) else None

    def bind(self, names: Iterable[str], indices: Iterable[int | None]) -> None:
        for name, index in zip(names, indices, strict=False):
            self.names[name] = None if index is None else Located(self.draft, index)

    def within(self, draft: Draft) -> Scope:
        return replace(
            self,
            draft=draft,
            names=self.names.new_child(),
            sequences=self.sequences.new_child(),
            prefix="",
            depth=self.depth + 1,
        )
