## Where the LSTM's 8x8->8 form departs from `integer.cl.mako`: each matrix product is rounded to 8 bits, layer
## normalization is in float32, and the projection reads 16 bits.

## A product, clamped to its 8 bits and then brought to the gate's scale.
<%def name="share(product, name)">
${fn.fixedpoint.multiply_by_quantized_multiplier(Lanes(1))}(clamp((int)(${product}), ${name}_low, ${name}_low + 255), ${name}, ${name}_shift)
</%def>

<%def name="gate_sum(gate, inflow, row)">
<%
    share = lib["recurrent/narrow"].share
    of_input = share(inflow, f"{gate}_input_share")
    of_state = share(lib["recurrent/integer"].gate_sum(gate, 0, row), f"{gate}_state_share")
%>\
clamp((long)${of_input} + ${of_state}, (long)SHRT_MIN, (long)SHRT_MAX)
</%def>

## Stores the mean and the inverse of the standard deviation, with the reference's every rounding.
<%def name="find_moments(name)">
<% quotient = lib.hybrid.quotient %>\
INLINE void ${name}(__global float *moments, __global const short *x, const int length)
{
    float sum = 0.0f, squares = 0.0f;
    // Intel's CPU runtime would reorder these sums.
    #pragma clang loop vectorize(disable)
    for (int k = 0; k < length; k++) {
        sum += (float)x[k];
        squares += (float)(x[k] * x[k]);
    }
    const float count = length, mean = ${quotient("sum", "count")};
    float variance = ${quotient("squares", "count")} - mean * mean;
    variance = variance == 0.0f ? 1e-8f : variance;
    const float deviation = ${fn.rounding.root(Lanes(1))}(sqrt(variance), variance);
    moments[0] = mean;
    moments[1] = ${quotient("1.0f", "deviation")};
}
</%def>

<%def name="measure(moments, x, gate_index)">${fn["recurrent/narrow"].find_moments()}(${moments}, ${x}, cells);</%def>

<%def name="normalized(gate, moments, x, weight, bias)">
${fn.rounding.round_within(Lanes(1))}(
    (${x} - (${moments})[0]) * (${moments})[1] * ${weight} * ${gate}_norm_factor + ${bias} * (${gate}_norm_factor * 0x1p-10f),
    -32768.0f, 32767.0f)
</%def>

<%def name="hidden(output, activation)">
${fn.fixedpoint.rounding_divide_by_pot(Lanes(1))}(${output} * cell_tanh_table[cell[i] + 32768], 15)
</%def>

<%def name="long_dot(name)">
INLINE long ${name}(__global const char *weights, __global const short *x, const int count)
{
    long sum = 0;
    // So many products are sure to fit an int.
    for (int k = 0; k < count; k += 256)
        sum += ${fn["recurrent/team"].dot(dtypes["projection"], dtypes["hidden"])}(weights + k, x + k, 0, min(count - k, 256));
    return sum;
}
</%def>

<%def name="projected(bias)">
<% total = f"{bias} + {fn['recurrent/narrow'].long_dot()}(projection + i * cells, hidden, cells)" %>\
clamp(state_zero + ${fn["primitives/weighted"].wide_product(Lanes(1))}(${total}, projection_factor, projection_right), projection_low, projection_high)
</%def>
