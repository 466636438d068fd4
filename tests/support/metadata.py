"""Give a test model the metadata that TFLite's writers and Ultralytics' exporter add."""

import io
import json
import zipfile

import flatbuffers
import numpy as np


def metadata_buffer(normalizations=(), label_file=None, audio=None):
    """`normalizations` has a (mean, std) pair, or None, for each input. `audio` is (rate, channels)."""
    builder = flatbuffers.Builder()

    def table(offsets, numbers=None):
        builder.StartObject(10)
        for field, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        for field, number in (numbers or {}).items():
            builder.PrependUint8Slot(field, number, 0)
        return builder.EndObject()

    def vector(tables):
        builder.StartVector(4, len(tables), 4)
        for it in reversed(tables):
            builder.PrependUOffsetTRelative(it)
        return builder.EndVector()

    def normalized(pair):
        options = table({field: builder.CreateNumpyVector(np.float32(it)) for field, it in enumerate(pair)})
        another_unit = table({1: table({})}, {0: 3})
        return table({4: vector([another_unit, table({1: options}, {0: 1})])})

    def sound():
        builder.StartObject(2)
        for field, number in enumerate(audio):
            builder.PrependUint32Slot(field, number, 0)
        return table({3: table({1: builder.EndObject()}, {0: 4})})

    inputs = vector([sound()] if audio else [normalized(it) if it else table({}) for it in normalizations])
    files = [table({0: builder.CreateString(label_file)}, {2: 2})] if label_file else []
    subgraph = table({2: inputs, 3: vector([table({6: vector(files)})])})
    builder.Finish(table({3: vector([subgraph])}), b"M001")
    return bytes(builder.Output())


def add_metadata(model, content):
    buffer, entry = model.schema.BufferT(), model.schema.MetadataT()
    buffer.data, entry.name, entry.buffer = (
        np.frombuffer(content, np.uint8),
        "TFLITE_METADATA",
        len(model.model.buffers),
    )
    model.model.buffers.append(buffer)
    model.model.metadata = [entry]


def with_archive(content, files):
    with zipfile.ZipFile(stream := io.BytesIO(content), "a", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return stream.getvalue()


def ultralytics_files(names, task="detect", **more):
    document = {"task": task, "imgsz": [32, 32], "names": dict(enumerate(names)), **more}
    return {"metadata.json": json.dumps(document)}
