## Steps that rescale integers.

<%def name="multiply(N, x, multiplier, shift)">
${fn.fixedpoint.multiply_by_quantized_multiplier(N)}(${x}, ${multiplier}, ${shift})
</%def>

<%def name="scale_down(N, x, multiplier, right, signed)">
${fn.fixedpoint.scale_down(N, signed)}(${x}, ${multiplier}, ${right})
</%def>

<%def name="scale_to_byte(N, x, doubled, scale, signed)">
${fn.fixedpoint.scale_to_byte(N, signed)}(${x}, ${doubled}, ${scale})
</%def>

<%def name="scale_in_float(N, x, factor, nudge, signed)">
${fn.fixedpoint.scale_in_float(N, signed)}(${x}, ${factor}, ${nudge})
</%def>

<%def name="byte_product(N, *operands)">
${fn.byte_product.multiply(N)}(${", ".join(operands)})
</%def>

<%def name="saturate(N, x, low, high, zero_point, narrow)">
${fn.fixedpoint.saturate(N, narrow)}(${x}, ${low}, ${high}, ${zero_point})
</%def>
