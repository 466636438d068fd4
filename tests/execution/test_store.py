"""A model is compiled once: later loads find it on the device, or in the store."""

import os
import stat
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import onnx
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.api.model import latest_calls
from clbackend.compiler.loans import with_loans
from clbackend.compiler.passes import optimize
from clbackend.compiler.selection import select_kernels
from clbackend.importers import mapping, reader, snapshot, source
from clbackend.ir.dimensions import Dimensions
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Choice, Selector
from clbackend.runtime import store
from clbackend.runtime.pocl import PLATFORM_NAME as POCL
from tests.conftest import context_for
from tests.drivers.corpus import CORPUS, case_of
from tests.ops.test_detection import OPTIONS, detector
from tests.support.control_flow import recurrent_cell
from tests.support.devices import new_context
from tests.support.earlier_loads import forget_earlier_loads
from tests.support.onnx_models import OnnxGraph
from tests.support.sizes import sizes_for
from tests.support.small_models import accumulator

pytestmark = pytest.mark.usefixtures("earlier_loads")

X = np.random.default_rng(0).standard_normal((5, 64), np.float32)


def layer(scale=1, rows="rows"):
    """With a table that follows from the free length."""
    graph = OnnxGraph()
    weights = np.eye(64, dtype="f") * np.float32(scale)
    product = graph("MatMul", graph.input([rows, 64]), weights)
    return graph.output(graph("Pad", product, np.int64([1, 0, 0, 0]), mode="edge"))


def check_layer(model, scale=1, x=X):
    np.testing.assert_array_equal(model(x)[0], np.vstack([x[:1], x]) * np.float32(scale))


def load_anew(given, target="cpu"):
    forget_earlier_loads()
    return clb.load(given, context=context_for(target))


@contextmanager
def without_parsing():
    with patch.object(reader, "parse", lambda _: pytest.fail("the file was parsed")):
        yield


def entries():
    return sorted(store.store_folder().glob("*.entry"))


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(layer().build())
    return path


@pytest.fixture
def large_files(monkeypatch):
    for module in (mapping, snapshot):
        monkeypatch.setattr(module, "LEAST_MAPPED_BYTES", 1)


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_a_stored_compilation_serves_every_length(path, target):
    plan = load_anew(path, target).plan(X)
    with without_parsing():
        model = load_anew(path, target)
        for rows in (5, 1, 300):
            check_layer(model, x=np.resize(X, (rows, 64)))
        assert model.plan(X).steps == plan.steps


