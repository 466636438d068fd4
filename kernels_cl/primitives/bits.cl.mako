## Steps on the bits of integers.

<%def name="exclusive_or(N, a, b)">${a} ^ ${b}</%def>

## The count is clamped to the bits of the NumPy dtype `element`.
<%def name="shift_right(N, x, count, element)">
<% V = f"{register(element)}{N}" %>\
${x} >> (${lib["primitives/basic"].clamp(N, count, f"({V})(0)", f"({V})({bits_of(element) - 1})")})
</%def>
