"""Weights are held once, and large ones in their own width."""

import ml_dtypes
import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.importers import mapping
from clbackend.kernels.filtering import LARGE_WEIGHTS
from tests.conftest import context_for
from tests.execution.test_executable import context_with
from tests.support.reference import assert_matches, random_array, run_reference
from tests.support.weighted import WeightedCases

SHAPE = 523, 516
LAYERS = {
    "int8": "int8",
    "uint8": "uint8",
    "int16": "int16_bias32",
    "hybrid": "hybrid",
    "int4": (np.int8, ml_dtypes.int4, np.int32),
    "hybrid int4": (np.float32, ml_dtypes.int4, np.float32),
}
CONTEXTS = {
    "cpu": lambda: context_with(vector_lanes=8),
    "cpu without a dot product": lambda: context_with(dot_product=None, cpu_flags=(), vector_lanes=8),
    "avx-512": lambda: context_with(dot_product="vnni", vector_lanes=16),
    "avx-512 without a dot product": lambda: context_with(dot_product=None, cpu_flags=(), vector_lanes=16),
    "mali": lambda: context_for("mali"),
    "gpu": lambda: context_for("gpu"),
}


def large_layer(kind):
    assert np.prod(SHAPE) >= LARGE_WEIGHTS
    cases = WeightedCases()
    cases.layer("FULLY_CONNECTED", LAYERS[kind], (1, SHAPE[1]), SHAPE, per_channel=kind != "uint8")
    return cases


@pytest.mark.parametrize("where", CONTEXTS)
@pytest.mark.parametrize("kind", LAYERS)
def test_a_large_matrix_is_uploaded_once_and_stays_narrow(kind, where, monkeypatch):
    cases, context = large_layer(kind), CONTEXTS[where]()
    engine, uploaded = engine_of(context), []
    upload = engine.upload_pieces
    monkeypatch.setattr(engine, "upload_pieces", lambda *it: uploaded.append(it[0]) or upload(*it))
    model = clb.load(content := cases.build(), context=context)
    for rows in (1, 7, 2, 40):
        x = random_array(cases.rng, (rows, SHAPE[1]), cases.arrays[0].dtype)
        assert_matches(model(x)[0], run_reference(content, [x])[0], f"{rows} rows")
    assert sum(uploaded) < 1.15 * len(content)


def test_a_mapped_model_outlives_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr(mapping, "LEAST_MAPPED_BYTES", 1)
    mapped, copy = [], mapping.mapped_copy
    monkeypatch.setattr(mapping, "mapped_copy", lambda it: mapped.append(copy(it)) or mapped[0])
    cases, path = large_layer("int8"), tmp_path / "model.tflite"
    path.write_bytes(content := cases.build())
    interpreter = clb.Interpreter(str(path), context=context_for("cpu"))
    assert mapped
    path.write_bytes(b"overwritten before anything is packed")
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], cases.arrays[0])
    interpreter.invoke()
    actual = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    assert_matches(actual, run_reference(content, cases.arrays)[0])
