## Steps that rescale integers.

<%def name="multiply(N, x, multiplier, shift)">
${fn.fixedpoint.multiply_by_quantized_multiplier(N)}(${x}, ${multiplier}, ${shift})
</%def>

<%def name="scale_down(N, x, multiplier, right, signed)">
${fn.fixedpoint.scale_down(N, signed)}(${x}, ${multiplier}, ${right})
</%def>

## These five are for GPUs; see kernels/gpu/requantization.py.
<%def name="round_product(N, x, word, factor=None)">
${fn.fixedpoint.round_product(N)}(${x}, ${word}, ${factor or f"convert_float{N}(as_uint{N}({word}))"})
</%def>

<%def name="round_finely(N, x, head, tail)">${fn.fixedpoint.round_finely(N)}(${x}, ${head}, ${tail})</%def>

<%def name="nearest_byte(N, x, scale, zero, low, high, element)">
<% clamped = f"fmin(fmax({fn.dot.loose_multiply_add(N)}({x}, {scale}, {zero}), {low}), {high})" %>\
${lib["primitives/integer"].narrow(N, f"as_int{N}({clamped})", element)}
</%def>

<%def name="fused(N, x, factor, addend)">fma(${x}, ${factor}, ${addend})</%def>

## A value is clamped as its `share` of the range, since a GPU clamps to [0, 1] for nothing.
<%def name="byte_at_share(N, share, span, low, element)">
<% clamped = f"clamp({share}, (float{N})(0.0f), (float{N})(1.0f))" %>\
${lib["primitives/integer"].narrow(N, f"as_int{N}({'fma' if target.has_fma else fn.dot.loose_multiply_add(N)}({clamped}, {span}, {low}))", element)}
</%def>

<%def name="scale_in_float(N, x, factor, nudge, signed)">
${fn.fixedpoint.scale_in_float(N, signed)}(${x}, ${factor}, ${nudge})
</%def>

<%def name="byte_product(N, *operands)">
${fn.byte_product.multiply(N)}(${", ".join(operands)})
</%def>

<%def name="saturate(N, x, low, high, zero_point)">
${fn.fixedpoint.saturate(N)}(${x}, ${low}, ${high}, ${zero_point})
</%def>

## These three are for CPUs; see kernels/cpu/epilogue.py.
<%def name="to_byte(N, *operands, element)">${fn.to_byte.saturate(N, element)}(${", ".join(operands)})</%def>

<%def name="sum_to_byte(N, *operands, element)">${fn.to_byte.sum(N, element)}(${", ".join(operands)})</%def>

<%def name="product_to_byte(N, *operands, element)">${fn.to_byte.product(N, element)}(${", ".join(operands)})</%def>
