"""Python runs this as it starts, if this folder is on PYTHONPATH. It installs the import hook.

Any Python that the program starts may get here, including one that is too old for clbackend.
"""

import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_OLDEST_PYTHON = (3, 10)

sys.path[:] = [it for it in sys.path if os.path.abspath(it) != _FOLDER]

if sys.version_info >= _OLDEST_PYTHON:
    from importlib.util import module_from_spec, spec_from_file_location

    # By its path, because importing the package around it would import NumPy.
    _spec = spec_from_file_location(
        "clbackend.substitution.finder", os.path.join(os.path.dirname(_FOLDER), "finder.py")
    )
    assert _spec and _spec.loader
    _finder = sys.modules[_spec.name] = module_from_spec(_spec)
    _spec.loader.exec_module(_finder)
    _finder.install(os.environ.get(_finder.VARIABLE, "").split(","))

# Now the sitecustomize that this one hides. Python expects the ImportError if there is none.
del sys.modules["sitecustomize"]
__import__("sitecustomize")
