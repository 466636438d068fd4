"""What a process remembers of the models that it has loaded."""

from clbackend.api import network
from clbackend.finalizers import WeakKeys
from clbackend.runtime.opencl import engine


def forget_earlier_loads():
    """As if this were a new process, but for its programs. The store stays."""
    network._descriptions.clear()
    for it in engine._engines:
        it.pool.lingering.clear()
        it.pool.loaded = WeakKeys()
