"""A model, checked. It is parsed and imported only for what no earlier load has left."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, cast

from clbackend.api.context import Context, engine_of, selector_of
from clbackend.bounded_cache import BoundedCache
from clbackend.collector import collecting_seldom
from clbackend.execution.model import CompiledModel
from clbackend.importers.onnx.interface import OnnxInterface
from clbackend.importers.source import ModelSource
from clbackend.ir.module import Module
from clbackend.ir.outline import Outline
from clbackend.storable import decode, encode, storable
from clbackend.threads import cached_property, new_reentrant_lock

if TYPE_CHECKING:
    from clbackend.compiler.graphs import Graphs
    from clbackend.importers.model_file import ModelFile

_descriptions = BoundedCache[str, bytes](64, 16 * 2**20)  # Of this process's latest models, encoded.
_descriptions_lock = new_reentrant_lock()


@storable
class Description(NamedTuple):
    outline: Outline
    interface: OnnxInterface | None
    custom_names: frozenset[str]


class Network:
    """Needs no device. Making one raises `UnsupportedModelError`, with all the reasons, if it cannot run."""

    def __init__(self, given: ModelSource | ModelFile) -> None:
        """A parsed file may have been edited, so it is not looked for among earlier loads."""
        self._source = given if isinstance(given, ModelSource) else None
        if not isinstance(given, ModelSource):
            self.file = given
        self._earlier = self._source and _described_earlier(self._source)
        self.interface = self._earlier.interface if self._earlier else self._interface()
        self._names = self._earlier.custom_names if self._earlier else self._custom_names()
        if self._source and self._names.intersection(self._source.definitions):
            # Nothing tells whether a user's rule has changed, so no compilation is taken, and none is left.
            self.file, self._source, self._earlier = self.file, None, None
        self._graphs: Graphs | None = None
        if not self._earlier:
            self._graphs = self.graphs

    @cached_property
    def file(self) -> ModelFile:
        from clbackend.importers.reader import parse

        assert self._source is not None
        with collecting_seldom():
            return parse(self._source)

    @property
    def graphs(self) -> Graphs:
        if self._graphs is None:
            from clbackend.compiler.graphs import Graphs

            outline = self._earlier.outline if self._earlier else None
            with collecting_seldom():
                self._graphs = Graphs(self._module(), outline)
        return self._graphs

    @property
    def outline(self) -> Outline:
        return self._earlier.outline if self._earlier and not self._graphs else self.graphs.outline

    def keep(self) -> None:
        """Leave what it has found for later loads. Calls should not yet have added to the outline."""
        if (source := self._source) is None:
            return
        encoded = self._graphs and encode(Description(self.outline, self.interface, self._names))
        if encoded:
            with _descriptions_lock:
                _descriptions.keep(source.key, encoded, len(encoded))
        if (store := source.store) and store.has_room(source.nbytes):
            source.keep(store)
            if encoded or not store.has(source.key):
                store.put_record(source.key, encoded or encode(self._earlier))

    def on(
        self, context: Context, precision: str = "fp32", keeps_every_tensor: bool = False
    ) -> CompiledModel:
        engine = engine_of(context)
        selector = selector_of(context, precision)
        return CompiledModel(
            self.outline, lambda: self.graphs, engine, selector, keeps_every_tensor, self._source
        )

    def _module(self) -> Module:
        from clbackend.importers.reader import import_module

        return import_module(self.file)

    def _interface(self) -> OnnxInterface | None:
        return getattr(self.file, "interface", None)

    def _custom_names(self) -> frozenset[str]:
        return self.file.custom_names


def _described_earlier(source: ModelSource) -> Description | None:
    if encoded := _descriptions.get(source.key):
        return cast(Description, decode(encoded))
    return store.record(source.key) if (store := source.store) else None
