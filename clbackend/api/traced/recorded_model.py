"""From recordings to models, which are then compiled, stored and run as those of files are."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

from clbackend.api.context import Context
from clbackend.api.model import Signature
from clbackend.api.network import Network
from clbackend.api.tensor import Tensor, tensor
from clbackend.api.traced.recording import Callee, Recording, Varying
from clbackend.bounded_cache import BoundedCache
from clbackend.importers.source import DerivedSource
from clbackend.ir.definitions import Definition
from clbackend.ir.module import Module
from clbackend.ir.values import Array
from clbackend.runtime.cache import digest_of
from clbackend.storable import NotStorableError, encode

_FORMS_KEPT = 16


class _Entry(NamedTuple):
    first: Recording
    varying: Varying
    model: Signature


class RecordedModels:
    """Those of one function, by form. A number that two recordings disagree on becomes an input of theirs."""

    def __init__(self, precision: str) -> None:
        self._precision, self._entries = precision, BoundedCache[Hashable, _Entry](_FORMS_KEPT, 0)

    def model_for(self, recording: Recording, context: Context) -> tuple[Signature, list[Tensor | Array]]:
        """With the inputs that it takes after the recording's own."""
        entry = self._entries.get(key := (recording.form, context))
        first = entry.first if entry else recording
        varying = recording.varying_from(first, entry.varying) if entry else Varying()
        if entry is None or varying != entry.varying:
            entry = _Entry(first, varying, self._model(recording, first, varying, context))
        self._entries.keep(key, entry, 0)
        constants = [tensor(recording.constants[it], context=context) for it in sorted(varying.constants)]
        return entry.model, [*constants, *recording.varying_lengths(varying)]

    def _model(self, recording: Recording, first: Recording, varying: Varying, context: Context) -> Signature:
        free_axes = {
            number: [
                axis
                for axis, length in enumerate(recording.types[number].shape)
                if length != first.types[number].shape[axis]
            ]
            for number in (*recording.inputs, *sorted(varying.constants))
        }
        network = _RecordedNetwork(
            _source_of(recording, varying, free_axes), partial(recording.module, varying, free_axes)
        )
        compiled = network.on(context, self._precision)
        network.keep()
        main = compiled.outline.functions[0]
        return Signature(
            compiled, context, 0, *([("", it) for it in side] for side in (main.inputs, main.outputs))
        )


class _RecordedNetwork(Network):
    def __init__(self, source: DerivedSource, module: Callable[[], Module]) -> None:
        self._make_module = module
        super().__init__(source)

    def _module(self) -> Module:
        return self._make_module()

    def _interface(self) -> None:
        return None

    def _custom_names(self) -> frozenset[str]:
        return frozenset()


def _source_of(recording: Recording, varying: Varying, free_axes: dict[int, list[int]]) -> DerivedSource:
    """Its digest covers all that the module is made of."""
    sources = [model.source for model in recording.models]
    constants = {number: it for number, it in recording.constants.items() if number not in varying.constants}
    nbytes = sum(it.nbytes for it in constants.values())
    try:
        ends = (
            recording.inputs,
            recording.outputs,
            free_axes,
            sorted(varying.constants),
            sorted(varying.lengths),
        )
        digest = digest_of([encode([recording.types, _spelt(recording.steps), constants, ends])])
    except NotStorableError:  # An operator holds a function of the user's, whose name would say too little.
        return DerivedSource(os.urandom(32).hex(), nbytes, may_be_stored=False)
    return DerivedSource(digest, nbytes, all(it and it.store for it in sources))


def _spelt(part: Any) -> object:
    """Operators and models as plain data."""
    if isinstance(part, Definition):
        raise NotStorableError
    if isinstance(part, Callee):
        if part.model.source is None:
            raise NotStorableError
        return part.model.source.key, part.function
    if isinstance(part, tuple | list):
        return [_spelt(it) for it in part]
    kind = type(part)
    if kind.__module__.startswith("clbackend.") and "<locals>" not in kind.__qualname__:
        if isinstance(part, Enum):
            return kind.__module__, kind.__qualname__, part.name
        if is_dataclass(part):
            options = [getattr(part, it.name) for it in fields(part) if it.compare]
            return kind.__module__, kind.__qualname__, _spelt(options)
    return part
