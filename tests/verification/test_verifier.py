"""The comparison must be able to fail, and must then name the right operator."""

import json
from dataclasses import replace

import numpy as np
import pytest

from clbackend.cli import main
from clbackend.formats.operators import READERS
from clbackend.verification.tolerance import mismatch
from tests.support.small_models import classifier


def verify(model, tmp_path, capsys, *options):
    path = tmp_path / "model"
    path.write_bytes(model.build())
    return main(["verify", str(path), *options]), capsys.readouterr().out


@pytest.mark.parametrize(("dtype", "format"), [(np.int8, "tflite"), (np.float32, "circle")])
def test_names_the_first_operator_that_differs(dtype, format, tmp_path, capsys, monkeypatch):
    model = classifier(dtype, format)
    status, printed = verify(model, tmp_path, capsys, "--json")
    assert status == 0 and json.loads(printed)["agrees"] and json.loads(printed)["tensors"] == 8

    read_add = READERS["ADD"]
    monkeypatch.setitem(READERS, "ADD", lambda node: read_add(replace(node, inputs=[node.inputs[0]] * 2)))
    status, printed = verify(model, tmp_path, capsys)
    assert status == 1 and "operator 3 ADD differs" in printed


def test_tolerances():
    floats = np.float32([100, 1, np.inf, np.nan])
    assert mismatch(floats + np.float32([0, 0.009, 0, 0]), floats) is None
    assert "largest error" in mismatch(floats + np.float32([0, 0.011, 0, 0]), floats)
    assert mismatch(np.float32([100, np.nan, np.inf, np.nan]), floats)
    assert mismatch(np.float32([100, 1, 0, np.nan]), floats)
    assert mismatch(np.float32([1e-9]), np.float32([0]))
    assert "at [1] is 3, not 2" in mismatch(np.int8([1, 3]), np.int8([1, 2]))
    assert "not int8[1]" in mismatch(np.uint8([1]), np.int8([1]))
