"""The comparison must be able to fail, and must then name the right operator."""

import json
import os

import numpy as np
import pytest

import clbackend as clb
from clbackend.cli import main
from clbackend.importers.tflite import importer
from clbackend.importers.tflite.operators import READERS
from clbackend.ir.values import BFLOAT16, UINT4
from clbackend.verification.reference import Session
from tests.support.cases import Cases
from tests.support.elements import NARROW_TYPES
from tests.support.small_models import classifier


def misread(monkeypatch, name, reader):
    monkeypatch.setattr(importer, "READERS", {**READERS, name: reader})


def with_inputs(node, inputs):
    node.inputs = inputs
    return node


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
    misread(monkeypatch, "ADD", lambda node: read_add(with_inputs(node, [node.inputs[0]] * 2)))
    status, printed = verify(model, tmp_path, capsys)
    assert status == 1 and "operator 3 ADD differs" in printed


def test_a_mask_hides_no_error(tmp_path, capsys, monkeypatch):
    model = Cases()
    mask = np.float32([0, 0, 0, *[-1e9] * 5])
    model.add("ADD", [model.input((8,), np.float32), model.constant(mask)], np.float32)
    assert verify(model, tmp_path, capsys)[0] == 0
    misread(monkeypatch, "ADD", lambda node: READERS["SUB"](with_inputs(node, node.inputs[::-1])))
    status, printed = verify(model, tmp_path, capsys)
    assert status == 1 and "3 of 8 elements differ" in printed


def test_an_elementwise_operator_answers_for_each_element(tmp_path, capsys, monkeypatch):
    model = Cases()
    model.add("LEAKY_RELU", [model.input((64,), np.float32)], np.float32, alpha=1e-6)
    assert verify(model, tmp_path, capsys)[0] == 0
    misread(monkeypatch, "LEAKY_RELU", READERS["RELU"])
    status, printed = verify(model, tmp_path, capsys)
    assert status == 1 and "operator 0 LEAKY_RELU differs" in printed


@pytest.mark.parametrize(("format", "dtypes"), [("tflite", NARROW_TYPES), ("circle", (BFLOAT16, UINT4))])
def test_narrow_types(format, dtypes, tmp_path, capsys):
    model = Cases(format)
    for dtype in dtypes:
        model.add("RESHAPE", [model.input((3, 3), dtype), model.constant([9])], dtype)
    assert verify(model, tmp_path, capsys)[0] == 0


def test_an_abort_of_the_reference_is_reported_with_its_operator(tmp_path, capsys):
    model, quant, shares = Cases(), clb.Quant(1e-6), clb.Quant(2**-8, -128)
    logits = model.add("RELU", [model.input((1, 2000), np.int8, quant)], np.int8, quant)
    model.add("RELU", [model.add("SOFTMAX", [logits], np.int8, shares, beta=1.0)], np.int8, shares)
    (tmp_path / "model").write_bytes(model.build())
    assert main(["verify", str(tmp_path / "model")]) == 1
    assert "LiteRT crashed: Aborted in operator 1 SOFTMAX" in capsys.readouterr().err


class FragilePeer(Session):
    def __init__(self, content, xnnpack):
        if xnnpack:
            os.abort()
        super().__init__(content, xnnpack)


def test_a_crash_of_xnnpack_leaves_the_reference_to_compare_with(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("clbackend.verification.oracle.Session", FragilePeer)
    assert verify(classifier(np.float32, "tflite"), tmp_path, capsys, "--calls", "2")[0] == 0
