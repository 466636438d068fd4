"""Pretrained models against LiteRT's reference."""

import numpy as np
import pytest
from PIL import Image

import clbackend as clb
from clbackend.api.network import Network
from clbackend.importers.reader import read_model
from clbackend.verification import Verifier, random_inputs
from tests.conftest import context_for
from tests.support.shared_models import MODELS, each_model, needs_shared_models

STREAM_CALLS = 20
# EDSR's own size takes the reference minutes, and the fixture's is a placeholder.
SHAPES = {"edsr_f32b5_int8": [(1, 54, 96, 3)], "fixture_dilated_conv_f32": [(2, 19, 22, 3)]}
# Where rounding errors grow along the model, each operator is judged on the reference's own inputs.
MAY_DRIFT = {"kws_dscnn_hybrid", "lyra_gan_mixed"}
SMALL = ["mobilenet_v1_025_128_uint8", "resnet8_cifar10_f32", "kws_dscnn_int8", "dtln_int8"]


def natural(like, call):
    """A photograph for an input that takes one, else a chord that rises; in the range of `like`'s type."""
    is_nchw = like.ndim == 4 and like.shape[1] == 3
    shape = like.transpose(0, 2, 3, 1).shape if is_nchw else like.shape
    if like.ndim == 4 and shape[3] == 3:
        picture = Image.open(MODELS / "grace_hopper.bmp").convert("RGB").resize((shape[2], shape[1]))
        signal = np.broadcast_to(np.asarray(picture) / 127.5 - 1, shape)
        signal = signal.transpose(0, 3, 1, 2) if is_nchw else signal
    else:
        time = np.arange(like.size).reshape(shape) * (1 + call / STREAM_CALLS)
        signal = 0.5 * np.sin(0.125 * time) + 0.3 * np.sin(0.188 * time)
    if like.dtype.kind != "f":
        limits = np.iinfo(like.dtype)
        signal = np.rint(limits.min + (signal + 1) / 2 * (limits.max - limits.min))
    return np.ascontiguousarray(signal, like.dtype)


def check(path, target):
    network, rng = Network(read_model(path)), np.random.default_rng(0)
    verifier = Verifier(network, context_for(target))
    for call in range(STREAM_CALLS if network.graphs.outline.variables else 2):
        inputs = random_inputs(network, rng, SHAPES.get(path.stem, ()))
        if call % 2:
            inputs = [
                it if n in network.graphs.outline.shape_inputs(0) else natural(it, call)
                for n, it in enumerate(inputs)
            ]
        report = verifier.compare(inputs)
        assert not report.differences, f"call {call}: {report.differences[0]}"
        if any(tensor.quant for tensor in network.file.subgraphs[0].tensors):
            assert not report.is_isolated or path.stem in MAY_DRIFT, f"call {call}: a tensor is not exact"
        if path.stem == "kws_dscnn_hybrid":
            assert report.output_error <= 2e-2
    return inputs


@each_model("core", "full")
def test_agrees_with_the_reference_on_the_device_in_little_memory(path):
    inputs = check(path, "cpu")
    plan = clb.load(path, context=context_for("cpu")).plan(*inputs)
    on_host = [name for step in plan if step.where == "host" for name in step.operators]
    assert all(name.endswith("TFLite_Detection_PostProcess") for name in on_host)
    assert plan.activation_bytes <= 1.25 * plan.peak_live_bytes


@needs_shared_models
@pytest.mark.parametrize("target", ["mali", "gpu", "generic"])
@pytest.mark.parametrize("name", SMALL)
def test_other_targets_agree_too(name, target):
    check(MODELS / f"{name}.tflite", target)


@each_model("refuse")
def test_is_refused_by_name(path):
    with pytest.raises(clb.UnsupportedError, match="BatchMatMulV2"):
        clb.load(path)
