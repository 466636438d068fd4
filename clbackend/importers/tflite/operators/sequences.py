from clbackend.importers.tflite.node import Reader

READERS: dict[str, Reader] = {}
