"""What is printed and drawn of a model's outputs."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import clbackend as clb
from tests.support.builder import ModelBuilder
from tests.support.commands import printed, refusal, reported
from tests.support.metadata import ultralytics_files
from tests.support.onnx_models import OnnxGraph
from tests.support.passing_models import answering, identity, saved, saved_onnx

WHITE = (255, 255, 255)
INPUTS = ("in.png", "answer.npy")
# Each is a box's centre x and y, its width and height, and its scores for cat and dog.
CANDIDATES = [
    (0.25, 0.5, 0.25, 0.25, 0.7, 0),
    (0.26, 0.5, 0.25, 0.25, 0.6, 0),  # The same cat.
    (0.25, 0.5, 0.25, 0.25, 0.1, 0.9),  # A dog in its place.
    (0.75, 0.5, 0.25, 0.25, 0.4, 0),
    (np.nan, 0.5, 0.25, 0.25, 1, 0),
]


@pytest.fixture(autouse=True)
def picture(in_a_new_folder):
    Image.new("RGB", (400, 200), WHITE).save("in.png")


def yolo_output(unit=1):
    rows = np.zeros((1, 6, 21), np.float32)
    rows[0, :, : len(CANDIDATES)] = np.transpose(CANDIDATES)
    rows[0, :4] *= unit
    return rows


@pytest.mark.parametrize("unit", [1, 32])
def test_yolo_s_boxes_are_suppressed_named_and_placed_on_the_picture(unit):
    model = answering(yolo_output(unit), files=ultralytics_files(["cat", "dog"]))
    results = reported("run", model, *INPUTS, "-o", "out.png")["results"]
    assert [(it["label"], it["box"]) for it in results] == [
        (it, [0.25, 0.125, 0.75, 0.375]) for it in ("dog", "cat")
    ]
    with Image.open("out.png") as drawn:
        assert drawn.getpixel((50, 120)) != WHITE == drawn.getpixel((100, 120))
    assert len(reported("run", model, *INPUTS, "--threshold", "0.3")["results"]) == 3


def test_yolo_without_metadata_is_known_by_its_grid_and_labels():
    Path("labels.txt").write_text("cat\ndog")
    model = answering(yolo_output())
    assert reported("run", model, *INPUTS)["kind"] == "tensors"
    best = reported("run", model, *INPUTS, "--labels", "labels.txt")["results"][0]
    assert (best["label"], best["box"]) == ("dog", [0.375, 0.125, 0.625, 0.375])


@pytest.mark.parametrize("unit", [1, 32])
def test_yolo_s_finished_boxes_are_kept_as_they_are(unit):
    rows = np.zeros((1, 300, 6), np.float32)
    rows[0, :3] = [(0.125, 0.375, 0.375, 0.625, score, 1) for score in (0.625, 0.75, 0.25)]
    rows[..., :4] *= unit
    results = reported("run", answering(rows, files=ultralytics_files(["cat", "dog"])), *INPUTS)["results"]
    assert [(it["label"], it["score"], it["box"]) for it in results] == [
        ("dog", score, [0.25, 0.125, 0.75, 0.375]) for score in (0.75, 0.625)
    ]
    empty = answering(rows * 0, files=ultralytics_files(["cat", "dog"], args={"nms": True}))
    assert "Nothing was detected" in printed("run", empty, *INPUTS, "--threshold", "0")


def test_keypoints_and_their_bones_are_drawn():
    points = np.zeros((1, 1, 17, 3), np.float32)
    points[0, 0, 5:8] = [(0.5, 0.75, 0.5), (0.5, 0.25, 0.5), (1, 0.75, 0.1)]
    report = reported("run", answering(points), *INPUTS, "-o", "out.png")
    assert [(it["label"], it["point"]) for it in report["results"]] == [
        ("left shoulder", [0.5, 0.75]),
        ("right shoulder", [0.5, 0.25]),
    ]
    assert "left shoulder" in printed("run", "model.tflite", *INPUTS)
    with Image.open("out.png") as drawn:
        assert drawn.size == (400, 200)
        assert drawn.getpixel((200, 100)) != WHITE == drawn.getpixel((300, 150))


@pytest.mark.parametrize(
    ("shape", "task"),
    [
        ((1, 84, 8400), None),
        ((1, 6, 21), "pose"),
        ((1, 300, 6), "detect"),
        ((1, 896, 16), None),
        ((1, 1, 21, 3), None),
        ((1, 2, 2, 64), None),
        ((1, 2048, 1), None),
    ],
)
def test_what_is_not_understood_is_not_drawn(shape, task):
    model = answering(np.zeros(shape, np.float32), files=task and ultralytics_files(["cat", "dog"], task))
    assert f"{list(shape)}; write a .npz" in refusal("run", model, *INPUTS, "-o", "out.png")
    assert not Path("out.png").exists()


def test_sound_and_text_are_not_drawn_unless_that_is_asked():
    for shape in ((1, 64, 1), (1, 16, 32)):
        assert "write a .npz" in refusal("run", identity(shape, np.float32), "-o", "out.png")
    printed("run", "model.tflite", "-o", "out.png", "--draw", "image")
    with Image.open("out.png") as drawn:
        assert drawn.size == (32, 16)


def test_a_quantized_image_s_range_comes_from_its_type():
    Image.new("RGB", (8, 8), (200, 200, 200)).save("in.png")
    printed("run", identity((1, 8, 8, 3), np.int8, clb.Quant(1 / 128)), "in.png", "-o", "out.png")
    with Image.open("out.png") as drawn:
        assert drawn.getpixel((0, 0)) == pytest.approx((200, 200, 200), abs=1)


def test_one_label_names_a_mask_s_subject():
    model = answering(np.full((1, 8, 8, 1), 0.9, np.float32), files={"labels.txt": "selfie\n"})
    assert [(it["index"], it["label"]) for it in reported("run", model, *INPUTS)["results"]] == [
        (1, "selfie")
    ]


def test_a_map_of_classes_has_as_many_as_its_arg_max_chose_from():
    model = ModelBuilder()
    scores, classes = model.input((1, 8, 8, 3), np.float32), model.tensor((1, 8, 8), np.int32)
    model.op("ARG_MAX", [scores, model.constant(3)], [classes], output_type=np.int32)
    model.output(classes)
    Image.new("RGB", (8, 8), "lime").save("in.png")
    Path("labels.txt").write_text("1 red\n2 green\n3 blue")
    graph = OnnxGraph()
    graph.output(graph("ArgMax", graph.input(["batch", 3, "height", "width"]), axis=1))
    for path in (saved(model), saved_onnx(graph)):
        found = reported("run", path, "in.png", "--pixels", "unit", "--labels", "labels.txt")
        assert found["results"][0]["label"] == "green"


def test_no_label_is_taken_for_a_title_where_the_classes_are_not_counted():
    np.save("in.npy", np.int32(np.arange(64).reshape(1, 8, 8) >= 48))
    Path("labels.txt").write_text("no\nyes")
    found = reported("run", identity((1, 8, 8), np.int32), "in.npy", "--labels", "labels.txt")["results"]
    assert [(it["label"], it["score"]) for it in found] == [("no", 0.75), ("yes", 0.25)]


def test_rt_detr_s_boxes_are_centres_and_sizes_on_a_stretched_picture():
    files = ultralytics_files(["cat", "dog"], head="RTDETRDecoder")
    model = answering(np.float32([[(0.5, 0.25, 0.5, 0.25, 0.75, 1)]]), files=files)
    (found,) = reported("run", model, *INPUTS)["results"]
    assert (found["label"], found["box"]) == ("dog", [0.125, 0.25, 0.375, 0.75])


def test_an_onnx_image_s_range_comes_from_its_last_operator():
    graph = OnnxGraph()
    graph.output(graph("Tanh", graph.input([1, 3, 8, 8])))
    Image.new("RGB", (8, 8)).save("in.png")
    printed("run", saved_onnx(graph), "in.png", "--pixels", "unit", "-o", "out.png")
    with Image.open("out.png") as drawn:
        assert drawn.getpixel((0, 0)) == (128, 128, 128)
