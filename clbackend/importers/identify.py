"""Tell from its first bytes which format a file has, or else what it is instead."""

from __future__ import annotations

import re

from clbackend.errors import ModelError

HEAD_BYTES = 1024

_FORMATS = {b"TFL3": "tflite", b"CIR0": "circle"}
_IDENTIFIER = slice(4, 8)
# Protocol buffers have no magic number. ONNX opens with its small IR version, then another known field.
_ONNX = rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]"
_SAVED_MODEL = rb"\x08\x01\x12[\x80-\xff]+[\x01-\x7f]\x0a"
_CONVERT = "convert it to .tflite or .onnx first"

# The first match wins.
_OTHER_FILES = (
    (rb"version https://git-lfs", "a Git LFS pointer; fetch the model itself with `git lfs pull`"),
    (rb"(\xef\xbb\xbf)?\s*<(?i:!doctype html|html|head|body|!--)", "an HTML page; download the raw file"),
    (rb"PK\x03\x04.{26}[^/]{0,200}/data\.pkl", f"a PyTorch zip archive; {_CONVERT}"),
    (rb"PK\x03\x04.{26}(metadata|config)\.json", f"a Keras zip archive; {_CONVERT}"),
    (rb"PK(\x03\x04|\x05\x06)", "a zip archive; unpack the model from it"),
    (rb"\x1f\x8b", "a gzip archive; unpack the model from it"),
    (rb"\x89HDF", f"an HDF5 (Keras) file; {_CONVERT}"),
    (rb"\x80[\x02-\x05]", f"a Python pickle, such as a PyTorch checkpoint; {_CONVERT}"),
    (
        rb".{4}ORTM",
        "an .ort file, which only ONNX Runtime reads; load the .onnx file that it came from",
    ),
    (rb"GGUF", "a GGUF model"),
    (rb"\x93NUMPY", "a NumPy array"),
    (rb"\x89PNG", "a PNG picture"),
    (rb"\xff\xd8\xff", "a JPEG picture"),
    (rb"GIF8[79]a", "a GIF picture"),
    (rb"BM.{4}\x00{4}", "a BMP picture"),
    (rb"RIFF.{4}WEBP", "a WebP picture"),
    (rb"II\*\x00|MM\x00\*", "a TIFF picture"),
    (_SAVED_MODEL, f"a TensorFlow SavedModel; {_CONVERT}"),
    (rb"[^\x00-\x08\x0e-\x1f]+\Z", "a text file"),
)


def identify(head: bytes) -> str:
    """The format, "tflite", "circle" or "onnx", of a file that begins with `head`."""
    if head[_IDENTIFIER] in _FORMATS:
        return _FORMATS[head[_IDENTIFIER]]
    if re.match(_ONNX, head) and not re.match(_SAVED_MODEL, head):
        return "onnx"
    raise ModelError(f"not a .tflite, .circle or .onnx model: {_describe(head[:HEAD_BYTES])}")


def _describe(head: bytes) -> str:
    if not head:
        return "the file is empty"
    for pattern, description in _OTHER_FILES:
        if re.match(pattern, head, re.DOTALL):
            return f"this is {description}"
    if len(head) < _IDENTIFIER.stop:
        return f"the file is truncated after {len(head)} bytes"
    return f"bytes 4 to 7 are {head[_IDENTIFIER]!r}, not TFL3 or CIR0; the file is damaged or of another kind"
