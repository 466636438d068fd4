"""Running a function of a module in tests/runtime as a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from clbackend.atomic_files import write_atomically
from tests.runtime.scenarios import X
from tests.support.builder import ModelBuilder

ROOT = Path(__file__).parents[2]


def run_scenario(module, folder, scenario, status=0, wrapper=(), **variables):
    """The scenario's log. It gets a model that squares and transposes. A variable set to None is removed."""
    model, path = ModelBuilder(), folder / "model.tflite"
    x = model.input(X.shape, np.float32)
    squared, y = model.tensor(X.shape, np.float32), model.tensor(X.T.shape, np.float32)
    model.op("MUL", [x, x], [squared])
    model.op("TRANSPOSE", [squared, model.constant([1, 0])], [y])
    model.output(y)
    write_atomically(path, model.build())
    done = subprocess.run(
        [*wrapper, sys.executable, "-m", f"tests.runtime.{module}", scenario, path],
        cwd=ROOT,
        env={name: str(it) for name, it in (os.environ | variables).items() if it is not None},
        capture_output=True,
        text=True,
        timeout=240,
        start_new_session=True,  # Some signal their whole group.
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr
