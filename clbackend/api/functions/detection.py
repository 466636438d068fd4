"""Eager detection post-processing: the one operator that runs on the host, and so waits for the device."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from clbackend import arguments
from clbackend.api.eager import TensorLike, call_many
from clbackend.api.functions.movement import reshape
from clbackend.api.tensor import Tensor, current_trace, tensor
from clbackend.errors import DeviceError, ShapeError
from clbackend.ir.values import TensorType, Value
from clbackend.kernels.work import HostStep
from clbackend.ops.nn.detection import DetectionPostProcess
from clbackend.ops.operator import Node, Operator


def detection_postprocess(
    boxes: TensorLike,
    scores: TensorLike,
    anchors: TensorLike,
    *,
    num_classes: int,
    max_detections: int,
    nms_iou_threshold: float,
    nms_score_threshold: float = 0.0,
    scales: Sequence[float] = (10.0, 10.0, 5.0, 5.0),
    max_classes_per_detection: int = 1,
    use_regular_nms: bool = False,
    detections_per_class: int = 100,
    out: Sequence[Tensor] | None = None,
) -> tuple[Tensor, ...]:
    """(boxes, classes, scores, count) of the best detections, as TFLite_Detection_PostProcess gives them.

    The inputs are [1, n, 4 or more], [1, n, classes] and [n, 4]. `scales` divide y, x, height and width.
    """
    name = DetectionPostProcess.name
    if not isinstance(scales, list | tuple | np.ndarray) or np.shape(np.array(scales, object)) != (4,):
        raise ShapeError(f"{name}: scales must be those of y, x, height and width, not {scales!r}")
    operator = DetectionPostProcess(
        max_detections=arguments.integer(name, "max_detections", max_detections),
        max_classes_per_detection=arguments.integer(
            name, "max_classes_per_detection", max_classes_per_detection
        ),
        num_classes=arguments.integer(name, "num_classes", num_classes),
        nms_score_threshold=_single("nms_score_threshold", nms_score_threshold),
        nms_iou_threshold=_single("nms_iou_threshold", nms_iou_threshold),
        scales=tuple(_single("a scale", it) for it in scales),
        use_regular_nms=bool(use_regular_nms),
        detections_per_class=arguments.integer(name, "detections_per_class", detections_per_class),
    )
    if out is not None and not (isinstance(out, list | tuple) and len(out) == 4):
        raise ShapeError(f"{name}: out= takes a clb.Tensor for each of the 4 outputs")
    if current_trace.get():
        return call_many(operator, (boxes, scores, anchors), out)
    results = _on_host(operator, (boxes, scores, anchors), out or ())
    if out is None:
        return results
    return tuple(reshape(it, it.shape, out=target) for it, target in zip(results, out, strict=True))


def _single(name: str, given: float) -> float:
    """Rounded to float32, as a model's option is."""
    return float(np.float32(arguments.real(DetectionPostProcess.name, name, given)))


def _on_host(operator: Operator, inputs: Sequence[TensorLike], outs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    contexts = {it.context for it in (*inputs, *outs) if isinstance(it, Tensor)}
    if len(contexts) > 1:
        raise DeviceError(f"{operator.name}: its tensors belong to different contexts")
    context = next(iter(contexts), None)
    given = [tensor(it, context=context) for it in inputs]
    node = Node.apply(operator, [Value(TensorType(it.shape, it.dtype, it.quant)) for it in given])
    (work,) = node.lower()
    assert isinstance(work, HostStep)
    arrays = work.function(*(it.numpy() for it in given))
    return tuple(
        tensor(array.reshape(value.shape), context=given[0].context)
        for array, value in zip(arrays, node.outputs, strict=True)
    )
