import zipfile

import numpy as np
import pytest
from PIL import ExifTags, Image

import clbackend as clb
from clbackend.ir.values import BFLOAT16, INT4
from tests.support.commands import command, printed, refusal, reported
from tests.support.passing_models import ORANGE, as_the_model_sees, identity
from tests.support.reference import assert_matches
from tests.support.shared_models import MODELS, needs_shared_models


@pytest.mark.parametrize(
    ("shape", "dtype", "quant", "options", "pixel"),
    [
        ((1, 8, 6, 3), np.uint8, clb.Quant(1 / 128, 128), [], ORANGE),
        ((1, 3, 8, 6), np.int8, clb.Quant(0.02), [], (127, 0, -128)),
        ((1, 8, 6, 3), np.int8, clb.Quant(0.01, 5), ["--mean", "0", "--std", "255"], (105, 55, 5)),
        ((1, 8, 6, 3), np.float32, None, ["--pixels", "signed"], (1, 0.5 / 127.5, -1)),
        ((1, 8, 6, 3), np.float32, None, ["--pixels", "unit"], (1, 128 / 255, 0)),
        ((1, 8, 6, 3), np.float32, None, ["--pixels", "raw", "--std", "2"], (127.5, 64, 0)),
        ((2, 3, 8, 6), np.float32, None, ["--mean", "5,8,10", "--std", "2"], (125, 60, -5)),
        ((1, 8, 6, 1), np.uint8, None, [], (151,)),
    ],
)
def test_a_picture_is_resized_laid_out_and_quantized(shape, dtype, quant, options, pixel):
    Image.new("RGB", (20, 30), ORANGE).save("in.png")
    seen = as_the_model_sees(identity(shape, dtype, quant), "in.png", *options)
    assert seen.shape == shape
    pixels = seen.transpose(0, 2, 3, 1) if shape[1] == 3 else seen
    np.testing.assert_array_equal(pixels, np.broadcast_to(np.array(pixel, dtype), pixels.shape))


@pytest.mark.parametrize(
    ("mode", "colour", "grey"),
    [
        ("1", 1, 255),
        ("LA", (90, 255), 90),
        ("CMYK", (0, 0, 0, 165), 90),
        ("I;16", 90 * 257, 90),
        ("F", 0.2, 51),
    ],
)
def test_any_mode(mode, colour, grey):
    Image.new(mode, (5, 5), colour).save("in.tiff")
    assert (as_the_model_sees(identity((1, 8, 6, 3), np.uint8), "in.tiff") == grey).all()


def test_exif_rotation_and_a_free_size():
    pixels, exif = np.arange(8 * 6 * 3, dtype=np.uint8).reshape(6, 8, 3), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(pixels).save("in.png", exif=exif)
    seen = as_the_model_sees(identity((1, 1, 6, 3), np.uint8, signature=(1, -1, 6, 3)), "in.png")
    np.testing.assert_array_equal(seen[0], np.rot90(pixels, -1))


def test_arrays_go_by_name_or_in_order_and_floats_are_quantized():
    model = identity((1, 2), np.int8, clb.Quant(0.5, 1), names=("a", "b"))
    a, b = np.float64([0.25, 1000]), np.int64([[7, -7]])
    np.savez("named.npz", b=b, a=a)
    np.savez("ordered.npz", a, b)
    for given in ("named.npz", "ordered.npz"):
        printed("run", model, given, "-o", "out.npz")
        with np.load("out.npz") as saved:
            assert {name: it.tolist() for name, it in saved.items()} == {"a'": [[2, 127]], "b'": [[7, -7]]}


def test_labels_come_from_the_file_given_or_from_the_model(tmp_path):
    model = identity((1, 3), np.float32)
    np.save("in.npy", np.float32([0.1, 0.7, 0.2]))
    with zipfile.ZipFile(model, "a") as archive:
        archive.writestr("labels.txt", "ant\n[/bee]\ncow")
    assert "[/bee]" in printed("run", model, "in.npy", "--top", "1")
    (tmp_path / "labels.txt").write_bytes(b"\xef\xbb\xbf2 zwei\r\n1 eins\r\n")
    results = reported("run", model, "--labels", "labels.txt", "in.npy")["results"]
    assert [(it["index"], it["label"]) for it in results] == [(1, "eins"), (2, "zwei"), (0, "")]


