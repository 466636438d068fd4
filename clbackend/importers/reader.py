"""Read a model of any format into a checked `ModelFile`, and translate that into a Module."""

from __future__ import annotations

from clbackend.errors import UnsupportedError
from clbackend.importers.model_file import ModelFile
from clbackend.importers.source import ModelSource, PathOrBytes
from clbackend.ir.module import Module


def read_model(path_or_bytes: PathOrBytes) -> ModelFile:
    return parse(ModelSource(path_or_bytes, is_parsed=True))


def parse(source: ModelSource) -> ModelFile:
    """Whatever the bytes, this returns a model or raises `ModelError` or `UnsupportedError`.

    Operators and tensor types that cannot run are only named here, so that the caller can list them all.
    """
    with source.named_in_errors():
        if source.format != "onnx":
            from clbackend.importers.tflite import reader as tflite_reader

            return tflite_reader.parse(source.main.content, source.format, source.definitions)
        try:
            from clbackend.importers.onnx import reader
        except ModuleNotFoundError as error:
            raise UnsupportedError(
                f"reading ONNX needs the package {error.name}: "
                "run pip install '.[onnx]' in a clone of clbackend"
            ) from error
        return reader.parse(source)


def import_module(file: ModelFile) -> Module:
    if file.format != "onnx":
        from clbackend.importers.tflite import importer as tflite_importer

        return tflite_importer.import_module(file)
    from clbackend.importers.onnx import importer

    return importer.import_module(file)
