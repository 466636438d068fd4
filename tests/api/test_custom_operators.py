"""Operators of the user's own: eagerly, in files of each format, and when they are at fault."""

import inspect
import struct
from runpy import run_module

import numpy as np
import pytest
from flatbuffers import flexbuffers
from onnx import TensorProto, helper

import clbackend as clb
from clbackend import onnxruntime
from clbackend.ir.definitions import DEFINED
from clbackend.kernels.gpu import watchdog
from tests.conftest import context_for
from tests.support.builder import ModelBuilder
from tests.support.builds import new_programs, no_compilations
from tests.support.earlier_loads import forget_earlier_loads
from tests.support.onnx_models import OnnxGraph

X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture(autouse=True)
def no_definitions():
    DEFINED.clear()
    yield
    DEFINED.clear()


def like_x(x):
    return {"y": x}


def define_ramp(name="Ramp", factor=1):
    def rule(x, bias=None, *, slope=1.0, mode="up", **others):
        signed = slope * factor * (-1 if mode == "down" else 1)
        return {"y": x, "columns": (x.shape, np.int32), "first": x.shape[-1], "part": signed, **others}

    # The names are those of variables around a kernel's body, and the macro would break the next kernel.
    template = """
    #define item_count(it) it
    #define INLINE nonsense
    columns[item] = item_count(item % first);
    y[item] = x[item] + part * columns[item];
    % if bias:
    y[item] += bias[0];
    % endif
    """
    return clb.custom_operator(name, rule, template)


def ramp_of(x, slope):
    return x + np.float32(slope) * np.arange(x.shape[-1], dtype=np.float32)


def tflite_with(options, name="Ramp"):
    model = ModelBuilder()
    x = model.input(X.shape, np.float32, signature=(-1, -1))
    y, columns = model.tensor(X.shape, np.float32), model.tensor(X.shape, np.int32)
    model.op(name, [x], [y, columns], custom_options=options)
    model.output(y, columns)
    return model.build()


def onnx_with(op_type="Ramp", domain="com.example", dtype=np.float32, **attributes):
    graph = OnnxGraph()
    y, columns = graph(op_type, graph.input(["rows", "width"], dtype), outputs=2, domain=domain, **attributes)
    return graph.output(y, columns)


def test_an_eager_call_takes_options_optional_inputs_out_and_any_lengths(context):
    ramp, x = define_ramp(), clb.tensor(X, context=context)
    y, columns = ramp(x, slope=2.0)
    np.testing.assert_array_equal(y, ramp_of(X, 2))
    np.testing.assert_array_equal(columns, np.indices(X.shape)[1])
    with new_programs(context) as built:
        assert ramp(x, mode="down", out=(y, columns))[0] is y
        np.testing.assert_array_equal(y, ramp_of(X, -1))
    assert not built
    ramp(clb.tensor(X[:, :3], context=context), slope=2.0)
    with no_compilations():
        y, _ = ramp(clb.tensor(X[:, :2], context=context), slope=2.0)
    np.testing.assert_array_equal(y, ramp_of(X[:, :2], 2))
    assert ramp(clb.tensor(X[:0], context=context))[0].shape == (0, 4)


def test_numbers_keep_their_types_as_arguments_and_in_the_code():
    def rule(x, *, number, dtype):
        fixed = {"length": x.size, "low": -np.inf, "minus": -2, "tenth": np.float32(0.1), "yes": True}
        return {"y": ((7,), dtype), "items": 1, "number": number, "large": 2**40, **fixed}

    template = """
    ${y.ctype} all[] = {number / 2, large >> 38, ${length}, ${low}, 1-${minus}, sizeof(${tenth}), ${yes}};
    for (int at = 0; at < 7; at++) y[at] = all[at];
    """
    numbers = clb.custom_operator("numbers", rule, template)
    for x, number, half in [(X, 1, 0), (X, 1.0, 0.5), (X[0], 1.0, 0.5), (X[0, :3], 1.0, 0.5)]:
        y = numbers(x.reshape(1, -1), number=number, dtype=np.float32)
        assert y.numpy().tolist() == [half, 4, x.size, -np.inf, 3, 4, 1]


