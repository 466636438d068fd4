"""Checking cases in another Python, which may run under other limits or on another machine."""

import subprocess
from pathlib import Path

import numpy as np

from tests.support.reference import assert_matches, run_reference

ROOT = Path(__file__).parents[2]


def check_elsewhere(python, models, folder):
    """`python` is the command that starts it, and `models` maps names to `Cases`. Returns each one's plan."""
    for name, cases in models.items():
        (folder / f"{name}.tflite").write_bytes(cases.build())
        np.savez(folder / f"{name}.in.npz", *cases.arrays)
    # As an error, the warning keeps portable kernels from standing in for those that do not build.
    command = [*python, "-W", "error::RuntimeWarning", "-m", "tests.support.saved_models", folder]
    child = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr[-8000:]
    for name, cases in models.items():
        expected = run_reference((folder / f"{name}.tflite").read_bytes(), cases.arrays)
        actual = np.load(folder / f"{name}.out.npz").values()
        for ours, theirs, description in zip(actual, expected, cases.descriptions, strict=True):
            assert_matches(ours, theirs, f"{name}, {description}")
    return {name: (folder / f"{name}.plan").read_text() for name in models}
