"""pyopencl, imported so that an unusable cache folder cannot break it."""

from __future__ import annotations

from clbackend.runtime.process import default_environment

__all__ = ["cl"]

# pyopencl's own caches raise when their folder is read-only or damaged, and we keep our own.
with default_environment({"PYOPENCL_NO_CACHE": "1"}):
    import pyopencl as cl
