## The arithmetic of the LSTM with 8-bit input and output and a 16-bit cell. `real.cl.mako` has the same defs.
##
## Gates have 12 fractional bits before their activation and 15 after. A factor is a multiplier and a shift.

## total + x * factor, within [low, high]. The first and the bounds have 16 bits.
## A `direction` of "left" or "right" promises that x is within the bounds of that shorter form.
<%def name="accumulate(name, direction)">
INLINE int ${name}(const int total, const int x, const int multiplier, const int shift, const int low, const int high)
{
% if direction == "left":
    const int scaled = ${lib["primitives/integer"].scale_up(Lanes(1), "x", "multiplier", "shift")};
% elif direction == "right":
    const int scaled = ${fn.fixedpoint.scale_down(Lanes(1), True)}(x, multiplier, shift);
% else:
    const int scaled = ${fn.fixedpoint.multiply_by_quantized_multiplier(Lanes(1))}(x, multiplier, shift);
% endif
    return total + ${lib["primitives/basic"].clamp(Lanes(1), "scaled", "(low - total)", "(high - total)").join("()")};
}
</%def>

<%def name="add_scaled(total, x, factor, low='SHRT_MIN', high='SHRT_MAX')">
<% direction = next(it for it in ("left", "right", "shift") if f"{factor}_{it}" in dtypes) %>\
${fn["recurrent/integer"].accumulate(direction)}(${total}, ${x}, ${factor}, ${factor}_${direction}, ${low}, ${high})
</%def>

<%def name="dot(weights, row, x, count)">
% if f"{weights}_rows" in dtypes:
${lib["recurrent/shared"].total(weights, row, f"{x}_zero")}
% else:
${fn["recurrent/team"].dot(dtypes[weights], dtypes[x])}(${weights} + (${row}) * ${count}, ${x}, ${x}_zero, ${count})
% endif
</%def>

<%def name="gate_sum(gate, inflow, row)">
<% integer = lib["recurrent/integer"] %>\
${integer.add_scaled(inflow, integer.dot("recurrent", row, "state", "outputs"), f"{gate}_recurrent_factor")}
</%def>

<%def name="add_peephole(total, weight, factor)">${lib["recurrent/integer"].add_scaled(total, f"{weight} * cell[i]", factor)}</%def>

## Stores the mean with 10 fractional bits, and the inverse of the standard deviation as a factor.
<%def name="find_moments(name)">
INLINE void ${name}(__global int *moments, __global const short *x, const int count, const int least_variance)
{
    long sum = 0, squares = 0;
    for (int k = 0; k < count; k++) {
        sum += x[k];
        squares += x[k] * x[k];
    }
    const long mean = sum * 1024 / count;
    int variance = (squares * ((1 << 20) / count) - mean * mean) / (1 << 20);
    variance = variance < 1 ? least_variance : variance;
    moments[0] = mean;
    moments[1] = ${fn.inverse_root.part_of("multiplier")}(variance);
    moments[2] = ${fn.inverse_root.part_of("shift")}(variance);
}
</%def>

<%def name="measure(moments, x, gate_index)">
${fn["recurrent/integer"].find_moments()}(${moments}, ${x}, cells, least_variances[${gate_index}]);
</%def>

<%def name="standardize(name)">
INLINE int ${name}(const int x, __global const int *moments, const long weight, const int bias)
{
    const int scaled = ${fn.fixedpoint.multiply_by_quantized_multiplier(Lanes(1))}(1024 * x - moments[0], moments[1], moments[2]);
    const long y = scaled * weight + bias;
    return (y > 0 ? y + 512 : y - 512) / 1024;
}
</%def>

<%def name="normalized(gate, moments, x, weight, bias)">
<% standardized = f"{fn['recurrent/integer'].standardize()}({x}, {moments}, {weight}, {bias})" %>\
${lib["recurrent/integer"].add_scaled(0, standardized, f"{gate}_norm_factor")}
</%def>

<%def name="sigmoid(x)">${lib["recurrent/team"].element("logistic_table", f"{x} + 32768")}</%def>
<%def name="activated(x, activation)">${lib["recurrent/team"].element("tanh_table", f"{x} + 32768")}</%def>
<%def name="complement(x)">SHRT_MAX - ${x}</%def>

<%def name="next_cell(forget, input, update)">
<% shifted = fn.fixedpoint.rounding_divide_by_pot(Lanes(1)) %>\
clamp(${shifted}(${forget} * ${lib["recurrent/team"].own_cell()}, 15) + ${shifted}(${input} * ${update}, update_shift), cell_low, cell_high)
</%def>

<%def name="hidden(output, activation)">
<% squashed = lib["recurrent/team"].element("cell_tanh_table", lib["recurrent/team"].own_cell() + " + 32768") %>\
${lib["recurrent/integer"].add_scaled("hidden_zero", f"{output} * {squashed}", "hidden_factor", -128, 127)}
</%def>

<%def name="projected(bias)">
<% integer = lib["recurrent/integer"] %>\
${integer.add_scaled("state_zero", f"{bias} + {integer.dot('projection', 'i', 'hidden', 'cells')}", "projection_factor", "projection_low", "projection_high")}
</%def>
