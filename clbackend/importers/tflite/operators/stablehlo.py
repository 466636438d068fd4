"""Readers of the STABLEHLO operators, other than control flow."""

from clbackend.importers.tflite.node import Reader

READERS: dict[str, Reader] = {}
