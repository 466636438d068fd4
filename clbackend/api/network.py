"""A model file, imported and checked."""

from __future__ import annotations

from clbackend.api.context import Context, engine_of, selector_of
from clbackend.compiler.graphs import Graphs
from clbackend.errors import UnsupportedError
from clbackend.execution.model import CompiledModel
from clbackend.importers.model_file import ModelFile
from clbackend.importers.reader import import_module


class Network:
    """Needs no device. Making one raises `UnsupportedModelError`, with all the reasons, if it cannot run."""

    def __init__(self, file: ModelFile) -> None:
        self.file, self.graphs = file, Graphs(import_module(file))

    def on(
        self, context: Context, precision: str = "fp32", keeps_every_tensor: bool = False
    ) -> CompiledModel:
        engine = engine_of(context)
        if precision not in ("fp32", "fp16"):
            raise UnsupportedError(f'precision must be "fp32" or "fp16", not {precision!r}')
        if precision == "fp16" and not engine.target.supports_fp16:
            device = context.device
            advice = (
                "; Mesa 25.0 hides it without RUSTICL_FEATURES=fp16" if device.platform == "rusticl" else ""
            )
            raise UnsupportedError(f'precision="fp16" needs cl_khr_fp16, which {device.name} lacks{advice}')
        selector = selector_of(context, use_fp16=precision == "fp16")
        return CompiledModel(self.graphs.outline, lambda: self.graphs, engine, selector, keeps_every_tensor)
