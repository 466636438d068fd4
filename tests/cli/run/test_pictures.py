"""What a model sees of a picture."""

import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import clbackend as clb
from tests.support.commands import command, printed, refusal, reported
from tests.support.metadata import metadata_buffer, ultralytics_files
from tests.support.onnx_models import OnnxGraph
from tests.support.passing_models import ORANGE, as_the_model_sees, identity, onnx_identity, saved_onnx


def grey_levels(path):
    return as_the_model_sees(identity((1, 1, 3, 3), np.uint8), path)[0, 0, :, 0].tolist()


@pytest.mark.parametrize(("ink", "expected"), [(0, [0, 127, 255]), (255, [255, 128, 0])])
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_ink_shows_on_a_transparent_picture(mode, ink, expected):
    picture = Image.frombytes("P", (3, 1), bytes([0, 1, 2]))
    picture.putpalette([ink] * 9)
    picture.info["transparency"] = bytes([255, 128, 0])
    (picture if mode == "P" else picture.convert("RGBA").convert(mode)).save("in.png")
    assert grey_levels("in.png") == expected


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_transparent_grey_level(dtype):
    Image.fromarray(np.array([[0, 1, 0]], dtype)).save("in.png")
    content, chunk = Path("in.png").read_bytes(), b"tRNS\0\1"  # Early pillows cannot write it for 16 bits.
    Path("in.png").write_bytes(
        content[:33] + struct.pack(">I6sI", 2, chunk, zlib.crc32(chunk)) + content[33:]
    )
    assert grey_levels("in.png") == [0, 255, 0]


def test_a_model_of_four_channels_gets_the_transparency():
    Image.new("RGBA", (1, 1), (*ORANGE, 9)).save("in.png")
    assert as_the_model_sees(identity((1, 1, 1, 4), np.uint8), "in.png").ravel().tolist() == [*ORANGE, 9]


@pytest.mark.parametrize("levels", [[10, 50, 100], [0, 0, 1]])
def test_deep_pictures_keep_their_brightness(levels):
    deep = np.uint16([levels]) * 257
    Image.fromarray(deep).save("in.png")
    Image.fromarray(deep).save("in.tiff")
    Image.fromarray(np.float32([levels]) / 255).save("float.tiff")
    Image.fromarray(np.int32([levels])).save("int.tiff")
    Path("in.pgm").write_bytes(b"P5 3 1 65535\n" + deep.astype(">u2").tobytes())
    Path("ten.pgm").write_bytes(b"P5 3 1 1020\n" + (np.array(levels) * 4).astype(">u2").tobytes())
    for path in ("in.png", "in.tiff", "float.tiff", "int.tiff", "in.pgm", "ten.pgm"):
        assert grey_levels(path) == levels, path


def test_a_range_that_was_assumed_is_named():
    Image.fromarray(np.float32([[500, 1000, 3050]])).save("in.tiff")
    assert grey_levels("in.tiff") == [0, 50, 255]
    assert "500 to 3050 was assumed" in command("run", "model.tflite", "in.tiff").err


def test_a_damaged_colour_profile_is_named():
    Image.new("CMYK", (3, 1)).save("in.tiff", icc_profile=b"damaged")
    assert "colour profile" in refusal("run", identity((1, 1, 3, 3), np.uint8), "in.tiff")


def test_a_picture_may_come_through_a_pipe():
    reading, writing = os.pipe()
    with open(reading), open(writing, "wb") as pipe:
        pipe.write(b"P5 3 1 255\n\x01\x02\x03")
        pipe.close()
        assert grey_levels(f"/dev/fd/{reading}") == [1, 2, 3]


@pytest.mark.parametrize(
    ("dtype", "quant", "stated", "options", "pixel"),
    [
        (np.float32, None, ([0], [255]), [], (1, 128 / 255, 0)),
        (np.float32, None, ([5, 8, 10], [2]), [], (125, 60, -5)),
        (np.float32, None, ([5], [2]), ["--std", "1"], (250, 123, -5)),
        (np.float32, None, ([5, 8], [2]), ["--pixels", "signed"], (1, 0.5 / 127.5, -1)),
        (np.int8, clb.Quant(0.01, 5), ([0], [255]), [], (105, 55, 5)),
        (np.uint8, clb.Quant(1 / 128, 128), ([127.5], [127.5]), [], ORANGE),
        (np.uint8, clb.Quant(1 / 255), ([127.5], [127.5]), [], ORANGE),
        (np.uint8, None, ([127.5], [127.5]), [], ORANGE),
    ],
)
@pytest.mark.parametrize("shape", [(1, 2, 2, 3), (1, 3, 2, 2)])
def test_the_metadata_s_normalization_is_used_where_it_suits(shape, dtype, quant, stated, options, pixel):
    Image.new("RGB", (5, 5), ORANGE).save("in.png")
    seen = as_the_model_sees(
        identity(shape, dtype, quant, metadata=metadata_buffer([stated])), "in.png", *options
    )
    np.testing.assert_array_equal(
        seen[0, :, 0, 0] if shape[1] == 3 else seen[0, 0, 0], np.array(pixel, dtype)
    )


