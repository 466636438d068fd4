## One output for each work-item.
<%def name="over_taps(axis, size)">
% if transposed:
for (int tap_${axis} = (out_${axis} + pad_${axis}) % stride_${axis}; tap_${axis} < taps_${axis}; tap_${axis} += stride_${axis}) {
    const int in_${axis} = (out_${axis} + pad_${axis} - tap_${axis}) / stride_${axis};
% else:
for (int tap_${axis} = 0; tap_${axis} < taps_${axis}; tap_${axis}++) {
    const int in_${axis} = out_${axis} * stride_${axis} + tap_${axis} * dilation_${axis} - pad_${axis};
% endif
    if (in_${axis} < 0 || in_${axis} >= ${size}) continue;
    ${caller.body()}
}
</%def>
const int at = first + item, filter = at % filters;
${lib.window.locate("at / filters")}
x += filter / (filters / groups) * depth;
${ctype(accumulator)} sum = 0;
<%self:over_taps axis="y" size="height">
<%self:over_taps axis="x" size="width">
    const int pixel = ((image * height + in_y) * width + in_x) * groups * depth;
    const int tap = ((filter * taps_y + tap_y) * taps_x + tap_x) * depth;
    for (int k = 0; k < depth; k++)
        sum += ${lib.window.product(accumulator, "x[pixel + k]", "weights[tap + k]")};
</%self:over_taps>
</%self:over_taps>
${lib.formula.finish(formula, Lanes(1), "(at / filters * pitch + filter)", "filter", "sum")}