def test_a_mask_and_an_image_are_drawn():
    mask = np.zeros((1, 8, 8), np.int32)
    mask[:, :2] = 3
    np.save("in.npy", mask)
    results = reported("run", identity(mask.shape, np.int32), "in.npy", "-o", "out.png")["results"]
    assert [(it["index"], it["score"]) for it in results] == [(0, 0.75), (3, 0.25)]
    with Image.open("out.png") as drawn:
        np.testing.assert_array_equal(np.asarray(drawn).any(axis=2), mask[0] != 0)
    Image.new("RGB", (9, 9), ORANGE).save("in.png")
    printed("run", identity((1, 3, 10, 12), np.float32), "in.png", "--pixels", "signed", "-o", "out.png")
    with Image.open("out.png") as drawn:
        assert drawn.getcolors() == [(120, ORANGE)]


def test_refusals(tmp_path):
    model = identity((1, 4), np.int8, clb.Quant(1))
    Image.new("RGB", (64, 64)).save("in.bmp")
    (tmp_path / "cut.bmp").write_bytes((tmp_path / "in.bmp").read_bytes()[:200])
    np.save("wide.npy", [1, 2, 3, 400])
    np.save("objects.npy", np.array([None]))
    np.savez("names.npz", p=1, q=2)
    for arguments, message in [
        (["in.bmp"], "a picture needs rows"),
        (["cut.bmp"], "cannot read the picture"),
        (["absent.png"], "No such file"),
        (["wide.npy"], "do not all fit"),
        (["wide.npy", "wide.npy"], "2 were given"),
        (["objects.npy"], "not a readable"),
        (["names.npz"], "but the inputs are 'x'"),
        (["-o", "out.png"], "no mask, boxes or image"),
        (["--std", "0"], "must not be zero"),
    ]:
        assert message in refusal("run", model, *arguments)


@needs_shared_models
def test_mobilenet_knows_the_cat():
    model, labels = MODELS / "mobilenet_v2_224_uint8.tflite", MODELS / "imagenet_labels.txt"
    assert (
        reported("run", model, MODELS / "cat.bmp", "--labels", labels)["results"][0]["label"]
        == "Egyptian cat"
    )


@needs_shared_models
def test_ssd_finds_the_cat_and_draws_its_box():
    model, labels = MODELS / "ssd_mobilenet_v1_coco_uint8.tflite", MODELS / "coco_labels.txt"
    best = reported("run", model, MODELS / "cat.bmp", "--labels", labels, "-o", "out.png")["results"][0]
    assert best["label"] == "cat"
    with Image.open("out.png") as drawn, Image.open(MODELS / "cat.bmp") as original:
        top, left, bottom, _ = best["box"]
        on_the_edge = (int(left * drawn.width) + 1, int((top + bottom) / 2 * drawn.height))
        assert drawn.getpixel(on_the_edge) != original.getpixel(on_the_edge)


def test_narrow_types_are_read_and_saved_as_wider_ones():
    np.save("reals.npy", np.float32([-9, 0.5, 1.5]))
    np.save("bits.npy", np.array([-9, 0.5, 1.5], BFLOAT16))
    for path in ("reals.npy", "bits.npy"):
        assert_matches(as_the_model_sees(identity((3,), BFLOAT16), path), np.float32([-9, 0.5, 1.5]))
    model = identity((3,), INT4, clb.Quant(0.5, -1))
    assert_matches(as_the_model_sees(model, "reals.npy"), np.int8([-8, 0, 2]))
    assert reported("run", model, "reals.npy")["outputs"][0]["min"] == -3.5
    np.save("large.npy", np.int8([0, 0, 8]))
    assert "do not all fit" in refusal("run", model, "large.npy")
    Image.new("RGB", (2, 2), ORANGE).save("in.png")
    assert as_the_model_sees(identity((1, 1, 1, 3), INT4), "in.png").ravel().tolist() == [7, 0, -8]


def test_a_number_too_large_for_a_float_input_is_refused_and_clipping_is_reported():
    np.save("in.npy", np.float64([0.1, 70000]))
    assert "do not all fit" in refusal("run", identity((2,), np.float16), "in.npy")
    assert "clipped 1 of 2 values" in command("run", identity((2,), np.int8, clb.Quant(0.1)), "in.npy").err


def test_labels_that_do_not_suit_are_an_error_unless_they_are_the_model_s_own(tmp_path):
    model = identity((1, 3), np.float32, files={"labels.txt": "ant\nbee"})
    status, out, err = command("run", model)
    assert status == 0 and "ant" not in out and "the model has 3 classes" in err
    (tmp_path / "labels.txt").write_text("ant\nbee")
    assert "the model has 3 classes" in refusal("run", model, "--labels", "labels.txt")