def test_a_yolo_detector_sees_0_to_1_and_the_picture_s_own_proportions():
    Image.new("RGB", (20, 10), ORANGE).save("in.png")
    seen = as_the_model_sees(identity((1, 4, 4, 3), np.float32, files=ultralytics_files(["cat"])), "in.png")
    np.testing.assert_allclose(seen[0, :, 0, 0], [114 / 255, 1, 1, 114 / 255])


def test_a_range_that_the_model_does_not_give_is_asked_for():
    Image.new("RGB", (5, 5)).save("in.png")
    for model, options in [
        (lambda: identity((1, 2, 2, 3), np.float32), []),
        (lambda: identity((1, 2, 2, 3), np.float32), ["--mean", "0"]),
        (lambda: identity((1, 2, 2, 3), np.float32), ["in.png"]),
        (lambda: identity((1, 2, 2, 3), np.int8, clb.Quant(1)), ["--std", "1"]),
        (lambda: identity((1, 2, 2, 3), np.float32, metadata=b"rubbish!"), []),
        (lambda: onnx_identity([1, 3, 2, 2]), []),
        (lambda: onnx_identity([1, 3, 2, 2], task="detect", names={0: "cat"}, imgsz=[2]), []),
    ]:
        assert "both --mean and --std, or --pixels" in refusal("run", model(), "in.png", *options)


def test_what_was_used_is_reported():
    Image.new("RGB", (5, 5)).save("in.png")
    quantized = identity((1, 2, 2, 3), np.int8, clb.Quant(1 / 255, -128))
    assert "assumed --mean 0 --std 255 for 'x'" in command("run", quantized, "in.png").err
    stated = identity((1, 2, 2, 3), np.float32, metadata=metadata_buffer([([0], [9])]))
    (used,) = reported("run", stated, "in.png")["normalization"]
    assert used == {"input": "x", "mean": [0], "std": [9], "assumed": []}


def test_commands_that_only_compare_or_time_may_assume_a_range():
    Image.new("RGB", (5, 5)).save("in.png")
    model = onnx_identity([1, 3, "height", "width"])
    for words in (["verify"], ["bench", "--runs", "1", "--no-start"]):
        status, _, err = command(*words, model, "in.png")
        assert status == 0 and "assumed --mean 127.5 --std 127.5" in err
        status, _, err = command(*words, model, "in.png", "--pixels", "unit", "--size", "8")
        assert status == 0 and "assumed" not in err


def test_imagenet_s_range_and_an_input_whose_every_length_is_free():
    Image.new("RGB", (3, 5), ORANGE).save("in.png")
    model = onnx_identity(["batch_size", "num_channels", "height", "width"])
    seen = as_the_model_sees(model, "in.png", "--pixels", "imagenet")
    expected = (np.divide(ORANGE, 255) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert seen.shape == (1, 3, 5, 3)
    np.testing.assert_allclose(seen[0, :, 0, 0], expected, rtol=1e-5)


def test_a_free_size_stored_as_1_is_not_taken_for_the_channels():
    Image.new("RGB", (6, 5), ORANGE).save("in.png")
    model = identity((1, 3, 5, 1), np.uint8, signature=(1, 3, 5, -1))
    assert as_the_model_sees(model, "in.png").shape == (1, 3, 5, 6)


def test_size():
    Image.new("RGB", (20, 10)).save("in.png")
    model, given = onnx_identity([1, 3, 6, "width"]), ("in.png", "--pixels", "unit")
    assert as_the_model_sees(model, *given, "--size", "8x6").shape == (1, 3, 6, 8)
    assert "height of 8, but the model takes only 6" in refusal("run", model, *given, "--size", "8")
    assert "apply to pictures" in refusal("run", model, "--size", "6")
    for text in ("0", "8x", "8x6x3", "-8", "99999"):
        assert "640x480" in refusal("run", model, *given, "--size", text)

    graph = OnnxGraph()
    graph.output(graph("SpaceToDepth", graph.input([1, 3, "height", "width"]), blocksize=4))
    assert "picture of 20x10, so give a --size" in refusal("run", saved_onnx(graph), *given)
    assert "[1, 48, 2, 2]" in printed("run", "model.onnx", *given, "--size", "8")


def test_a_dynamic_ultralytics_export_gets_its_own_size_and_range():
    Image.new("RGB", (192, 108), ORANGE).save("in.png")
    exported = {"stride": 8, "task": "detect", "imgsz": [16, 24], "names": {0: "cat"}, "end2end": False}
    model = onnx_identity(["batch", 3, "height", "width"], args={"dynamic": True, "nms": False}, **exported)
    seen = as_the_model_sees(model, "in.png")
    assert seen.shape == (1, 3, 16, 24)
    np.testing.assert_allclose(seen[0, 0, :, 0], [114 / 255, *[1] * 14, 114 / 255])
    assert as_the_model_sees(model, "in.png", "--size", "32").shape == (1, 3, 32, 32)
    assert "no multiple of 8" in refusal("run", model, "in.png", "--size", "30")


def test_an_ultralytics_export_has_its_own_names():
    Image.new("RGB", (5, 5), "blue").save("in.png")
    graph, names = OnnxGraph(), {0: "red", 1: "green", 2: "l'été bleu"}
    graph.output(graph("Flatten", graph.input([1, 1, 1, 3])))
    model = saved_onnx(graph, task="classify", imgsz=[1, 1], names=names)
    best = reported("run", model, "in.png")["results"][0]
    assert (best["label"], best["score"]) == (names[2], 1)
