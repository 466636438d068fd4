"""Python runs this as it starts, if this folder is on PYTHONPATH. It installs the import hook.

Any Python that the program starts may get here, including one that is too old for clbackend.
"""

import atexit
import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(_FOLDER)))
_OLDEST_PYTHON = (3, 10)

sys.path[:] = [it for it in sys.path if os.path.abspath(it) != _FOLDER]


def _load(name):  # type: ignore[no-untyped-def]
    """By its path, because importing the package around it would import NumPy."""
    from importlib.util import module_from_spec, spec_from_file_location

    spec = spec_from_file_location(name, os.path.join(_ROOT, *name.split(".")) + ".py")
    assert spec and spec.loader
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if sys.version_info >= _OLDEST_PYTHON:
    _finder = _load("clbackend.substitution.finder")  # type: ignore[no-untyped-call]
    _finder.install(os.environ.get(_finder.VARIABLE, "").split(","))
    atexit.register(_load("clbackend.idle_notice").give)  # type: ignore[no-untyped-call]

# Now the sitecustomize that this one hides. Python expects the ImportError if there is none.
del sys.modules["sitecustomize"]
__import__("sitecustomize")
