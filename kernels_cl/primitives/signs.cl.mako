## Steps that depend on a sign.

## -1, 0 or 1, in the NumPy dtype `element`. A NaN stays.
<%def name="sign(N, x, element)">
<% V = f"{register(element)}{N}" %>\
% if element.kind == "f" and element.itemsize == 8:
<% magnitude = f"({x} & LONG_MAX)" %>\
${magnitude} == 0L ? (${V})(0) : ${magnitude} > 0x7ffL << 52 ? ${x} : (${x} & LONG_MIN) | 0x3ffL << 52
% else:
${x} > (${V})(0) ? (${V})(1) : ${x} < (${V})(0) ? (${V})(-1) : ${x} == (${V})(0) ? (${V})(0) : ${x}
% endif
</%def>

<%def name="elu(N, x)">${x} < 0.0f ? ${fn.curves.decay(N)}(${x}) - 1.0f : ${x}</%def>
