"""A share of the tests, on the oldest release of each dependency that is allowed and has a wheel."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.scenarios import ROOT

pytestmark = pytest.mark.drivers

OLDEST = Path(sys.prefix, "oldest")  # scripts/test installs them there.
# They use every dependency, and render every template.
TESTS = [
    "tests/api/test_model.py",
    "tests/api/test_pyopencl.py",
    "tests/cli/run",
    "tests/importers/test_narrow_tensors.py",
    "tests/importers/test_labels.py",
    "tests/drivers/test_variants.py::test_the_corpus_reaches_every_template",
]


def test_the_lower_bounds_work(tmp_path):
    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(OLDEST), "CLBACKEND_CACHE_DIR": str(tmp_path)}
        return subprocess.run(
            [sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True
        )

    assert python("-c", "import pyopencl; print(pyopencl.__file__)").stdout.startswith(str(OLDEST))
    child = python("-m", "pytest", "-q", "-p", "no:cacheprovider", *TESTS)
    assert child.returncode == 0, child.stdout[-8000:]
