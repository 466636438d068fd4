"""What a model sees of a .wav file, and what is said of each window."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

import clbackend as clb
from tests.support.commands import command, printed, refusal, reported
from tests.support.metadata import metadata_buffer
from tests.support.passing_models import as_the_model_sees, identity, onnx_identity

RAMP = np.arange(-5, 5) / 8
STEREO = np.stack([RAMP, RAMP[::-1] / 2], axis=1)


def listener(shape, dtype=np.float32, quant=None, audio=(8000, 1), **more):
    return identity(shape, dtype, quant, metadata=audio and metadata_buffer(audio=audio), **more)


@pytest.mark.parametrize("format", ["WAV", "WAVEX", "RF64"])
def test_the_usual_encodings_window_by_window(format):
    model = listener((4,))
    for encoding in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"):
        soundfile.write("in.wav", RAMP, 8000, encoding, format=format)
        np.testing.assert_array_equal(
            as_the_model_sees(model, "in.wav"), np.append(RAMP, [0, 0]).reshape(3, 4)
        )


@pytest.mark.parametrize(
    ("shape", "audio", "signature", "expected"),
    [
        ((1, 10), (8000, 1), None, STEREO.mean(axis=1)),
        ((1, 20), (8000, 2), None, STEREO),
        ((1, 10, 2), (8000, 2), None, STEREO),
        ((1, 2, 10), None, None, STEREO.T),
        ((1, 1), None, (1, -1), STEREO.mean(axis=1)),
    ],
)
def test_channels_and_a_free_length(shape, audio, signature, expected):
    soundfile.write("in.wav", STEREO, 8000)
    seen = as_the_model_sees(listener(shape, audio=audio, signature=signature), "in.wav", "--rate", 8000)
    assert len(seen) == 1 and seen.ravel().tolist() == expected.ravel().tolist()


@pytest.mark.parametrize(
    ("dtype", "quant", "scale"), [(np.int16, None, 2**15), (np.int8, clb.Quant(1 / 64), 64)]
)
def test_integer_inputs(dtype, quant, scale):
    soundfile.write("in.wav", RAMP, 8000)
    np.testing.assert_array_equal(as_the_model_sees(listener((10,), dtype, quant), "in.wav")[0], RAMP * scale)


def test_a_long_sound_is_resampled_without_seams_or_aliases():
    def tone(hertz, rate):
        return np.sin(2 * np.pi * hertz * np.arange(4 * rate) / rate) / 4

    soundfile.write("in.wav", tone(440, 44100) + tone(7000, 44100), 44100, "FLOAT")
    for audio, options in (((8000, 1), []), (None, ["--rate", "8000"])):
        seen = as_the_model_sees(listener((1, 8000), audio=audio), "in.wav", *options)
        assert seen.shape == (4, 1, 8000)
        np.testing.assert_allclose(seen.ravel()[200:-200], tone(440, 8000)[200:-200], atol=1e-4)


@pytest.mark.parametrize(
    "shape", [["batch", "samples"], ["samples"], [1, None, 1], ["batch", "channels", "samples"]], ids=str
)
def test_an_onnx_input_of_free_length_gets_the_whole_sound(shape):
    soundfile.write("in.wav", samples := np.tile(RAMP, 30), 8000)
    seen = as_the_model_sees(onnx_identity(shape), "in.wav", "--rate", 8000)
    assert len(seen) == 1 and seen.ravel().tolist() == samples.tolist()


def test_a_model_that_may_take_features_gets_no_waveform():
    soundfile.write("in.wav", RAMP, 8000)
    assert "give --rate" in refusal("run", listener((1, 1960), audio=None), "in.wav")
    status, _, err = command("bench", "model.tflite", "in.wav", "--runs", 1, "--no-start")
    assert status == 0 and "assumed --rate 8000" in err
    assert "give --rate" in refusal("run", listener((1, 4), audio=(0, 1)), "in.wav", "in.wav")
    never_negative = listener((1, 1960), np.int8, clb.Quant(0.1, -128), audio=None)
    assert "takes features" in refusal("run", never_negative, "in.wav", "--rate", 8000)
    for shape in (["batch", "frames", 80], ["batch", 80, "frames"]):
        assert "go in a .npy" in refusal("run", onnx_identity(shape), "in.wav", "--rate", 8000)


def test_each_window_has_its_classes_and_the_sound_has_their_mean():
    model = listener((1, 2), audio=(1000, 1), files={"labels.txt": "bark\npurr"})
    Path("sounds").mkdir()
    soundfile.write("sounds/a.wav", [0.5, 0, 0, 0.75, 0.25], 1000)
    found = reported("run", model, "sounds/a.wav")
    assert [(it["start"], it["end"], it["results"][0]["label"]) for it in found["windows"]] == [
        (0, 0.002, "bark"),
        (0.002, 0.004, "purr"),
        (0.004, 0.005, "bark"),
    ]
    assert {it["label"]: it["score"] for it in found["results"]} == pytest.approx({"purr": 0.3, "bark": 0.25})
    assert found["audio"] == [{"input": "x", "sample_rate": 1000, "channels": 1, "assumed": []}]
    assert "purr 0.750; bark 0.000" in printed("run", model, "sounds/a.wav")
    assert "purr 0.300; bark 0.250" in printed("run", model, "sounds")


def test_mistakes():
    soundfile.write("in.wav", RAMP, 8000)
    soundfile.write("empty.wav", [], 8000)
    soundfile.write("slow.wav", RAMP, 1)
    Path("cut.wav").write_bytes(Path("in.wav").read_bytes()[:20])
    model = listener((4,))
    assert "holds no samples" in refusal("run", model, "empty.wav")
    assert "cannot read the sound" in refusal("run", model, "cut.wav")
    assert "1 Hz cannot be resampled" in refusal("run", model, "slow.wav")
    assert "features go in a .npy" in refusal("run", listener((1, 49, 10, 1), audio=None), "in.wav")
    assert "needs floats" in refusal("run", listener((4,), np.int32), "in.wav")
    assert "not a sound" in refusal("demo", "in.wav")
