"""A product of dequantized tensors becomes a product of their integers, which is scaled afterwards."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from clbackend.importers.model_file import FileTensor
from clbackend.importers.onnx.file import OnnxOperator
from clbackend.ir.values import INT8, UINT8


def with_integer_products(
    operators: Sequence[OnnxOperator], tensors: Sequence[FileTensor]
) -> list[OnnxOperator]:
    """Such an operator's inputs are both operands' integers, scales and zero points, and then its bias."""
    sources: dict[int | None, OnnxOperator] = {
        it.outputs[0]: it for it in operators if it.name.endswith("DequantizeLinear") and it.outputs
    }

    def parts(index: int | None, filter_axis: int | None) -> list[int | None]:
        """None, unless there is one scale, or one for each filter."""
        source = sources.get(index)
        if source is None or source.options.get("block_size") or None in (*source.inputs, None, None)[:2]:
            return []
        integers, scale = (tensors[it] for it in source.inputs[:2] if it is not None)
        is_single = scale.has_rank and math.prod(scale.shape_signature) == 1
        by_filter = filter_axis is not None and integers.has_rank and len(integers.shape) > 1
        by_filter = (
            by_filter and (source.options.get("axis", 1) - (filter_axis or 0)) % len(integers.shape) == 0
        )
        return (
            [*source.inputs, None][:3] if integers.dtype in (INT8, UINT8) and (is_single or by_filter) else []
        )

    def with_integer_weights(operator: OnnxOperator) -> OnnxOperator:
        """Its inputs are then the floats, and those of the weights' DequantizeLinear."""
        source = sources.get(operator.inputs[1]) if operator.name == "MatMul" else None
        if source is None:
            return operator
        inputs = operator.inputs[0], *source.inputs
        return replace(operator, name="MatMul by dequantized", inputs=inputs, options=source.options)

    def rewritten(operator: OnnxOperator) -> OnnxOperator:
        options = operator.options
        axes = {"Conv": 0, "MatMul": -1, "Gemm": 0 if options.get("transB") else 1}
        axes |= {"ConvTranspose": 1} if options.get("group") == 1 else {}
        if operator.name not in axes:
            return operator
        x, weights = parts(operator.inputs[0], None), parts(operator.inputs[1], axes[operator.name])
        if not (x and weights):
            return with_integer_weights(operator)
        return replace(
            operator, name=f"dequantized {operator.name}", inputs=(*x, *weights, *operator.inputs[2:])
        )

    return [rewritten(it) for it in operators]