def test_long_work_is_cut_into_launches_on_a_gpu():
    def rule(x):
        return {"y": x, "work_per_item": watchdog.STEPS_PER_CORE * 8}

    clb.custom_operator("com.example.Count", rule, "y[item] = item + items;")
    graph = OnnxGraph()
    graph.output(graph("Count", graph.input([300]), domain="com.example"))
    model = clb.load(graph.build(), context=context_for("mali"))
    assert len(model._compiled.latest[0][0].plan.pieces[0]) > 1
    np.testing.assert_array_equal(model(np.zeros(300, np.float32))[0], np.arange(300) + 300)


def test_the_example_runs_mediapipe_s_operators_at_any_size(context):
    run_module("examples.custom_operator")
    model, options = ModelBuilder(), struct.pack("<10i", 1, 3, 2, 3, 2, 0, 0, 0, 0, 0)
    x = model.input((1, 4, 6, 4), np.float32, signature=(-1, -1, -1, 4))
    pooled, places, negated, y = (model.tensor((1, 2, 2, 4), np.float32) for _ in range(4))
    model.op("MaxPoolingWithArgmax2D", [x], [pooled, places], custom_options=options)
    model.op("NEG", [pooled], [negated])
    model.op("MaxUnpooling2D", [negated, places], [y], custom_options=options)
    model.output(y, places)
    loaded = clb.load(model.build(), context=context)
    for batch, rows, columns in [(1, 2, 2), (2, 5, 3)]:
        windows = np.random.default_rng(0).integers(-9, 0, (batch, rows, columns, 4, 6)).astype(np.float32)
        first_greatest = windows.argmax(-1)
        kept = np.where(np.arange(6) == first_greatest[..., None], -windows, 0)
        x, expected = (
            it.reshape(batch, rows, columns, 4, 2, 3)
            .transpose(0, 1, 4, 2, 5, 3)
            .reshape(batch, 2 * rows, -1, 4)
            for it in (windows, kept)
        )
        with no_compilations():
            y, places = loaded(x)
        np.testing.assert_array_equal(y, expected)
        np.testing.assert_array_equal(places, first_greatest.astype(np.float32) + np.float32(0.1))
    with pytest.raises(clb.ShapeError, match=r"custom_operator\.py:\d+: ValueError: windows of 2x3"):
        loaded(x[:, 1:])


def test_the_stand_ins_run_it_with_the_file_s_options():
    define_ramp(), define_ramp("com.example.Ramp")
    interpreter = clb.Interpreter(model_content=tflite_with({"slope": 3.0, "mode": "down"}))
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, X)
    interpreter.invoke()
    np.testing.assert_array_equal(interpreter.get_tensor(1), ramp_of(X, -3))
    session = onnxruntime.InferenceSession(onnx_with(slope=3.0, mode="down").build())
    y, columns = session.run(None, {session.get_inputs()[0].name: X})
    np.testing.assert_array_equal(y, ramp_of(X, -3))
    assert columns.dtype == np.int32


def test_onnx_nodes_may_be_chained_in_halves_with_constants_and_unused_outputs():
    define_ramp("com.example.Ramp")
    graph = OnnxGraph()
    y, _ = graph("Ramp", graph.input([3, 4], np.float16), "", outputs=2, domain="com.example")
    y, columns = graph("Ramp", graph("Neg", y), np.float16([10]), outputs=2, domain="com.example")
    y, doubled = clb.load(graph.output(y, graph("Add", columns, columns)).build())(X.astype(np.float16))
    np.testing.assert_array_equal(y, (10 - X).astype(np.float16), strict=True)
    np.testing.assert_array_equal(doubled, 2 * np.indices(X.shape, np.int32)[1], strict=True)


def test_a_file_must_agree_with_the_rule_on_its_outputs():
    define_ramp("com.example.Ramp")
    model = onnx_with().model()
    model.graph.value_info.append(helper.make_tensor_value_info("t3", TensorProto.INT64, None))
    with pytest.raises(clb.UnsupportedError, match="its output 1 is int32"):
        clb.load(model.SerializeToString())
    for name in ("Ramp", "com.example.Ramp"):
        clb.custom_operator(name, like_x, "y[item] = 0;")
    for content in (tflite_with(None), onnx_with().build()):
        with pytest.raises(clb.ModelError, match="it has 2 outputs"):
            clb.load(content)


