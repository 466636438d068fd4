"""inspect, bench and tune."""

import json

import numpy as np
import pytest

import clbackend as clb
from clbackend.api import context
from clbackend.runtime.opencl import cl
from clbackend.tuning import tuner
from tests.support.builder import ModelBuilder
from tests.support.commands import printed, refusal, reported
from tests.support.small_models import apply


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("CLBACKEND_TUNING_DIR", str(tmp_path / "tuning"))
    builder = ModelBuilder()
    x, y = builder.input((1, 4096), np.float32, name="x"), builder.tensor((1, 4096), np.float32)
    builder.op("MUL", [x, x], [y])
    builder.output(y)
    (tmp_path / "model.tflite").write_bytes(builder.build())
    return tmp_path / "model.tflite"


def test_inspect_needs_no_device(model, monkeypatch):
    monkeypatch.delattr(context, "open_engine")
    report = reported("inspect", model)
    assert report["operators"] == {"MUL": 1} and report["unsupported"] == []
    assert (report["inputs"][0]["name"], report["outputs"][0]["shape"]) == ("x", [1, 4096])
    assert 4 * 4096 <= report["activation_bytes"] <= 8 * 4096
    assert "Everything is supported" in printed("inspect", model)


def test_inspect_lists_everything_unsupported(model):
    builder = ModelBuilder()
    x, y, z = (
        builder.input((1,), "STRING"),
        builder.tensor((1,), np.float32),
        builder.tensor((1,), np.float32),
    )
    builder.op("Strange\x1b[2J", [x], [y])
    builder.op("Stranger", [y], [z])
    builder.output(z)
    model.write_bytes(builder.build())
    _, listed = printed("inspect", model).split("Unsupported")
    assert all(it in listed for it in ("Strange\\x1b", "Stranger", "STRING"))


def test_bench_reports_every_figure(model, tmp_path):
    report = reported("bench", model, "--runs", 5, "--profile", "--trace", tmp_path / "trace.json")
    assert report["runs"] == 5 and 0 < report["median_seconds"] <= report["p99_seconds"]
    assert min(report[f"{it}_seconds"] for it in ("cold_start", "warm_start", "host_cpu")) > 0
    (kernel,) = report["kernels"]
    assert kernel["operators"] == ["0 MUL"]
    assert kernel["gb_per_second"] * kernel["seconds"] * 1e9 == pytest.approx(8 * 4096)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [it["name"] for it in events if it["ph"] == "X"] == ["0 MUL"]
    assert "GMAC/s" in printed("bench", model, "--runs", 2, "--profile", "--no-start")


def test_a_profile_has_the_lengths_of_the_call(model, tmp_path):
    builder = ModelBuilder()
    builder.output(apply(builder, "NEG", [builder.input((1, 8), np.float32, signature=(-1, 8))], (1, 8)))
    model.write_bytes(builder.build())
    np.save(tmp_path / "x.npy", np.ones((13, 8), np.float32))
    report = reported("bench", model, tmp_path / "x.npy", "--runs", 1, "--profile", "--no-start")
    assert [it["output"] for it in report["kernels"]] == ["float32[13, 8]"]


@pytest.mark.parametrize("arguments", [["run"], ["verify"], ["bench", "--runs", 1, "--no-start"]])
def test_noise_suits_inputs_that_are_shapes_or_indices(model, arguments):
    builder = ModelBuilder()
    indices, shape = builder.input((4,), np.int32), builder.input((2,), np.int32)
    rows = apply(builder, "GATHER", [builder.constant(np.eye(3, dtype=np.float32)), indices], (4, 3))
    builder.output(apply(builder, "RESHAPE", [rows, shape], (2, 6)))
    model.write_bytes(builder.build())
    assert reported(arguments[0], model, *arguments[1:])


def test_tuned_choices_are_stored_used_and_not_searched_twice(model, monkeypatch):
    def plan():
        with clb.Context(target="mali") as opened:
            loaded = clb.load(model, context=opened)
            assert (loaded(np.full((1, 4096), 3, np.float32))[0] == 9).all()
            return loaded.plan()[0].kernel

    # A clock by which each candidate is faster than the one before.
    monkeypatch.setattr(tuner.Trial, "time", lambda trial: 0.5 ** np.arange(len(trial.agrees)))
    default = plan()
    assert reported("tune", model, "--target", "mali", "--budget", 1e-9)["left"] == 1
    (task,) = reported("tune", model, "--target", "mali")["tasks"]
    assert task["default"] == default != task["winner"] == plan()
    assert "1 were tuned already" in printed("tune", model, "--target", "mali")
    assert task["winner"] in printed("tune", model, "--target", "mali", "--again")


@pytest.mark.parametrize("is_refused", [True, False], ids=["refused", "without a clock"])
def test_tune_and_the_profile_need_no_profiling_queue(model, monkeypatch, is_refused):
    class Untimed(cl.CommandQueue):
        def __init__(self, context, device=None, properties=0):
            """Refuses profiling as Rusticl does, here by way of a property that does not exist."""
            super().__init__(context, device, properties and 2**20)

    def profiled():
        return reported("bench", model, "--runs", 1, "--profile", "--no-start")

    assert profiled()["kernel_clock"] == "device"
    if is_refused:
        monkeypatch.setattr(cl, "CommandQueue", Untimed)
    else:
        monkeypatch.setattr(cl.Device, "profiling_timer_resolution", 0)
    report = profiled()
    assert report["kernel_clock"] == "host" and [it["seconds"] > 0 for it in report["kernels"]] == [True]
    (task,) = reported("tune", model, "--target", "mali")["tasks"]
    assert task["compared"] and task["default_seconds"] > 1e-8


def test_tune_leaves_a_damaged_file_alone(model, tmp_path):
    reported("tune", model, "--budget", 1e-9)
    (file,) = (tmp_path / "tuning").iterdir()
    file.write_text("{")
    assert "is damaged" in refusal("tune", model)
    assert file.read_text() == "{"
