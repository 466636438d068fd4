"""Telling the user of `clbackend exec` that the program has ended without having used us.

Any of the program's processes may be the one that does. So the notice is a file, which the first to open a
device removes. Python processes load this module as they start, so it imports only the standard library.
"""

import os
import sys
from contextlib import suppress

_VARIABLE = "CLBACKEND_IDLE_NOTICE"  # The process that gives the notice, a colon, and the file.
_TEXT = (
    "clbackend: this program ran no model on clbackend. Only the Python interfaces of LiteRT, tf.lite, "
    "tflite_runtime and ONNX Runtime are replaced, and no runtime that is built into another package."
)


def prepare() -> None:
    """For this process, and for the program that takes it over."""
    import tempfile

    with suppress(OSError):
        descriptor, path = tempfile.mkstemp(prefix="clbackend-")
        os.close(descriptor)
        os.environ[_VARIABLE] = f"{os.getpid()}:{path}"


def cancel() -> bool:
    """Whether it was still due."""
    try:
        os.remove(os.environ[_VARIABLE].partition(":")[2])
    except (KeyError, OSError):
        return False
    return True


def give() -> None:
    if os.environ.get(_VARIABLE, "").partition(":")[0] == str(os.getpid()) and cancel():
        print(_TEXT, file=sys.stderr)
