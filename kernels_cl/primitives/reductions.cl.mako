## Steps that finish a reduction.

<%def name="rounded_mean(N, total, count, reciprocal, summed)">
${fn.reducer.rounded_mean(N, register(summed))}(${total}, ${count}, ${reciprocal})
</%def>

## The count is positive. C's division rounds toward zero.
<%def name="truncated_mean(N, total, count)">${total} / ${count}</%def>

## The "multiplier" or the "shift" of 1 / sqrt(x).
<%def name="inverse_root(N, x, part)">
(int${N})(${", ".join(f"{fn.inverse_root.part_of(part)}({x if N == 1 else lanes_of(x, lane, 1)})" for lane in range(N))})
</%def>