@pytest.mark.parametrize(
    "builder",
    [accumulator, lambda: recurrent_cell(4, 2, 3), lambda: detector(OPTIONS)],
    ids=["state", "loop", "host"],
)
def test_state_control_flow_and_host_steps_are_stored(builder, tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(builder().build())

    def two_calls():
        model = load_anew(path, "generic")
        inputs = [np.full(it.shape, 2, it.dtype) for it in model.inputs]
        return [*model(*inputs), *model(*inputs)]

    expected = two_calls()
    with without_parsing():
        np.testing.assert_equal(two_calls(), expected)


def test_placeholders_that_are_refused_are_tried_once(path):
    graph = OnnxGraph()
    picture = graph.input(["batch", "channels", "height", "width"])
    path.write_bytes(graph.output(graph("Conv", picture, graph.weights(4, 3, 1, 1))).build())
    load_anew(path, "generic")
    with without_parsing():
        (call,) = latest_calls(load_anew(path, "generic"))
    assert call.order.shapes == ((1, 3, 256, 256),)


def test_a_warm_process_imports_no_importer_pass_or_template(tmp_path):
    graph = OnnxGraph()
    (path := tmp_path / "model.onnx").write_bytes(graph.output(graph("Neg", graph.input(["rows"]))).build())
    script = f"""
import sys, clbackend.onnxruntime as ort
assert ort.InferenceSession({str(path)!r}).run(None, dict(t1=[1.0]))[0] == -1
print(*sys.modules)
"""
    cold, warm = (
        subprocess.check_output([sys.executable, "-c", script], text=True).split() for _ in range(2)
    )
    unwanted = (
        "onnx.",
        "mako",
        "flatbuffers",
        "clbackend.compiler.passes",
        "clbackend.ops.",
        "clbackend.importers.reader",
    )
    assert not [it for it in warm if it.startswith(unwanted)] and len(warm) <= len(cold)


@pytest.mark.parametrize("damage", ["flipped", "cut", "deleted"])
def test_a_damaged_entry_costs_a_compilation(path, damage, large_files):
    load_anew(path)
    assert len(entries()) == 5  # The file's copy, its outline, a list, a recipe and weights.
    for entry in entries():
        content = entry.read_bytes()
        flipped = content[:-9] + bytes([content[-9] ^ 64]) + content[-8:]
        entry.write_bytes(flipped if damage == "flipped" else content[: len(content) // 2])
        if damage == "deleted":
            entry.unlink()
        check_layer(load_anew(path))
        with without_parsing():
            check_layer(load_anew(path))


def test_the_key_is_the_contents_and_not_the_path_or_time(path):
    load_anew(path)
    before = path.stat()
    path.rename(moved := path.with_name("moved.onnx"))
    path.write_bytes(layer(3).build())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    check_layer(clb.load(path, context=context_for("cpu")), 3)
    with without_parsing():
        check_layer(load_anew(moved))


@pytest.mark.parametrize("is_large", [False, True])
def test_the_key_covers_external_data(path, is_large, request):
    if is_large:
        request.getfixturevalue("large_files")
    onnx.save(layer().model(), path, save_as_external_data=True, location="weights.bin")
    load_anew(path)
    with without_parsing():
        check_layer(load_anew(path))
    weights = path.with_name("weights.bin")
    (np.fromfile(weights, "f") * 2).tofile(weights)
    check_layer(clb.load(path, context=context_for("cpu")), 2)
    weights.unlink()
    with pytest.raises(clb.ModelError, match="no such file"):
        load_anew(path)


@pytest.mark.parametrize("change", ["code", "tuning", "target"])
def test_the_key_covers_what_else_decides_a_compilation(path, change, monkeypatch):
    load_anew(path)
    before, context = len(entries()), context_for("generic" if change == "target" else "cpu")
    if change == "code":
        monkeypatch.setattr(source, "code_digest", lambda: "another release")
    if change == "tuning":
        monkeypatch.setattr(context, "_tuned", {"copy of something": Choice("copy", "portable")})
    check_layer(clb.load(path, context=context))
    assert len(entries()) >= before + 3


def test_a_stored_compilation_serves_a_machine_with_other_memory(path, monkeypatch):
    engine = engine_of(context_for("cpu"))
    monkeypatch.setattr(engine, "target", replace(engine.target, max_allocation=2**33))
    load_anew(path)
    monkeypatch.setattr(engine, "target", replace(engine.target, max_allocation=2**29))
    with without_parsing():
        check_layer(load_anew(path))


def test_the_cpus_kernels_and_conditions_serve_any_number_of_cores():
    selector = Selector(Target("cpu", compute_units=2, local_memory=2**19, relays=True))
    for name in CORPUS:
        dimensions, (schedule, _) = Dimensions(), with_loans(optimize(case_of(name).graph()))
        select_kernels(schedule, selector, dimensions.free(2, 2, at_least=1))
        assert all(sizes_for(dimensions, [cores]) for cores in (1, 3, 8, 192)), name


def test_a_cache_that_is_filled_on_one_core_serves_three_with_no_compiler(tmp_path):
    if context_for("cpu").device.platform != POCL:
        pytest.skip("it sets the number of PoCL's cores")
    graph = OnnxGraph()
    x, weights = graph.input([1, 8, 40, 40]), np.eye(8, dtype="f")[:, :, None, None]
    (tmp_path / "m.onnx").write_bytes(graph.output(graph("Neg", graph("Conv", x, weights))).build())
    script = f"""
import sys, numpy as np, clbackend as clb
x = np.arange(12800, dtype="f").reshape(1, 8, 40, 40)
model = clb.load({str(tmp_path / "m.onnx")!r}, context=clb.Context({context_for("cpu").device.selector!r}))
assert np.array_equal(model(x)[0], -x)
print(model.context.queue.device.max_compute_units, "clbackend.compiler.passes" in sys.modules)
"""

    def run(**variables):
        return subprocess.check_output([sys.executable, "-c", script], env=os.environ | variables).split()

    assert run(POCL_MAX_PTHREAD_COUNT="1")[0] == b"1"
    assert run(POCL_MAX_PTHREAD_COUNT="3", PATH=str(tmp_path)) == [b"3", b"False"]


def test_a_later_compilation_has_the_file_as_it_was_and_shares_the_weights(path, large_files, monkeypatch):
    path.write_bytes(layer(rows=5).build())
    load_anew(path, "generic")
    with without_parsing():
        model = load_anew(path, "generic")
    path.write_bytes(b"overwritten")
    engine, uploaded = engine_of(model.context), []
    upload = engine.upload_pieces
    monkeypatch.setattr(engine, "upload_pieces", lambda *it: uploaded.append(it[0]) or upload(*it))
    check_layer(model, x=X[:3])
    assert sum(uploaded) < 64 * 64 * 4


def test_bytes_are_compiled_once_for_a_process_and_leave_no_trace(large_files):
    content = layer().build()
    load_anew(content)
    with without_parsing():
        check_layer(clb.load(content, context=context_for("cpu")))
    assert not entries()


def test_two_loads_share_no_state():
    content = accumulator().build()
    first, second = (clb.load(content, context=context_for("generic")) for _ in range(2))
    x = np.ones(first.inputs[0].shape, first.inputs[0].dtype)
    once, twice = first(x), first(x)
    assert not np.array_equal(once, twice) and np.array_equal(second(x), once)


def test_two_loads_share_weights_that_are_too_large_to_linger(path):
    with new_context("generic") as context:
        engine_of(context).pool._most_idle_bytes = 0
        first, second = (clb.load(path, context=context) for _ in range(2))
        assert not engine_of(context).pool.lingering
        assert latest_calls(first)[0].executable.compilation is latest_calls(second)[0].executable.compilation


def test_closing_a_model_ends_its_lingering(path):
    with new_context("generic") as context:
        model = clb.load(path, context=context)
        assert engine_of(context).pool.lingering.nbytes > 64 * 64 * 4
        model.close()
        assert not engine_of(context).pool.lingering


def test_entries_are_no_more_readable_than_the_model(path, monkeypatch, large_files):
    def modes():
        load_anew(path)
        return {stat.S_IMODE(it.stat().st_mode) & 0o077 for it in entries()}

    with monkeypatch.context() as public:
        public.setattr(source, "is_public", lambda _: True)
        umask = os.umask(0o022)
        try:
            assert modes() == {0o044}
        finally:
            os.umask(umask)
    path.chmod(0o600)
    assert modes() == {0}
    for entry in entries():
        entry.unlink()
    assert modes() == {0}


def test_a_file_is_public_only_if_its_folders_are(path):
    path.chmod(0o644), path.parent.chmod(0o700)
    assert store.is_public(type(path)("/etc/passwd")) and not store.is_public(path)


def test_the_store_is_bounded_in_bytes(path, monkeypatch):
    monkeypatch.setattr(store, "store_limit", lambda: 60_000)
    for scale in range(6):
        path.write_bytes(layer(scale).build())
        check_layer(load_anew(path), scale)
    assert 30_000 < sum(it.stat().st_size for it in entries()) <= 60_000
    with without_parsing():
        check_layer(load_anew(path), scale)


def test_the_store_can_be_turned_off(path, monkeypatch):
    monkeypatch.setenv("CLBACKEND_STORE_MB", "0")
    check_layer(load_anew(path))
    assert not entries()
    monkeypatch.setenv("CLBACKEND_STORE_MB", "4 GB")
    with pytest.raises(clb.UnsupportedError, match="CLBACKEND_STORE_MB"):
        load_anew(path)