def test_a_rule_gets_every_kind_of_option_and_the_quantization():
    seen, quants = [], (clb.Quant(0.5, 1), clb.Quant(0.25, -2))

    def rule(x, *, out_quant, **options):
        seen.append((x.quant, out_quant, options))
        raise clb.UnsupportedError("that is enough")

    clb.custom_operator("Probe", rule, "")
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.TypedVectorFromElements("typed", [1, 2])
        builder.FixedTypedVectorFromElements("fixed", [0.5, 1.5])
        builder.VectorFromElements("mixed", ["a", True, None, b"b", {"c": 1}])
    model = ModelBuilder()
    x, y = model.input((2,), np.int8, quants[0]), model.tensor((2,), np.int8, quants[1])
    model.op("Probe", [x], [y], custom_options=builder.Finish())
    model.output(y)
    with pytest.raises(clb.UnsupportedError, match="that is enough"):
        clb.load(model.build())
    assert seen[0] == (
        *quants,
        {"typed": (1, 2), "fixed": (0.5, 1.5), "mixed": ("a", True, None, b"b", {"c": 1})},
    )


def test_damaged_options_are_refused_with_advice():
    define_ramp()
    holds_itself = bytes([1, 0, flexbuffers.Type.VECTOR << 2, 2, flexbuffers.Type.VECTOR << 2, 1])
    for options in (struct.pack("<3i", 1, 2, 2), flexbuffers.Dumps([1]), holds_itself, holds_itself * 999):
        with pytest.raises(clb.ModelError, match=r"FlexBuffer map.*custom_options"):
            clb.load(tflite_with(options))


def test_text_from_a_model_never_becomes_code():
    define_ramp()
    code = "${1 / 0} */ ) {"
    with new_programs(clb.default_context()) as built:
        np.testing.assert_array_equal(clb.load(tflite_with({"mode": code, code: 1}))(X)[0], ramp_of(X, 1))
    assert "1 / 0" not in repr(built)
    with pytest.raises(clb.UnsupportedError, match="gives a str for 'passed_on', and must give a number"):
        clb.load(tflite_with({"passed_on": code}))


@pytest.mark.parametrize(
    "content", [tflite_with(None, "com.example.Ramp"), onnx_with().build()], ids=["tflite", "onnx"]
)
def test_each_load_has_the_definition_of_its_time(earlier_loads, tmp_path, content):
    (path := tmp_path / "model").write_bytes(content)
    models = {}
    for factor in (1, 2, 3):  # The rule's code and the template stay the same.
        define_ramp("com.example.Ramp", factor)
        models[factor] = clb.load(path)
        if factor == 2:
            forget_earlier_loads()
    DEFINED.clear()
    for factor, model in models.items():
        for x in (X, X[:0]):  # The second needs a compilation of its own.
            np.testing.assert_array_equal(model(x)[0], ramp_of(x, factor))
    with pytest.raises(
        clb.UnsupportedError, match=r"custom operator com\.example\.Ramp.*clb\.custom_operator"
    ):
        clb.load(path)


def test_only_an_operator_that_a_stored_model_uses_makes_it_compile(earlier_loads, tmp_path, caplog):
    graph = OnnxGraph()
    graph.output(graph("Neg", graph("Gelu", graph.input(X.shape), domain="com.microsoft")))
    (path := tmp_path / "model.onnx").write_bytes(graph.build())
    (ours,) = clb.load(path)(X)
    clb.custom_operator("Neg", like_x, "y[item] = 0;")
    with caplog.at_level("DEBUG", "clbackend"):
        np.testing.assert_array_equal(clb.load(path)(X)[0], ours)
    assert "compiling a model" not in caplog.text
    for number in (5, 7):
        clb.custom_operator("com.microsoft.Gelu", like_x, f"y[item] = {number};")
        assert (clb.load(path)(X)[0] == -number).all()
    DEFINED.clear()
    np.testing.assert_array_equal(clb.load(path)(X)[0], ours)


def test_a_function_keeps_its_own_definition():
    once, twice = define_ramp(factor=1), define_ramp(factor=2)
    for factor, ramp in [(1, once), (2, twice), (1, once)]:
        np.testing.assert_array_equal(ramp(X)[0], ramp_of(X, factor))


