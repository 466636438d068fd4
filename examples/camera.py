"""Find objects with YOLOv8. Only the frame goes to the device, and only the boxes come back.

The model is an export by Ultralytics with int8 input and output.

pip install opencv-python-headless
python examples/camera.py yolov8n_full_integer_quant.tflite 0  # A camera's number, or a video file.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np

import clbackend as clb

LEAST_SCORE, MOST_OVERLAP, MOST_BOXES = 0.25, 0.45, 100


def model_input(image: clb.Tensor, model: clb.Model) -> clb.Tensor:
    (wanted,) = model.inputs
    reals = clb.letterbox(image, wanted.shape[1:3]).astype(np.float32) / 255
    return clb.quantize(reals, out_quant=wanted.quant, dtype=wanted.dtype)


def detector(model: clb.Model, format: str) -> Callable[[np.ndarray], clb.Tensor]:
    """From a frame to rows of left, top, right, bottom, score and class. Unused rows have a score of 0."""
    _, height, width, _ = model.inputs[0].shape

    @clb.compile
    def detect(frame: clb.Tensor) -> clb.Tensor:
        image = clb.to_rgb(frame, format)
        # A column for each candidate: its centre and size as fractions of the input, then its scores.
        (found,) = model(model_input(image, model))
        places = clb.dequantize(found[0, :4]) * np.float32([[width], [height]] * 2)
        boxes = clb.concatenation([places[:2] - places[2:] / 2, places[:2] + places[2:] / 2], axis=0).T
        by_class = found[0, 4:]
        classes = clb.arg_max(by_class, axis=0, dtype=np.int32)
        kept, scores, _ = clb.non_max_suppression(
            boxes,
            clb.dequantize(clb.reduce_max(by_class, axis=0)),
            classes=classes,
            max_output_size=MOST_BOXES,
            iou_threshold=MOST_OVERLAP,
            score_threshold=LEAST_SCORE,
        )
        boxes = clb.unletterbox(clb.gather(boxes, kept), (height, width), image.shape[1:3])
        classes = clb.gather(classes, kept).astype(np.float32)
        return clb.concatenation([boxes, scores[:, None], classes[:, None]], axis=1)

    return detect


def detections(detect: Callable, frames: Iterable[np.ndarray], in_flight: int = 3) -> Iterator[np.ndarray]:
    """The rows of each frame. A call does not wait, so the device works while the next frames are read."""
    started = deque()
    for frame in frames:
        started.append(detect(frame))
        if len(started) == in_flight:
            yield used_rows(started.popleft())
    yield from map(used_rows, started)


def used_rows(result: clb.Tensor) -> np.ndarray:
    rows = result.numpy()
    return rows[rows[:, 4] > 0]


def frames_of(source: str) -> Iterator[np.ndarray]:
    camera = cv2.VideoCapture(int(source) if source.isdigit() else source)
    if not camera.isOpened():
        sys.exit(f"cannot open {source}")
    while (frame := camera.read()[1]) is not None:
        yield frame


def main(model_path: str, source: str) -> None:
    detect = detector(clb.load(model_path), "bgr")
    for number, rows in enumerate(detections(detect, frames_of(source))):
        for *box, score, label in rows:
            print(f"frame {number}: class {label:.0f}, score {score:.2f}, at {[round(it) for it in box]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
