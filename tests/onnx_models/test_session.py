"""`clbackend.onnxruntime` beside the real one, and the commands on .onnx files."""

import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as theirs
import pytest

import clbackend as clb
import clbackend.onnxruntime as ours
from clbackend.cli import main
from clbackend.ops.elementwise import pointwise
from tests.support.onnx_models import OnnxGraph, picture_network


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    graph = OnnxGraph()
    x = graph.input(["batch", None, 3], name="x")
    model = graph.output(graph("Neg", x), graph("ArgMax", x, axis=2)).model()
    model = onnx.shape_inference.infer_shapes(model)
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("t1", 1, ["batch", None, 3]))
    model.graph.output[1].CopyFrom(onnx.helper.make_tensor_value_info("t2", 7, ["batch", None, 1]))
    onnx.helper.set_model_props(model, {"character": "a\nb"})
    onnx.save(model, path := tmp_path_factory.mktemp("onnx") / "model.onnx")
    return path


def test_it_describes_and_runs_a_model_as_onnx_runtime_does(path):
    def answers(runtime):
        options = runtime.SessionOptions()
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = runtime.InferenceSession(
            path, sess_options=options, providers=[("CPUExecutionProvider", {})]
        )
        ports = [(it.name, it.type, it.shape) for it in (*session.get_inputs(), *session.get_outputs())]
        about = [
            getattr(session.get_modelmeta(), it) for it in ("custom_metadata_map", "graph_name", "version")
        ]
        feed = {"x": [[[1, 5, 2], [7, 0, 0]]]}
        results = [*session.run(None, feed), *session.run(["t2"], feed, runtime.RunOptions())]
        return (
            ports,
            about,
            session.get_providers(),
            runtime.get_device(),
            [(it.dtype, it.tolist()) for it in results],
        )

    assert answers(ours) == answers(theirs)


@pytest.mark.parametrize("name", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_the_enumerations_are_onnx_runtimes(name):
    assert {it.name: it.value for it in getattr(ours, name)} == {
        key: int(it) for key, it in getattr(theirs, name).__members__.items()
    }


@pytest.mark.parametrize(
    ("outputs", "feed", "words"),
    [
        (None, {}, "the inputs are 'x', not none"),
        (["y"], {"x": np.zeros((1, 1, 3), np.float32)}, "the outputs are 't1', 't2', not 'y'"),
        (None, {"x": np.zeros((1, 1, 4), np.float32)}, "must have shape"),
        (None, {"x": np.zeros((1, 1, 3))}, "must be float32"),
    ],
)
def test_a_wrong_call_is_refused(path, outputs, feed, words):
    with pytest.raises(clb.ShapeError, match=words):
        ours.InferenceSession(path.read_bytes()).run(outputs, feed)


def test_each_interface_names_the_other_for_the_wrong_format(path):
    with pytest.raises(ValueError, match=r"clbackend\.onnxruntime"):
        clb.Interpreter(str(path))


def test_exec_gives_ours_and_never_loads_theirs(path):
    program = (
        "import sys; from onnxruntime import InferenceSession;"
        "print(InferenceSession(sys.argv[1]).run(['t2'], {'x': [[[1, 5, 2]]]})[0].item(),"
        "'onnxruntime_pybind' in open('/proc/self/maps').read())"
    )
    command = [sys.executable, "-m", "clbackend", "exec", "-c", program, path]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "1 False\n"


def test_the_commands_take_onnx(tmp_path, capsys, monkeypatch):
    def answer(*words):
        status = main([words[0], str(tmp_path / "model.onnx"), *words[1:], "--json"])
        return status, json.loads(capsys.readouterr().out)

    (tmp_path / "model.onnx").write_bytes(picture_network([1, 3, 8, 12]).build())
    assert answer("inspect")[1]["operators"]["Conv"] == 4
    assert answer("run")[1]["outputs"][0]["shape"] == [1, 5, 4, 6]
    assert answer("bench", "--runs", "2", "--no-start")[1]["runs"] == 2
    assert answer("verify")[1]["agrees"]
    monkeypatch.setitem(pointwise.FUNCTIONS, "logistic", pointwise.FUNCTIONS["magnitude"])
    status, report = answer("verify")
    assert (status, report["differences"][0]["operator"]) == (1, "14 Sigmoid")
