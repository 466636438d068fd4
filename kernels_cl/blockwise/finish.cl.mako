## Stores the result for one row and filter. `total` is the sum over all blocks.
<%def name="store(total, row, filter)">
const float result = ${total}${f" * row_scales[{row}]" if "row_scales" in dtypes else ""}${f" + bias[{filter}]" if "bias" in dtypes else ""};
y[(${row}) * filters + ${filter}] = ${lib["primitives/basic"].clamp(Lanes(1), "result", "low", "high")};
</%def>
