"""examples/camera.py, on a detector that finds a red, green or blue square in each cell of a 4 by 4 grid."""

import cv2
import numpy as np

import clbackend as clb
from examples import camera
from tests.support.builder import ModelBuilder

FRACTIONS = clb.Quant(1 / 256, -128)


def detector():
    model = ModelBuilder()

    def apply(name, inputs, shape, **options):
        model.op(name, inputs, [result := model.tensor(shape, np.int8, FRACTIONS)], **options)
        return result

    x = model.input((1, 32, 32, 3), np.int8, FRACTIONS)
    # A cell's score is how far that colour exceeds the mean of the others.
    weights = np.broadcast_to(np.int8(3 * np.eye(3) - 1)[:, None, None], (3, 8, 8, 3))
    layer = [x, model.constant(weights.copy(), clb.Quant(1 / 128))]
    layer.append(model.constant(np.zeros(3, np.int32), clb.Quant(1 / 128 / 256)))
    cells = apply("CONV_2D", layer, (1, 4, 4, 3), stride_h=8, stride_w=8, padding="VALID")
    cells = apply("RESHAPE", [cells, model.constant(np.int32([1, 16, 3]))], (1, 16, 3))
    scores = apply("TRANSPOSE", [cells, model.constant(np.int32([0, 2, 1]))], (1, 3, 16))
    # A box is three cells wide, so it overlaps its neighbour's by a half.
    places = [[32 + 64 * (it % 4), 32 + 64 * (it // 4), 192, 64] for it in range(16)]
    places = model.constant(np.int8(np.transpose(places)[None] - 128).copy(), FRACTIONS)
    model.output(apply("CONCATENATION", [places, scores], (1, 7, 16), axis=1))
    return model.build()


def test_it_prints_the_boxes_of_each_frame(tmp_path, capsys):
    frames = np.zeros((4, 2, 4, 3), np.uint8)  # A pixel for each cell between the borders, in BGR.
    frames[0, 0, 1:3] = [0, 0, 192], [0, 0, 128]
    frames[1, 0, 1:3] = [0, 0, 192], [0, 128, 0]
    frames[3, 1, 3] = 128, 0, 0
    for number, frame in enumerate(frames):
        cv2.imwrite(str(tmp_path / f"{number}.png"), frame.repeat(32, axis=0).repeat(32, axis=1))
    (path := tmp_path / "model.tflite").write_bytes(detector())
    camera.main(str(path), str(tmp_path / "%d.png"))
    assert capsys.readouterr().out.splitlines() == [
        "frame 0: class 0, score 0.75, at [0, 0, 96, 32]",
        "frame 1: class 0, score 0.75, at [0, 0, 96, 32]",
        "frame 1: class 1, score 0.50, at [32, 0, 128, 32]",
        "frame 3: class 2, score 0.50, at [64, 32, 128, 64]",
    ]
