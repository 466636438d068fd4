"""pyopencl, imported so that an unusable cache folder cannot break it, nor its age make it noisy."""

from __future__ import annotations

import warnings

from clbackend.runtime.process import default_environment

__all__ = ["cl"]

# pyopencl's own caches raise when their folder is read-only or damaged, and we keep our own.
with default_environment({"PYOPENCL_NO_CACHE": "1"}):
    import pyopencl as cl

# An older pyopencl makes a newer pytools say this of every kernel whose name it has met before.
warnings.filterwarnings("ignore", "Overwriting existing generated code in linecache: '<pyopencl invoker")
