import numpy as np
import pytest
from flatbuffers import flexbuffers

import clbackend as clb
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.reference import assert_matches, run_reference

ANCHORS, CLASSES = 300, 7
OPTIONS = {
    "max_detections": 10,
    "max_classes_per_detection": 1,
    "num_classes": CLASSES - 1,
    "nms_score_threshold": 0.1,
    "nms_iou_threshold": 0.3,
    "y_scale": 10.0,
    "x_scale": 9.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}


def detector(options, dtype=np.float32, constant_anchors=True, box_width=4):
    cases = Cases()
    if dtype == np.uint8:
        boxes = cases.random((1, ANCHORS, box_width), dtype, clb.Quant(0.02, 130))
        scores = cases.random((1, ANCHORS, CLASSES), dtype, clb.Quant(1 / 256))
        anchors = cases.rng.integers(40, 256, (ANCHORS, 4)).astype(dtype), clb.Quant(1 / 255)
    else:
        boxes = cases.random((1, ANCHORS, box_width), dtype)
        scores = cases.given(cases.rng.random((1, ANCHORS, CLASSES), dtype))
        anchors = (cases.rng.uniform(0.2, 1, (ANCHORS, 4)).astype(dtype),)
    inputs = [boxes, scores, (cases.constant if constant_anchors else cases.given)(*anchors)]
    cases.add("TFLite_Detection_PostProcess", inputs, np.float32, count=4, custom_options=options)
    return cases


def detect(cases):
    return clb.load(cases.build(), context=context_for("generic"))(*cases.arrays)


def assert_same_detections(cases, per_detection=1):
    ours, theirs = detect(cases), run_reference(cases.build(), cases.arrays)
    assert_matches(ours[3], theirs[3])
    used = int(theirs[3][0]) * per_detection  # The reference leaves the other places uninitialized.
    for our, their in zip(ours[:3], theirs[:3], strict=True):
        assert our.shape == their.shape
        np.testing.assert_array_equal(our[:, :used], their[:, :used])
        assert not our[:, used:].any()


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"max_detections": 200},
        {"max_detections": 100, "nms_iou_threshold": 1.0, "num_classes": CLASSES},
        {"detections_per_class": 1},
        {"nms_score_threshold": 255 / 256, "max_detections": 30},
        {"nms_score_threshold": 2.0},
    ],
)
def test_against_the_reference(dtype, regular, changes):
    assert_same_detections(detector(OPTIONS | changes | {"use_regular_nms": regular}, dtype))


def eager_options():
    options = {name: it for name, it in OPTIONS.items() if not name.endswith("_scale")}
    return options | {"scales": [OPTIONS[f"{name}_scale"] for name in "yxhw"]}


def test_the_eager_call_equals_the_model():
    cases, context = detector(OPTIONS, constant_anchors=False), context_for("generic")
    expected = detect(cases)
    outs = [clb.tensor(np.ones_like(it), context=context) for it in expected]
    fresh = clb.detection_postprocess(*cases.arrays, **eager_options())
    assert clb.detection_postprocess(*cases.arrays, **eager_options(), out=outs) == tuple(outs)
    for result, wanted in zip((*fresh, *outs), expected * 2, strict=True):
        np.testing.assert_array_equal(result.numpy(), wanted, strict=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scales": (1, 2)}, "scales must be"),
        ({"num_classes": 2}, "num_classes 2"),
        ({"out": []}, "4 outputs"),
    ],
)
def test_eager_refusals(changes, message):
    with pytest.raises(clb.ShapeError, match=message):
        clb.detection_postprocess(
            *detector(OPTIONS, constant_anchors=False).arrays, **eager_options() | changes
        )


def test_several_classes_keypoints_and_computed_anchors():
    options = OPTIONS | {"max_classes_per_detection": 3}
    assert_same_detections(detector(options, constant_anchors=False, box_width=6), per_detection=3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"max_detections": -1}, "max_detections -1"),
        ({"max_detections": 2**30}, "limited to"),
        ({"max_detections": float("nan")}, "not an int32"),
        ({"max_detections": "ten"}, "must be a number"),
        ({"num_classes": None}, "num_classes is missing"),
        ({"num_classes": 3}, "num_classes 3"),
        ({"nms_iou_threshold": 0.0}, r"\(0, 1\]"),
        ({"h_scale": 0.0}, "scales"),
        ({"use_regular_nms": True, "detections_per_class": 0}, "detections_per_class 0"),
    ],
)
def test_bad_options_are_refused(changes, message):
    with pytest.raises(clb.Error, match=message):
        detect(detector(OPTIONS | changes))


def test_damaged_options_give_a_result_or_an_error():
    intact, outcomes = bytes(flexbuffers.Dumps(OPTIONS)), set()
    truncated = [intact[:length] for length in range(0, len(intact), 9)]
    flipped = [intact[:at] + b"\xfd" + intact[at + 1 :] for at in range(len(intact) - 110, len(intact))]
    for damaged in truncated + flipped:
        try:
            outcomes.add(len(detect(detector(damaged))))
        except clb.Error:
            outcomes.add("refused")
    assert outcomes == {4, "refused"}
