## The arithmetic of float and hybrid cells. `integer.cl.mako` has the same defs.

## `total` plus row `row` of `weights` times `x`. Integer weights have the scale `factor`.
<%def name="add_product(total, weights, row, x, count, factor)">
<%
    is_shared = f"{weights}_rows" in dtypes
    dot = None if is_shared else fn["recurrent/team"].dot(dtypes[weights], dtypes.get("codes", dtypes[x]))
%>\
% if is_shared:
<% scale = f" * ({factor} * {x}_grid.x)" if "grids" in dtypes else "" %>\
${total} + ${lib["recurrent/shared"].total(weights, row, f"(int){x}_grid.z")}${scale}
% elif "codes" in dtypes:
${total} + ${dot}(${weights} + (${row}) * ${count}, codes, 0, ${count}) * (${factor} * ${x}_grid.x)
% else:
${total} + ${dot}(${weights} + (${row}) * ${count}, ${x}, 0.0f, ${count})
% endif
</%def>

## A gate's `inflow` plus the state's share, from row `row` of the recurrent weights.
<%def name="gate_sum(gate, inflow, row)">
<% factor = f"recurrent_factors[{row}]" if "recurrent_factors" in dtypes else f"{gate}_recurrent_factor" %>\
${lib["recurrent/real"].add_product(inflow, "recurrent", row, "state", "outputs", factor)}
</%def>

<%def name="add_peephole(total, weight, factor)">${total} + ${weight} * ${factor} * cell[i]</%def>

## Stores the mean and the inverse of the standard deviation.
<%def name="find_moments(name)">
INLINE void ${name}(__global float *moments, __global const float *x, const int count)
{
    float sum = 0.0f, squares = 0.0f;
    for (int k = 0; k < count; k++) sum += x[k];
    const float mean = sum / count;
    for (int k = 0; k < count; k++) squares += (x[k] - mean) * (x[k] - mean);
    moments[0] = mean;
    moments[1] = 1.0f / sqrt(squares / count + 1e-8f);
}
</%def>

<%def name="measure(moments, x, gate_index)">${fn["recurrent/real"].find_moments()}(${moments}, ${x}, cells);</%def>

<%def name="normalized(gate, moments, x, weight, bias)">(${x} - (${moments})[0]) * (${moments})[1] * ${weight} + ${bias}</%def>

<%def name="bounded(name)">
INLINE float ${name}(const float x, const float low, const float high)
{
    return ${lib["primitives/basic"].clamp(Lanes(1), "x", "low", "high")};
}
</%def>

<%def name="sigmoid(x)">${fn.curves.logistic(Lanes(1))}(${x})</%def>

<%def name="activated(x, activation)">
% if activation == "tanh":
${fn.curves.hyperbolic_tangent(Lanes(1)) if target.is_gpu else "tanh"}(${x})
% elif activation == "sign_bit":
${lib["primitives/floats"].sign_bit(Lanes(1), x)}
% else:
${fn["recurrent/real"].bounded()}(${x}, activation_low, activation_high)
% endif
</%def>

<%def name="complement(x)">1.0f - ${x}</%def>

<%def name="next_cell(forget, input, update)">
${fn["recurrent/real"].bounded()}(${forget} * ${lib["recurrent/team"].own_cell()} + ${input} * ${update}, -cell_clip, cell_clip)
</%def>

<%def name="hidden(output, activation)">${output} * ${lib["recurrent/real"].activated(lib["recurrent/team"].own_cell(), activation)}</%def>

<%def name="projected(bias)">
<% real = lib["recurrent/real"] %>\
${fn["recurrent/real"].bounded()}(
    ${real.add_product(bias, "projection", "i", "hidden", "cells", "projection_factor")}, -projection_clip, projection_clip)
</%def>
