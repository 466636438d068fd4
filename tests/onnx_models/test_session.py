"""`clbackend.onnxruntime` beside the real one, and the commands on .onnx files."""

import inspect
import json
import subprocess
import sys
from queue import Queue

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


@pytest.mark.parametrize(
    ("name", "lacking"),
    [
        ("IOBinding", ""),
        ("OrtValue", "as_sparse_tensor ort_value_from_sparse_tensor"),
        (
            "InferenceSession",
            "create_ortvalue_from_shape_and_type get_input_epdevices get_input_memory_infos "
            "get_output_memory_infos get_profiling_start_time_ns get_provider_graph_assignment_info "
            "get_tuning_results release_captured_graph run_with_ortvaluevector set_ep_dynamic_options "
            "set_tuning_results",
        ),
    ],
)
def test_methods_take_onnx_runtimes_arguments(name, lacking):
    def methods(runtime):
        members = inspect.getmembers(getattr(runtime, name), callable)
        return {
            key: [(it.name, it.default, it.kind) for it in inspect.signature(method).parameters.values()]
            for key, method in members
            if key[0] != "_" and key not in lacking.split()
        }

    assert methods(ours) == methods(theirs)


def test_it_has_onnx_runtimes_exceptions_and_the_attributes_that_programs_read(path):
    def exceptions(runtime):
        members = inspect.getmembers(runtime.capi.onnxruntime_pybind11_state, inspect.isclass)
        return {name for name, it in members if issubclass(it, Exception)}

    def attributes(session):
        ports = [it.name for it in session._inputs_meta + session._outputs_meta]
        return session._model_path, session._model_bytes, session._providers, session._provider_options, ports

    assert exceptions(ours) == exceptions(theirs)
    for source in (path, path.read_bytes()):
        assert attributes(ours.InferenceSession(source)) == attributes(theirs.InferenceSession(source))


def terminated(runtime):
    options = runtime.RunOptions()
    options.terminate = True
    return options


def unknown_operator():
    graph = OnnxGraph()
    return graph.output(graph("Unheard", graph.input([1]), domain="elsewhere")).build()


GOOD = np.zeros((1, 1, 3), np.float32)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda runtime, path: runtime.InferenceSession(path.with_name("absent.onnx")),
        lambda runtime, path: runtime.InferenceSession(path.read_bytes()[:50]),
        lambda runtime, path: runtime.InferenceSession(unknown_operator()),
        lambda runtime, path: runtime.SessionOptions().get_session_config_entry("absent"),
        lambda runtime, path: runtime.InferenceSession(path).run(None, {}),
        lambda runtime, path: runtime.InferenceSession(path).run(None, {"x": GOOD, "y": GOOD}),
        lambda runtime, path: runtime.InferenceSession(path).run(None, {"x": GOOD[0]}),
        lambda runtime, path: runtime.InferenceSession(path).run(None, {"x": GOOD.astype(int)}),
        lambda runtime, path: runtime.InferenceSession(path).run(None, {"x": [[[1, 2, 3], [4]]]}),
        lambda runtime, path: runtime.InferenceSession(path).run(None, {"x": GOOD}, terminated(runtime)),
        lambda runtime, path: runtime.InferenceSession(path).io_binding().bind_cpu_input("y", GOOD),
    ],
)
def test_our_error_is_also_the_one_that_onnx_runtime_raises(path, mistake):
    with pytest.raises(Exception) as raised:
        mistake(theirs, path)
    with pytest.raises(getattr(ours.capi.onnxruntime_pybind11_state, raised.typename, raised.type)) as raised:
        mistake(ours, path)
    assert isinstance(raised.value, clb.Error)


def test_scalars_and_lists_convert_as_they_do_there():
    graph = OnnxGraph()
    scale, whole, flags = (
        graph.input([], name="a"),
        graph.input([2], np.int32, "b"),
        graph.input([2], bool, "c"),
    )
    content = graph.output(graph("Neg", scale), graph("Neg", whole), graph("Not", flags)).build()

    def answers(runtime):
        session = runtime.InferenceSession(content)
        feeds = [{"a": it, "b": [1.5, True], "c": [1, 0]} for it in (np.float32([2]), np.array(3, "f"), [4])]
        return [(it.dtype, it.tolist()) for feed in feeds for it in session.run(None, feed)]

    assert answers(ours) == answers(theirs)


def test_run_async_reports_results_and_errors_to_its_callback(path):
    def answers(runtime):
        options, reports = runtime.SessionOptions(), Queue()
        options.intra_op_num_threads = 2
        session = runtime.InferenceSession(path, options)
        for x in (GOOD + 1, GOOD[0]):
            session.run_async(["t1"], {"x": x}, lambda *report: reports.put(report), x.ndim)
            outputs, user_data, message = reports.get(timeout=60)
            yield [it.tolist() for it in outputs], user_data, "rank" in message

    assert list(answers(ours)) == list(answers(theirs))


def test_an_option_that_promises_a_file_gives_one_or_warns(path, tmp_path):
    options = ours.SessionOptions()
    options.optimized_model_filepath, options.enable_profiling = str(tmp_path / "saved.onnx"), True
    options.add_free_dimension_override_by_name("batch", 1)
    with pytest.warns(RuntimeWarning, match="no file for enable_profiling"):
        session = ours.InferenceSession(path, options)
    saved = theirs.InferenceSession(options.optimized_model_filepath)
    assert saved.get_inputs()[0].shape == session.get_inputs()[0].shape == [1, None, 3]


def test_it_takes_onnx_runtimes_own_options(path):
    options = theirs.SessionOptions()
    options.intra_op_num_threads = 3
    assert ours.InferenceSession(path, options).get_session_options().intra_op_num_threads == 3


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
