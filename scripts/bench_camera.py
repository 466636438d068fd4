#!/usr/bin/env python3
"""Time the way from an NV12 frame to an int8 YOLOv8's input and to its boxes, beside OpenCV and XNNPACK."""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
from benchmarking import (
    describe,
    litert,
    median_ratio,
    print_header,
    print_row,
    time_beside_xnnpack,
    time_in_blocks,
)

import clbackend as clb
from clbackend.runtime.opencl.engine import Engine

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from examples import camera

IN_FLIGHT, FRAMES = 3, 12
# XNNPACK is not exact. A box that one side is this sure of must overlap one of the other's by that much.
SURE, OVERLAP = 0.5, 0.8


class Peer:
    """The same steps in OpenCV, NumPy and XNNPACK, with a look-up table and arrays allocated once."""

    def __init__(self, content: bytes, frame: np.ndarray, threads: int) -> None:
        self.interpreter = litert(content, "xnnpack", threads)
        (self.input,) = self.interpreter.get_input_details()
        (self.output,) = self.interpreter.get_output_details()
        scale, zero_point = self.input["quantization"]
        self.table = (np.round(np.arange(256) / 255 / scale) + zero_point).clip(-128, 127).astype(np.int8)
        self.canvas = np.full(self.input["shape"], self.table[114])
        self.rgb = cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12)
        # Widths come first in these.
        self.room, self.whole = self.input["shape"][2:0:-1], np.array(self.rgb.shape[1::-1])
        self.inner = np.round(self.whole * (self.room / self.whole).min()).astype(int)
        self.corner = (self.room - self.inner) // 2
        self.resized = cv2.resize(self.rgb, self.inner)
        (left, top), (right, bottom) = self.corner, self.corner + self.inner
        self.picture = self.canvas[0, top:bottom, left:right]

    def model_input(self, frame: np.ndarray) -> np.ndarray:
        cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12, self.rgb)
        cv2.resize(self.rgb, self.resized.shape[1::-1], self.resized)
        cv2.LUT(self.resized, self.table, self.picture)
        return self.canvas

    def rows(self, found: np.ndarray) -> np.ndarray:
        scale, zero_point = self.output["quantization"]
        found = found[0][:, found[0, 4:].max(axis=0) > camera.LEAST_SCORE / scale + zero_point]
        reals = (found.T.astype(np.float32) - zero_point) * scale
        scores, classes = reals[:, 4:].max(axis=1), reals[:, 4:].argmax(axis=1)
        sides = reals[:, 2:4] * self.room
        starts = reals[:, :2] * self.room - sides / 2
        kept = cv2.dnn.NMSBoxesBatched(np.hstack([starts, sides]), scores, classes, 0, camera.MOST_OVERLAP)
        corners = (
            ((it - self.corner) * self.whole / self.inner).clip(0, self.whole)
            for it in (starts, starts + sides)
        )
        return np.column_stack([*corners, scores, classes])[list(kept[: camera.MOST_BOXES])]

    def detect(self, frame: np.ndarray) -> np.ndarray:
        self.interpreter.set_tensor(self.input["index"], self.model_input(frame))
        self.interpreter.invoke()
        return self.rows(self.interpreter.tensor(self.output["index"])())


def nv12_frame(picture: Path, width: int, height: int) -> np.ndarray:
    if (image := cv2.imread(str(picture))) is None:
        sys.exit(f"cannot read a picture from {picture}")
    planes = cv2.cvtColor(cv2.resize(image, (width, height)), cv2.COLOR_BGR2YUV_I420)
    return np.vstack([planes[:height], planes[height:].reshape(2, -1).T.reshape(-1, width)])


def has_match(row: np.ndarray, others: np.ndarray) -> bool:
    both = (np.minimum(row[2:4], others[:, 2:4]) - np.maximum(row[:2], others[:, :2])).clip(0).prod(axis=1)
    either = (row[2:4] - row[:2]).prod() + (others[:, 2:4] - others[:, :2]).prod(axis=1) - both
    return bool(((both > OVERLAP * either) & (others[:, 5] == row[5])).any())


