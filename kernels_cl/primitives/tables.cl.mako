## Steps that index a table built on the host.

<%def name="look_up(N, x, entries, element)">${fn.tables.look_up(N, ctype(element))}(${x}, ${entries})</%def>

<%def name="entry(N, index, entries, element)">
${lib.lanes.each(register(element), N, f"({register(element)}){entries}[(uint){{}}]", index)}
</%def>

<%def name="interpolate(N, x, knots)">${fn.tables.interpolate(N)}(${x}, ${knots})</%def>

<%def name="sigmoid(N, x, multiplier, shift, knots, is_tanh)">
${fn.tables.sigmoid(N, is_tanh)}((${x} * ${multiplier} + (((int${N})(1) << ${shift}) >> 1)) >> ${shift}, ${knots})
</%def>
