"""What an ONNX file may hold, and what is refused."""

import subprocess
import sys
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import clbackend as clb
from clbackend.api.network import Network
from clbackend.importers.onnx.wire import without_weights
from clbackend.importers.reader import read_model
from tests.conftest import context_for
from tests.support.onnx_models import OnnxGraph
from tests.support.onnx_mutation import exercise


def addition(opset=21):
    graph = OnnxGraph(opset)
    return graph.output(graph("Add", graph.input([300]), np.arange(300, dtype=np.float32)))


def stored_apart(folder, **entries):
    (folder / "model").mkdir()
    model, path = addition().model(), folder / "model/model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    for it in model.graph.initializer[0].external_data:
        it.value = entries.get(it.key, it.value)
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_is_read_at_load(tmp_path):
    model = clb.load(stored_apart(tmp_path), context=context_for("cpu"))
    (tmp_path / "model/weights.bin").write_bytes(bytes(1200))
    np.testing.assert_array_equal(model(np.ones(300, np.float32))[0], np.arange(1, 301))


def test_a_model_and_its_data_may_both_be_links_into_a_cache(tmp_path):
    stored_apart(tmp_path), (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "weights.bin"):
        (tmp_path / "snapshot" / name).symlink_to(f"../model/{name}")
    assert read_model(tmp_path / "snapshot/model.onnx").subgraphs[0].tensors[0].data[-1] == 299


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"location": "../secret.bin"}, "outside the model's folder"),
        ({"location": "link.bin"}, "outside the model's folder"),
        ({"location": "missing.bin"}, "no such file"),
        ({"offset": "8"}, "do not hold"),
        ({"offset": "eight"}, "cannot be read"),
    ],
)
def test_external_data_must_lie_in_the_models_folder(entries, words, tmp_path):
    path = stored_apart(tmp_path, **entries)
    (tmp_path / "secret.bin").write_bytes(bytes(1200))
    (tmp_path / "model/link.bin").symlink_to("../secret.bin")
    with pytest.raises(clb.ModelError, match=words):
        read_model(path)


def test_external_data_needs_a_path(tmp_path):
    with pytest.raises(clb.ModelError, match="loaded by its path"):
        read_model(stored_apart(tmp_path).read_bytes())


def test_all_that_is_unsupported_is_named_at_once():
    graph = OnnxGraph()
    x = graph.input([2, 2])
    graph.output(graph("Det", x), graph("SequenceConstruct", x), graph("Cast", x, to=TensorProto.STRING))
    graph.output(graph("Relu", graph("Scaler", x, domain="ai.onnx.ml")))
    with pytest.raises(clb.UnsupportedError) as caught:
        clb.load(graph.build())
    assert caught.value.problems == [
        "operator Det",
        "custom operator ai.onnx.ml.Scaler",
        *(f"values of type {it}" for it in ("STRING", "SEQUENCE")),
    ]


def test_an_unknown_opset_is_refused():
    with pytest.raises(clb.UnsupportedError, match="opset 1000"):
        read_model(addition(1000).build())


def test_nodes_may_be_out_of_order_but_not_in_a_circle():
    graph = OnnxGraph()
    model = graph.output(graph("Neg", graph("Abs", graph.input(None)))).model()
    model.graph.node.reverse()
    assert clb.load(model.SerializeToString(), context=context_for("cpu"))(np.float32([[-1, 2]]))[
        0
    ].tolist() == [[-1, -2]]
    model.graph.node[1].input[0] = model.graph.output[0].name
    with pytest.raises(clb.ModelError, match="read before anything writes it"):
        read_model(model.SerializeToString())


def test_a_function_that_calls_itself_is_refused():
    graph, call = OnnxGraph(), helper.make_node("Again", ["x"], ["y"], domain="own")
    graph.functions = [helper.make_function("own", "Again", ["x"], ["y"], [call], [])]
    with pytest.raises(clb.UnsupportedError, match="levels of nesting"):
        read_model(graph.output(graph("Again", graph.input([1]), domain="own")).build())


@pytest.mark.parametrize("shift", range(4))
def test_large_weights_are_read_where_they_lie_in_the_file(shift):
    graph, arrays = OnnxGraph(), [np.arange(count, dtype=np.float32) for count in (3000, 5, 1024)]
    model = graph.output(graph("Concat", graph.input([1]), *arrays, axis=0)).model()
    model.producer_name = "x" * shift  # So that some do not start on a word.
    content = model.SerializeToString()
    slim, places = without_weights(memoryview(content))
    assert len(slim) < len(content) - 16000 and len(places) == 2
    (joined,) = clb.load(content, context=context_for("cpu"))(np.float32([7]))
    np.testing.assert_array_equal(joined, np.concatenate([[7], *arrays]))
    with pytest.raises(clb.ModelError, match="cut short"):
        read_model(content[:-2000])
    model.graph.initializer[0].dims[0] += 1
    with pytest.raises(clb.ModelError, match="holds 12000 bytes, and should hold 12004"):
        read_model(model.SerializeToString())


def test_repeated_shape_arithmetic_is_worked_out_once_and_the_rest_kept_apart():
    def length(x, axis):
        return graph("Gather", graph("Shape", x), np.int64([axis]))

    graph = OnnxGraph()
    x = graph.input(["rows", "columns"])
    lengths = [length(x, 0), length(graph("Neg", x), 0), length(x, 1), length(graph("Transpose", x), 0)]
    filled = [
        graph("ConstantOfShape", np.int64([1]), value=numpy_helper.from_array(np.float32([zero])))
        for zero in (0.0, -0.0)
    ]
    content = graph.output(*lengths, *filled).build()
    outputs = Network(read_model(content)).graphs.stored[0].outputs
    assert outputs[0] is outputs[1]
    results = clb.load(content, context=context_for("cpu"))(np.zeros((3, 5), np.float32))
    assert [it.item() for it in results[:4]] == [3, 3, 5, 5]
    assert [np.signbit(it.item()) for it in results[4:]] == [False, True]


def test_a_file_cut_short_says_so():
    content = addition().build()
    for length in (20, len(content) // 2, len(content) - 6):
        with pytest.raises(clb.ModelError, match="damaged or cut short"):
            Network(read_model(content[:length]))


def test_a_damaged_model_gives_a_plan_or_our_own_error():
    outcomes = Counter(exercise(seed, context_for("generic")) for seed in range(300))
    assert outcomes["refused"] > 100 and outcomes["planned"] > 30, outcomes


def test_without_the_extra_the_error_says_how_to_install_it(tmp_path):
    (tmp_path / "model.onnx").write_bytes(addition().build())
    program = "import sys, clbackend; sys.modules['onnx'] = None; clbackend.load('model.onnx')"
    child = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert "pip install '.[onnx]'" in child.stderr.splitlines()[-1]