def check(peer: Peer, frame: np.ndarray, x: np.ndarray, found: np.ndarray, rows: np.ndarray) -> None:
    """`x`, `found` and `rows` are our model's input and output, and our boxes."""
    difference, theirs = np.abs(x.astype(int) - peer.model_input(frame)).max(), peer.detect(frame)
    if difference > 1:
        sys.exit(f"the model's input differs from OpenCV's by {difference}")
    if not (rows[:, 4] > SURE).any():
        sys.exit("the model is sure of nothing in this picture, so there are no boxes to compare")
    np.testing.assert_allclose(rows, peer.rows(found), atol=0.01, err_msg="beside OpenCV's suppression")
    for one, other in ((rows, theirs), (theirs, rows)):
        if not all(has_match(row, other) for row in one[one[:, 4] > SURE]):
            sys.exit(f"the boxes differ from XNNPACK's:\n{rows}\n{theirs}")
    print(f"The inputs differ by at most {difference}. We find {len(rows)} boxes, and XNNPACK {len(theirs)}.")


def bytes_moved(call: Callable[[], object]) -> tuple[int, int]:
    """To the device, and back."""

    def watched(name: str) -> Any:
        return patch.object(Engine, name, autospec=True, side_effect=getattr(Engine, name))

    with watched("upload") as uploads, watched("read") as reads, watched("read_results") as results:
        call()
    transfers = [it for read in (*reads.call_args_list, *results.call_args_list) for it in read.args[1]]
    return sum(it.args[1].nbytes for it in uploads.call_args_list), sum(
        array.nbytes for *_, array in transfers
    )


def in_flight(
    content: bytes, frame: np.ndarray, pool: ThreadPoolExecutor, threads: int
) -> Callable[[], object]:
    """Interpreters of one thread work side by side. One that has every core takes the frames in turn."""
    peers = [Peer(content, frame, threads) for _ in range(IN_FLIGHT if threads == 1 else 1)]
    share = [frame] * (FRAMES // len(peers))
    return lambda: list(pool.map(lambda peer: list(map(peer.detect, share)), peers))


def print_times(title: str, times: Mapping[str, list[float]], peer: str, frames: int = 1) -> None:
    a_frame = (f"{statistics.median(times[it]) / frames * 1e3:.2f}" for it in ("ours", peer))
    print_row(title, *a_frame, f"{median_ratio(times['ours'], times[peer]):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an Ultralytics export with int8 input and output")
    parser.add_argument("picture", type=Path, help="with something to find; it is stretched to the frame")
    parser.add_argument("--frame", type=int, nargs=2, default=(1920, 1080), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    content, frame = options.model.read_bytes(), nv12_frame(options.picture, *options.frame)
    context, model, peer = clb.default_context(), clb.load(options.model), Peer(content, frame, 1)
    print(f"{describe(context)}; OpenCV {cv2.__version__}")

    prepare = clb.compile(lambda frame: camera.model_input(clb.to_rgb(frame, "nv12"), model))
    detect = camera.detector(model, "nv12")

    def our_input(to_device: Callable[[np.ndarray], clb.Tensor]) -> None:
        prepare(to_device(frame))
        context.finish()

    def our_rows() -> np.ndarray:
        return camera.used_rows(detect(frame))

    check(peer, frame, x := prepare(frame).numpy(), model(x)[0], our_rows())
    print(
        f"Launches: {len(prepare.plan(frame))} to the model's input, and {len(detect.plan(frame))} to boxes."
    )
    sent, received = bytes_moved(our_rows)
    print(f"Bytes to the device: {sent:,}, for a frame of {frame.nbytes:,}.")
    print(f"Bytes back: {received:,}, for boxes of {detect(frame).numpy().nbytes:,} and words for errors.")

    print_header("{}x{} NV12".format(*options.frame), "ours, ms a frame", "the peer's", "ratio")
    for title, to_device in (("copying the frame", clb.tensor), ("through from_dlpack", clb.from_dlpack)):
        contenders = {"ours": partial(our_input, to_device), "opencv": partial(peer.model_input, frame)}
        print_times(
            f"to the model's input, {title}", time_in_blocks(contenders, options.rounds, 0.25), "opencv"
        )
    times = time_beside_xnnpack(
        {"ours": our_rows},
        lambda threads: partial(Peer(content, frame, threads).detect, frame),
        options.rounds,
        0.5,
    )
    print_times("to boxes", times, "xnnpack")
    with ThreadPoolExecutor(IN_FLIGHT) as pool:
        streaming = {"ours": lambda: list(camera.detections(detect, [frame] * FRAMES, IN_FLIGHT))}
        times = time_beside_xnnpack(streaming, partial(in_flight, content, frame, pool), options.rounds, 0.5)
    print_times(f"to boxes, with {IN_FLIGHT} frames in flight", times, "xnnpack", FRAMES)


if __name__ == "__main__":
    main()