def test_a_compiled_function_follows_a_new_definition(earlier_loads, tmp_path):
    (path := tmp_path / "model").write_bytes(tflite_with(None))
    ramp = model = None
    direct, through_model = (
        clb.compile(lambda x: ramp(clb.neg(x))[0]),
        clb.compile(lambda x: model(clb.neg(x))[0]),
    )
    for factor in (1, 2):
        ramp, model = define_ramp(factor=factor), clb.load(path)
        for function in (direct, through_model):
            for x in (X, X[:, :3], X[:, :2]):
                np.testing.assert_array_equal(function(x), ramp_of(-x, factor))
    assert not list(tmp_path.glob("store/*"))


def line_of(marker):
    """The first of the caller's lines that has it."""
    lines, start = inspect.getsourcelines(inspect.currentframe().f_back)
    return start + next(at for at, line in enumerate(lines) if marker in line)


@pytest.mark.parametrize("target", ["cpu", "mali", None])
def test_the_compiler_s_message_has_the_user_s_line(target):
    template = """
    <%def name="added(number)">
    y[item] += ${number};
    </%def>
    % for number in range(3):
    ${added(number)}
    % endfor
    y[item] += missspelt;
    """
    broken = clb.custom_operator("com.example.Broken", like_x, template)
    graph = OnnxGraph()
    graph.output(*(graph("Broken", graph.input([4]), domain="com.example") for _ in range(2)))
    message = rf"(?s)Broken has a fault.*test_custom_operators\.py:{line_of('missspelt')}:.*missspelt"
    with pytest.raises(clb.DeviceError, match=message):
        clb.load(graph.build(), context=context_for(target)) if target else broken(X)


def test_mako_s_message_has_the_user_s_line():
    unclosed = """
    y[item] = 0;
    y[item] = ${1 +};
    """
    unknown = """\
    y[item] = 0;
    y[item] = ${nothing};
    """
    failing = """
    % for at in range(2):
    y[item] = ${1 // at};
    % endfor
    """
    printing = """
    printf("%d", item);
    """
    of_the_grid = """
    // No barrier() here.
    y[get_global_id(0)] = 0;
    """
    for template, marker, message in [
        (unclosed, "1 +", "SyntaxError"),
        (unknown, "nothing", "'nothing' is not defined"),
        (failing, "1 // at", "ZeroDivisionError"),
        (printing, "printf", "printf is not available"),
        (of_the_grid, "get_global_id", "use `item` and not get_global_id"),
    ]:
        with pytest.raises(
            clb.DeviceError, match=rf"test_custom_operators\.py:{line_of(marker)}: .*{message}"
        ):
            clb.custom_operator("Broken", like_x, template)(X)
    with pytest.raises(clb.DeviceError, match="<template>:4: ZeroDivisionError"):
        clb.custom_operator("Broken", like_x, "\n" + failing)(X)


@pytest.mark.parametrize(
    ("rule", "options", "message"),
    [
        (lambda x: x.shape, {}, "must return a dict"),
        (lambda x: {"width": 4}, {}, "gives no output"),
        (lambda x: {"y": x.shape}, {}, r"an output is \(shape, dtype\)"),
        (lambda x: {"y": ((-1,), x.dtype)}, {}, "negative length"),
        (lambda x: {"y": ((1.5,), x.dtype)}, {}, "a shape must be"),
        (lambda x: {"y": (x.shape, float)}, {}, "not float64"),
        (lambda x: {"y": (x.shape, np.int8, 0.5)}, {}, "not a clb.Quant"),
        (lambda x: {"y": x, "items": -1}, {}, "items is -1"),
        (lambda x: {"y": x, "x": 1}, {}, "names an input"),
        (lambda x: {"z": x}, {}, "never writes the output 'z'"),
        (lambda x, other: {"y": x}, {}, "missing 1 required"),
        (lambda x, slope=1: {"y": x}, {"slope": 2}, "options after a"),
        (lambda *inputs: {}, {}, "must name each input"),
        (like_x, {"slope": 2}, "unexpected keyword argument 'slope'"),
        (like_x, {"slope": object()}, "not plain data"),
        (None, {}, "takes a name, a function"),
    ],
)
def test_a_mistake_in_a_rule_or_a_call_is_named(rule, options, message):
    with pytest.raises(clb.Error, match=message):
        clb.custom_operator("Mistaken", rule, "y[item] = 0;")(X, **options)
