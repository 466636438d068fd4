"""The comparison must be able to fail, and must then name the right operator."""

import json
from dataclasses import replace

import numpy as np
import pytest

from clbackend.cli import main
from clbackend.formats.operators import READERS
from clbackend.values import BFLOAT16, FLOAT8_E5M2, INT4, UINT4
from clbackend.verification.tolerance import mismatch
from tests.support.cases import Cases
from tests.support.elements import NARROW_TYPES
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


@pytest.mark.parametrize(("format", "dtypes"), [("tflite", NARROW_TYPES), ("circle", (BFLOAT16, UINT4))])
def test_narrow_types(format, dtypes, tmp_path, capsys):
    model = Cases(format)
    for dtype in dtypes:
        model.add("RESHAPE", [model.input((3, 3), dtype), model.constant([9])], dtype)
    assert verify(model, tmp_path, capsys)[0] == 0


def test_narrow_tolerances():
    halves = np.array([128, 1, np.nan], BFLOAT16)
    assert mismatch(np.array([129, 1, np.nan], BFLOAT16), halves) is None
    assert "largest error" in mismatch(np.array([131, 1, np.nan], BFLOAT16), halves)
    assert "largest error" in mismatch(np.array([1.25], FLOAT8_E5M2), np.array([1], FLOAT8_E5M2))
    assert "is -3, not 2" in mismatch(np.array([-3], INT4), np.array([2], INT4))
